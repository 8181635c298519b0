"""Every method, trained and tested on the same folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from torch import Tensor

from wherenext.demos.comparison.scores import Decisions
from wherenext.demos.dataset import ACTIONS, RESPONSES, SCRIPTED, Dataset
from wherenext.demos.methods.catalogue import METHODS, OURS
from wherenext.demos.methods.method import Verdict
from wherenext.demos.settings import STREAMS, DemoSettings
from wherenext.demos.splits import cross_validation, groups_of
from wherenext.demos.training import adopt, begin
from wherenext.runs.loop import train_aside
from wherenext.runs.settings import Layer, route_layers
from wherenext.study.intervals import Interval, flatten
from wherenext.study.pages import Table
from wherenext.study.tracking import Track, untracked

_FUSED = ("drqn", "cloning")
_AFTER_A_WARM_START = {"steps": 300, "decay_steps": 300, "evaluate_every": 100, "learning_rate": 2e-3}
_SHOWN = (OURS, *_FUSED, *STREAMS)


@dataclass(frozen=True)
class Results:
    dataset: Dataset
    folds: int
    decisions: dict[str, Decisions]

    @cached_property
    def figures(self) -> dict[str, dict[str, Interval]]:
        ours = self.decisions[OURS]
        return {
            name: own.figures() | ({} if own is ours else {"wherenext_lead": ours.lead_over(own)})
            for name, own in self.decisions.items()
        }

    @property
    def notices(self) -> list[str]:
        if self.dataset.index.scripted:
            return [SCRIPTED]
        lengths = [
            [o.end - o.start for o in (c.observation for c in self.dataset.cases) if (o.action == "reward") == side]
            for side in (True, False)
        ]
        if all(lengths) and median(lengths[0]) < 0.8 * median(lengths[1]):
            return ["Rewarded observations are shorter, which the LSTMs can use here but not on a robot."]
        return []

    def conditions(self) -> str:
        cases = self.dataset.cases
        people, groups = len({case.episode.participant for case in cases}), len(set(groups_of(cases)))
        return (
            f"{self.dataset.path}: {len(cases):,} decisions of {people} people, in {groups} groups; {self.folds} folds."
        )

    def tables(self) -> dict[str, Table]:
        timing = {"delay": ("delay (s)", ".1f"), "premature": ("before the response", ".0%")}
        layouts = {
            "Accuracy and time": {
                **{"accuracy": ("accuracy", ".1%"), "wherenext_lead": (f"{OURS}'s lead", "+.1%")},
                **{"seconds": ("seconds to decide", ".1f")},
                **(timing if self.dataset.index.scripted else {"saved": ("seconds before the operator", ".1f")}),
            },
            "Recall": {f"{action}_recall": (f"{action} recall", ".0%") for action in ACTIONS},
            "Precision": {f"{action}_precision": (f"{action} precision", ".0%") for action in ACTIONS},
        }
        if self.dataset.index.scripted:
            layouts["Accuracy by response"] = {f"accuracy_{response}": (response, ".0%") for response in RESPONSES}
        return {
            title: (
                ["method", *(heading for heading, _ in columns.values())],
                [
                    [name, *(format(own[key], spec) if key in own else "" for key, (_, spec) in columns.items())]
                    for name, own in self.figures.items()
                ],
            )
            for title, columns in layouts.items()
        }

    def as_json(self) -> dict[str, Any]:
        results = [{"name": name, **flatten(figures)} for name, figures in self.figures.items()]
        return {"results": results, "decisions": len(self.dataset.cases), "folds": self.folds, "notices": self.notices}


def compare(folder: Path, layers: Sequence[Layer], preset: str, folds: int, track: Track = untracked) -> Results:
    """As published, each stream is trained alone first, and the fused networks start from those."""
    dataset, settings = Dataset.open(folder), _settings(layers, preset)
    dataset.verify()
    splits = list(cross_validation(dataset, folds, settings[OURS].seed))
    verdicts: dict[str, list[Verdict]] = {name: [] for name in _SHOWN}
    alone: dict[str, dict[str, Tensor]] = {}
    for split, name in track(list(product(splits, METHODS)), "Training"):
        method = METHODS[name].kind(settings[name], dataset.index.side)
        for stream in settings[name].streams if name in _FUSED else ():
            adopt(method, alone[stream], stream)
        with train_aside(partial(begin, name, method, dataset, split)) as training:
            verdicts[name] += method.judge(dataset, split.test, training.about["prompts"])
        alone[name] = method.network.state_dict()
    tested = [case for split in splits for case in split.test]
    return Results(dataset, len(splits), {name: Decisions(tested, own) for name, own in verdicts.items()})


def _settings(layers: Sequence[Layer], preset: str) -> dict[str, DemoSettings]:
    routed = route_layers(layers, {name: entry.kind.settings_type for name, entry in METHODS.items()}, shared={"seed"})
    settings = {}
    for name, entry in METHODS.items():
        chosen, defining = entry.layers(
            "default" if preset == "published" and preset not in entry.kind.presets else preset
        )
        warm: list[Layer] = [("compare", _AFTER_A_WARM_START)] if name in _FUSED else []
        settings[name] = entry.kind.settings_type.layered(
            *warm, chosen, *routed[name].plain, *routed[name].own, defining
        )
    return settings

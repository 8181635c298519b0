"""Every method, trained and tested on the same folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from torch import Tensor

from wherenext.demos.comparison.scores import Decisions
from wherenext.demos.dataset import Dataset, median_seconds
from wherenext.demos.methods.catalogue import METHODS, OURS, find_method
from wherenext.demos.methods.method import Method, Verdict
from wherenext.demos.settings import STREAMS, DemoSettings
from wherenext.demos.splits import Split, cross_validation, groups_of
from wherenext.demos.training import adopt, begin, cautions, settings_for
from wherenext.runs.loop import train_temporary
from wherenext.runs.routing import route_layers
from wherenext.runs.settings import Layer
from wherenext.study.intervals import Interval, flatten
from wherenext.study.pages import Table
from wherenext.study.tracking import Track, untracked

_FUSED = ("drqn", "cloning", "cloning-same")
_AFTER_A_WARM_START = {"steps": 300, "decay_steps": 300, "evaluate_every": 100, "learning_rate": 2e-3}
Weights = Mapping[str, Tensor]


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
        notices = cautions(self.dataset)
        lengths = median_seconds(self.dataset.cases).values()
        if min(lengths) < 0.8 * max(lengths):
            notices.append("Some actions come sooner than others, which the LSTMs can use here but not on a robot.")
        return notices

    def conditions(self) -> str:
        cases = self.dataset.cases
        people, groups = len({case.episode.participant for case in cases}), len(set(groups_of(cases)))
        return (
            f"{self.dataset.path}: {len(cases):,} decisions of {people} people, in {groups} groups; {self.folds} folds."
        )

    def tables(self) -> dict[str, Table]:
        actions = self.dataset.index.actions.names
        timing = {"delay": ("delay (s)", ".1f"), "premature": ("before the response", ".0%")}
        layouts = {
            "Accuracy and time": {
                **{"accuracy": ("accuracy", ".1%"), "wherenext_lead": (f"{OURS}'s lead", "+.1%")},
                **{"seconds": ("seconds to decide", ".1f")},
                **(timing if self.dataset.index.scripted else {"saved": ("seconds before the operator", ".1f")}),
            },
            "Recall": {f"{action}_recall": (f"{action} recall", ".0%") for action in actions},
            "Precision": {f"{action}_precision": (f"{action} precision", ".0%") for action in actions},
        }
        if self.dataset.index.scripted:
            responses = sorted({case.observation.response or "" for case in self.dataset.cases})
            layouts["Accuracy by response"] = {f"accuracy_{response}": (response, ".0%") for response in responses}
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


def compare(
    folder: Path, rivals: Sequence[str], layers: Sequence[Layer], preset: str, folds: int, track: Track = untracked
) -> Results:
    dataset = Dataset.open(folder)
    usual = ["drqn", "cloning", *STREAMS] + ["cloning-same"] * dataset.index.speech
    names = list(dict.fromkeys([OURS, *(rivals or usual)]))
    settings = settings_of(dataset, names, layers, preset)
    dataset.verify()
    splits = list(cross_validation(dataset, folds, settings[OURS].seed))
    verdicts: dict[str, list[Verdict]] = {name: [] for name in settings}
    alone: dict[str, Weights] = {}
    for split, name in track(list(product(splits, settings)), "Training"):
        method, prompts = fit(name, settings[name], dataset, split, alone)
        verdicts[name] += method.judge(dataset, split.test, prompts)
        alone[name] = method.network.state_dict()
    tested = [case for split in splits for case in split.test]
    decisions = {name: Decisions(tested, verdicts[name], dataset.index.actions) for name in names}
    return Results(dataset, len(splits), decisions)


def fit(
    name: str, settings: DemoSettings, dataset: Dataset, split: Split, alone: Mapping[str, Weights]
) -> tuple[Method[Any], int]:
    """A trained method, and its limit of prompts. As published, a fused network starts from its streams' `alone`."""
    method = METHODS[name].kind(settings, dataset.index.side, dataset.index.actions)
    for stream in settings.streams if name in _FUSED else ():
        adopt(method, alone[stream], stream)
    with train_temporary(partial(begin, name, method, dataset, split)) as training:
        return method, training.about["prompts"]


def settings_of(
    dataset: Dataset, names: Sequence[str], layers: Sequence[Layer], preset: str
) -> dict[str, DemoSettings]:
    """Of these methods and of the single streams that they start from, in the order of training."""
    routed = route_layers(layers, {name: entry.kind.settings_type for name, entry in METHODS.items()}, shared={"seed"})

    def of(name: str) -> DemoSettings:
        entry = find_method(name)
        chosen, defining = entry.layers(
            "default" if preset == "published" and preset not in entry.kind.presets else preset
        )
        warm: list[Layer] = [("compare", _AFTER_A_WARM_START)] if name in _FUSED else []
        return settings_for(name, dataset, [*warm, chosen, *routed[name].plain, *routed[name].own, defining])

    streams = [stream for name in names if name in _FUSED for stream in of(name).streams]
    return {name: of(name) for name in (*streams, *names)}

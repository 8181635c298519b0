"""Training runs of any method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from torch import Tensor, nn

from wherenext.demos.actions import GREETING, Actions
from wherenext.demos.comparison.scores import Decisions
from wherenext.demos.dataset import INDEX, NO_SPEECH, SCRIPTED, Dataset, median_seconds
from wherenext.demos.methods.catalogue import OURS, find_method
from wherenext.demos.methods.method import Method, Prompts
from wherenext.demos.methods.task import DemoTask
from wherenext.demos.sensors import sensors_in
from wherenext.demos.settings import DemoSettings
from wherenext.demos.splits import Split, hold_out
from wherenext.demos.streams import TICK
from wherenext.files.errors import InputError
from wherenext.learn.pretrained.loading import lasting_name
from wherenext.learn.supervised import Supervised
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.domain import Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training, stored_about
from wherenext.runs.settings import Layer
from wherenext.study.intervals import flatten

KIND = "demos"
_UNTIMED = "Recordings don't say when a response starts, so an action that came before one may have counted as right."
_FIRST_RELEASE = {"by_rule": True, "hazard_scale": 1.0}
"""How our method behaved in 0.1.0, whose runs lack these settings."""


def start(
    name: str, folder: Path, layers: Sequence[Layer], *, out: Path | None = None, warm_starts: Sequence[Path] = ()
) -> Training:
    """Each of `warm_starts` gives its weights to the streams that it has."""
    kind, dataset = find_method(name).kind, Dataset.open(folder)
    settings = settings_for(name, dataset, layers)
    settings = settings.model_copy(update={"rgb_encoder": settings.rgb_encoder and lasting_name(settings.rgb_encoder)})
    Run.require_room(out)
    dataset.verify()
    method = kind(settings, dataset.index.side, dataset.index.actions)
    split = hold_out(dataset, settings.seed, settings.hold_out_test)
    tested, data = {case.episode.participant for case in split.test}, {"dataset": folder / INDEX}
    for number, path in enumerate(warm_starts, start=1):
        best = load_checkpoint(file := Run.open(path, KIND).best)
        if seen := tested & set(best["about"]["participants"]):
            cause = f"this run has learned from {min(seen)}, who is now held out for test; keep its --seed"
            raise InputError(cause, path)
        if _actions(best["about"]) != method.actions:
            raise InputError("this run has other actions than the dataset", path)
        adopt(method, best["network"], path)
        data[f"warm start {number}"] = file
    return begin(name, method, dataset, split, out, data)


def settings_for(name: str, dataset: Dataset, layers: Sequence[Layer]) -> DemoSettings:
    """Ours listens to the spectrogram in a dataset that the voice detector hasn't heard."""
    deaf: list[Layer] = [(dataset.path, {"streams": ["motion", "audio"]})] * (name == OURS and not dataset.index.speech)
    settings: DemoSettings = find_method(name).kind.settings_type.layered(*deaf, *layers)
    if "speech" in settings.streams and not dataset.index.speech:
        cause = "it has no speech stream, as it holds TFRecords or is of format 1; import its bags or videos again"
        raise InputError(cause, dataset.path)
    return settings


def cautions(dataset: Dataset) -> list[str]:
    return [SCRIPTED if dataset.index.scripted else _UNTIMED] + [NO_SPEECH] * (not dataset.index.speech)


def begin(
    name: str,
    method: Method[Any],
    dataset: Dataset,
    split: Split,
    out: Path | None,
    data: Mapping[str, Path] | None = None,
) -> Training:
    trainer, about = _trainer(method, dataset, split)
    return Training.start(trainer, method.settings, kind=KIND, task=KIND, learner=name, out=out, data=data, about=about)


def adopt(method: Method[Any], weights: Mapping[str, Tensor], source: Path | str) -> None:
    own = method.network.state_dict()
    shared = {name: tensor for name, tensor in weights.items() if name in own}
    if not shared or any(tensor.shape != own[name].shape for name, tensor in shared.items()):
        raise InputError("these weights are for another method, other streams or another width", source)
    method.network.load_state_dict(shared, strict=False)


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    kind = find_method(run.config.learner).kind
    settings, dataset = _stored_settings(run, layers), _dataset(run)
    dataset.verify()
    split = hold_out(dataset, settings.seed, settings.hold_out_test)
    method = kind(settings, dataset.index.side, dataset.index.actions)
    if kept := stored_about(run):
        _require_encoder(method, kept["encoder"], run)
    trainer, about = _trainer(method, dataset, split)
    return Training(run, trainer, settings, about)


def restore(run: Run) -> tuple[Method[Any], dict[str, Any]]:
    """A run's method with its best weights, and what it learned of the demonstrator's ways."""
    kind, about = find_method(run.config.learner).kind, load_checkpoint(run.best).get("about", {})
    if "deadline" not in about:
        raise InputError("this checkpoint is not a demos run's", run.best)
    method = kind(_stored_settings(run), about["side"], _actions(about))
    _require_encoder(method, about["encoder"], run)
    load_best(method.network, run.best)
    method.network.eval()
    return method, about


def network_and_sample(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    method = restore(run)[0]
    return method.network, method.sample()


def conclude(run: Run) -> Scores:
    (method, about), dataset = restore(run), _dataset(run)
    _, validation, test = hold_out(dataset, method.settings.seed, method.settings.hold_out_test)
    decisions = Decisions(
        test or validation, method.judge(dataset, test or validation, about["prompts"]), method.actions
    )
    notices = cautions(dataset) + decisions.cautions()
    habit = method.without_response(Prompts(about["prompts"]))
    result: dict[str, object] = {"without_response": habit, "notices": notices}
    lines = [f"If nothing happens, it will: {', then '.join(habit)}."] * bool(habit)
    if test:
        figures = decisions.figures()
        result["test"] = {"decisions": len(test), **flatten(figures)}
        lines.append(
            f"On {len(test):,} decisions of held-out people, with a 95% interval: accuracy {figures['accuracy']:.1%}."
        )
    return Scores(result, "\n".join([*lines, *notices]))


def _trainer(method: Method[Any], dataset: Dataset, split: Split) -> tuple[Supervised, dict[str, Any]]:
    shown, waits = [case.observation for case in split.training], median_seconds(split.training)
    unanswered = [waits[action] for action in method.actions.for_no_response if action in waits]
    if method.actions == GREETING:
        prompts = round(median([own.prompts for own in shown if own.action == "end"] or [1]))
    else:
        prompts = max(own.prompts for own in shown)
    about = {
        "side": dataset.index.side,
        "region": dataset.index.region,
        "actions": method.actions.model_dump(),
        "labels": dataset.index.labels,
        "scripted": dataset.index.scripted,
        "encoder": _fingerprint(method),
        "participants": sorted({case.episode.participant for case in (*split.training, *split.validation)}),
        "sensors": sensors_in(map(dataset.ticks, split.training), method.settings.streams),
        "waits": waits,
        "deadline": max(unanswered or waits.values()),
        "voice": round(TICK * median(own.voice for own in shown), 6),
        "prompts": prompts,
    }
    return Supervised(DemoTask(method, dataset, split.training, split.validation, prompts), method.settings), about


def _stored_settings(run: Run, layers: Sequence[Layer] = ()) -> DemoSettings:
    if run.config.learner == OURS:
        for key, value in _FIRST_RELEASE.items():
            run.config.settings.setdefault(key, value)
    if "rgb" in run.config.settings.get("streams", ()):
        run.relocate_model("rgb_encoder")
    settings: DemoSettings = run.settings(find_method(run.config.learner).kind.settings_type, layers)
    return settings


def _actions(about: Mapping[str, Any]) -> Actions:
    return Actions.model_validate(about.get("actions", GREETING))


def _dataset(run: Run) -> Dataset:
    return Dataset.open(run.relocate(run.config.data["dataset"]).parent)


def _require_encoder(method: Method[Any], fingerprint: str | None, run: Run) -> None:
    if method.batcher.backbone:
        method.batcher.backbone.suit(fingerprint)
    if _fingerprint(method) != fingerprint:
        raise InputError("the RGB encoder is not the one that the run was trained with", run.path)


def _fingerprint(method: Method[Any]) -> str | None:
    return method.batcher.backbone.fingerprint() if method.batcher.backbone else None

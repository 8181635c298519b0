"""A search for a network, as a `Trainer`: a step is a trial, and the network is the best so far."""

from __future__ import annotations

import math
import time
from collections.abc import Generator
from copy import deepcopy
from itertools import islice
from statistics import fmean, median
from typing import Any, Literal, TypedDict

import numpy as np
import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.trial import TrialState
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wherenext.runs.checkpoint import State
from wherenext.runs.metrics import Row
from wherenext.runs.settings import Settings
from wherenext.runs.trainer import seeded
from wherenext.tuning.networks.datasets import Dataset, Images
from wherenext.tuning.networks.design import build_network, build_recipe, suggest
from wherenext.tuning.networks.fitting import Diverged, as_tensor, fit, hits, steps_per_epoch
from wherenext.tuning.sampler import Sampler
from wherenext.tuning.studies import private_study

Ending = Literal["complete", "pruned", "out of time", "diverged", "out of memory"]
_STEPS_AT_ONCE = 25
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "out of time": TrialState.PRUNED}


class Record(TypedDict):
    """A finished trial."""

    params: dict[str, Any]
    distributions: dict[str, str]
    state: Ending
    accuracies: list[float]
    """On validation, after each epoch."""
    loss: float
    seconds: float


class SearchSettings(Settings):
    """A step is a trial."""

    fixed = Settings.fixed | {"data", "history", "side", "epochs", "sampler"}

    unit, later_wins_ties = "trial", False

    data: str
    history: str | None = None
    sampler: Literal["wherenext", "random", "tpe"] = "wherenext"
    epochs: int = Field(8, ge=1, le=10_000)
    side: int = Field(32, ge=4, le=512)
    """What images in class folders are shrunk to."""
    prune: bool = True

    steps: PositiveInt = 10
    evaluate_every: PositiveInt = 1
    log_every: PositiveInt = 1
    histogram_every: NonNegativeInt = 0
    checkpoint_seconds: PositiveFloat = 5
    threads: int = Field(2, ge=1, le=1024)


def divide(dataset: Dataset, seed: int) -> tuple[Images, Images, Images]:
    """Training, validation and test. With no test set of its own, a dataset gives up a sixth for one."""
    shuffled = dataset.training[np.random.default_rng(seed).permutation(len(dataset.training))]
    spared = 0 if len(dataset.test) else len(shuffled) // 6
    rest = Dataset(dataset.name, dataset.classes, shuffled[spared:], dataset.test)
    return *rest.hold_out(), shuffled[:spared] if spared else dataset.test


def hopeless(accuracies: list[float], records: list[Record], epochs: int) -> bool:
    """Whether a trial, a quarter or more of the way through, has a fifth more errors than most that were completed had
    by then, and is not within a point of them.
    """
    rivals = [max(r["accuracies"][: len(accuracies)]) for r in records if r["state"] == "complete"]
    if len(rivals) < 2 or not epochs / 4 <= len(accuracies) < epochs:
        return False
    usual_errors: float = 1 - median(rivals)
    return 1 - max(accuracies) > max(1.2 * usual_errors, usual_errors + 0.01)


class Searcher:
    """A trial in progress is no part of the saved state, so a resume starts it again."""

    def __init__(self, dataset: Dataset, settings: SearchSettings) -> None:
        self._settings, self._classes = settings, len(dataset.classes)
        self._training, self._validation, _ = divide(dataset, settings.seed)
        self._shape = dataset.training.pixels.shape[1:]
        self._own_sampler = Sampler(settings.history, settings.seed) if settings.sampler == "wherenext" else None
        self._trial: Generator[None, None, Record] | None = None
        self._spent = 0.0
        self.records: list[Record] = []
        self.network: nn.Module = nn.Sequential(nn.Flatten())
        self.about: dict[str, Any] = {
            "classes": dataset.classes,
            "shape": list(self._shape),
            "value_range": list(dataset.value_range),
            "digest": dataset.digest(),
        }
        """With the `params` of the best trial, once there is one."""

    @property
    def step(self) -> int:
        return len(self.records)

    def advance(self) -> list[Row]:
        self._trial, began = self._trial or self._run_trial(), time.perf_counter()
        try:
            next(self._trial)
        except StopIteration as end:
            self._trial = None
            self.records.append(end.value)
            return [{"loss": end.value["loss"], "accuracy": score_of(end.value)}]
        finally:
            self._spent += time.perf_counter() - began
        return []

    def evaluate(self) -> Row:
        return {"score": self._best_score() or 0.0}

    def sample(self) -> tuple[Tensor, ...]:
        return (as_tensor(self._validation[:8]),)

    def state_dict(self) -> State:
        return {
            "records": self.records,
            "spent": self._spent,
            "about": self.about,
            "network": self.network.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.records, self._spent = state["records"], state["spent"]
        self.about.update(state["about"])
        if "params" in self.about:
            self.network = build_network(self.about["params"], self._shape, self._classes)
            self.network.load_state_dict(state["network"])

    def _run_trial(self) -> Generator[None, None, Record]:
        """It pauses often, so that the loop can save and stop."""
        settings, began = self._settings, self._spent
        trial, rng = self._study().ask(), np.random.default_rng([settings.seed, self.step])
        params = suggest(trial, self._shape)
        state: Ending = "complete"
        accuracies, losses = list[float](), list[float]()
        try:
            with seeded(int(rng.integers(2**63))):
                network = build_network(params, self._shape, self._classes)
            per_epoch = steps_per_epoch(self._training, params["batch_size"])
            steps = fit(network, build_recipe(params, per_epoch * settings.epochs), self._training, rng)
            while len(accuracies) < settings.epochs and state == "complete":
                losses = []
                while len(losses) < per_epoch and not (losses and self._out_of_time()):
                    losses += islice(steps, min(_STEPS_AT_ONCE, per_epoch - len(losses)))
                    yield
                accuracies.append(float(hits(network, self._validation).mean()))
                if self._out_of_time() and (len(accuracies), len(losses)) != (settings.epochs, per_epoch):
                    state = "out of time"
                elif settings.prune and hopeless(accuracies, self.records, settings.epochs):
                    state = "pruned"
        except Diverged:
            state = "diverged"
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "memory" not in str(error):
                raise
            state = "out of memory"

        distributions = {name: distribution_to_json(own) for name, own in trial.distributions.items()}
        loss, seconds = fmean(losses) if losses else math.nan, self._spent - began
        record = Record(
            params=params, distributions=distributions, state=state, accuracies=accuracies, loss=loss, seconds=seconds
        )
        if score_of(record) > (-1 if (best := self._best_score()) is None else best):
            self.network = deepcopy(network).eval()
            self.about.update(params=params, trial=self.step + 1)
        return record

    def _study(self) -> optuna.Study:
        """Made afresh from the records, so that a resumed search proposes what an unbroken one would."""
        seed = int(np.random.SeedSequence([self._settings.seed, self.step]).generate_state(1)[0])
        baseline = optuna.samplers.TPESampler if self._settings.sampler == "tpe" else optuna.samplers.RandomSampler
        study = private_study(self._own_sampler or baseline(seed=seed))
        for record in self.records:
            state = _STATES.get(record["state"], TrialState.FAIL)
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=score_of(record) if state == TrialState.COMPLETE else None,
                    params=record["params"],
                    distributions={name: json_to_distribution(own) for name, own in record["distributions"].items()},
                    intermediate_values=dict(enumerate(record["accuracies"])),
                )
            )
        return study

    def _best_score(self) -> float | None:
        return max((score for score in map(score_of, self.records) if not math.isnan(score)), default=None)

    def _out_of_time(self) -> bool:
        return self._spent >= 60 * (self._settings.minutes or math.inf)


def score_of(record: Record) -> float:
    """The validation accuracy of the network that a trial ended with. NaN if it failed."""
    return math.nan if record["state"] in ("diverged", "out of memory") else float(record["accuracies"][-1])

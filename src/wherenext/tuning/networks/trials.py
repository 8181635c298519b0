"""A search for a network, as a `Trainer`: a step is a trial, and the network is the best so far."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean, median
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, distribution_to_json, json_to_distribution
from optuna.trial import TrialState
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wherenext.runs.checkpoint import State
from wherenext.runs.metrics import Row
from wherenext.runs.settings import Settings
from wherenext.runs.trainer import seeded, torch_threads
from wherenext.study.cluster import HERE, Workers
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


class _Proposal(NamedTuple):
    number: int
    params: dict[str, Any]
    distributions: dict[str, str]
    earlier: list[Record]
    """The trials that had finished when it was made, which it is pruned against."""


_Tried = tuple[Record, nn.Module | None]
"""The network is None if the trial failed."""


@dataclass(frozen=True)
class _Bench:
    """All that it takes to try a proposal, in this process or another."""

    settings: SearchSettings
    training: Images
    validation: Images
    classes: int

    def attempt(self, proposal: _Proposal, out_of_time: Callable[[], bool]) -> Generator[None, None, _Tried]:
        """It pauses often, so that the loop can save and stop."""
        settings, params, began = self.settings, proposal.params, time.perf_counter()
        rng = np.random.default_rng([settings.seed, proposal.number])
        state: Ending = "complete"
        accuracies, losses = list[float](), list[float]()
        try:
            with seeded(int(rng.integers(2**63))):
                network = build_network(params, self.training.pixels.shape[1:], self.classes)
            per_epoch = steps_per_epoch(self.training, params["batch_size"])
            steps = fit(network, build_recipe(params, per_epoch * settings.epochs), self.training, rng)
            while len(accuracies) < settings.epochs and state == "complete":
                losses = []
                while len(losses) < per_epoch and not (losses and out_of_time()):
                    losses += islice(steps, min(_STEPS_AT_ONCE, per_epoch - len(losses)))
                    yield
                accuracies.append(float(hits(network, self.validation).mean()))
                if out_of_time() and (len(accuracies), len(losses)) != (settings.epochs, per_epoch):
                    state = "out of time"
                elif settings.prune and hopeless(accuracies, proposal.earlier, settings.epochs):
                    state = "pruned"
        except Diverged:
            state = "diverged"
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "memory" not in str(error):
                raise
            state = "out of memory"

        record = Record(
            params=params,
            distributions=proposal.distributions,
            state=state,
            accuracies=accuracies,
            loss=fmean(losses) if losses else math.nan,
            seconds=time.perf_counter() - began,
        )
        return record, None if math.isnan(score_of(record)) else network

    def finish(self, deadline: float, proposal: _Proposal) -> _Tried:
        """Without a pause. The deadline is a time of day, as a job may wait for its worker."""
        attempt = self.attempt(proposal, lambda: time.time() >= deadline)
        with torch_threads(1):
            while True:
                try:
                    next(attempt)
                except StopIteration as end:
                    tried: _Tried = end.value
                    return tried


class Searcher:
    """A trial in progress is no part of the saved state, so a resume starts it again."""

    def __init__(self, dataset: Dataset, settings: SearchSettings, workers: Workers = HERE) -> None:
        self._settings, self._classes, self._workers = settings, len(dataset.classes), workers
        self._bench = _Bench(settings, *divide(dataset, settings.seed)[:2], self._classes)
        self._shape = dataset.training.pixels.shape[1:]
        self._own_sampler = Sampler(settings.history, settings.seed) if settings.sampler == "wherenext" else None
        self._trials = self._in_turn() if workers is HERE else self._spread()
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
        began = time.perf_counter()
        tried = next(self._trials)
        self._spent += time.perf_counter() - began
        if tried is None:
            return []
        record, network = tried
        if network is not None and score_of(record) > (-1 if (best := self._best_score()) is None else best):
            self.network = deepcopy(network).eval()
            self.about.update(params=record["params"], trial=self.step + 1)
        self.records.append(record)
        return [{"loss": record["loss"], "accuracy": score_of(record)}]

    def evaluate(self) -> Row:
        return {"score": self._best_score() or 0.0}

    def sample(self) -> tuple[Tensor, ...]:
        return (as_tensor(self._bench.validation[:8]),)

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

    def _in_turn(self) -> Iterator[_Tried | None]:
        """None is a pause."""
        while True:
            yield (yield from self._bench.attempt(self._propose([]), self._out_of_time))

    def _spread(self) -> Iterator[_Tried | None]:
        """Trials are taken in order, so that what a proposal knows depends on the number of workers, and not on luck.

        More of them ahead would leave workers idle less, but each would be proposed knowing less.
        """
        deadline = time.time() + 60 * (self._settings.minutes or math.inf) - self._spent
        work = partial(self._bench.finish, deadline)
        yield from self._workers.map(work, self._proposals(), ahead=2 * self._workers.count - 1)

    def _proposals(self) -> Iterator[_Proposal]:
        running: list[_Proposal] = []
        for _ in range(self.step, self._settings.steps):
            running = [proposal for proposal in running if proposal.number >= self.step]
            running.append(self._propose(running))
            yield running[-1]

    def _propose(self, running: list[_Proposal]) -> _Proposal:
        trial = self._study(running).ask()
        params = suggest(trial, self._shape)
        distributions = {name: distribution_to_json(own) for name, own in trial.distributions.items()}
        return _Proposal(trial.number, params, distributions, list(self.records))

    def _study(self, running: list[_Proposal]) -> optuna.Study:
        """Made afresh from the records, so that a resumed search proposes what an unbroken one would."""
        seed = int(np.random.SeedSequence([self._settings.seed, self.step + len(running)]).generate_state(1)[0])
        baseline = optuna.samplers.TPESampler if self._settings.sampler == "tpe" else optuna.samplers.RandomSampler
        study = private_study(self._own_sampler or baseline(seed=seed))
        for record in self.records:
            state = _STATES.get(record["state"], TrialState.FAIL)
            study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=score_of(record) if state == TrialState.COMPLETE else None,
                    params=record["params"],
                    distributions=_parsed(record["distributions"]),
                    intermediate_values=dict(enumerate(record["accuracies"])),
                )
            )
        for _, params, distributions, _ in running:
            study.add_trial(
                optuna.trial.create_trial(state=TrialState.RUNNING, params=params, distributions=_parsed(distributions))
            )
        return study

    def _best_score(self) -> float | None:
        return max((score for score in map(score_of, self.records) if not math.isnan(score)), default=None)

    def _out_of_time(self) -> bool:
        return self._spent >= 60 * (self._settings.minutes or math.inf)


def _parsed(distributions: dict[str, str]) -> dict[str, BaseDistribution]:
    return {name: json_to_distribution(own) for name, own in distributions.items()}


def score_of(record: Record) -> float:
    """The validation accuracy of the network that a trial ended with. NaN if it failed."""
    return math.nan if record["state"] in ("diverged", "out of memory") else float(record["accuracies"][-1])

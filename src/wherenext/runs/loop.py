"""The one training loop: advance, log, evaluate and save."""

from __future__ import annotations

import math
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from wherenext.files.atomic import remove_drafts
from wherenext.files.errors import InputError
from wherenext.files.locks import locked
from wherenext.runs.board import Board
from wherenext.runs.checkpoint import State, load_best, load_checkpoint, save_checkpoint
from wherenext.runs.folder import Run
from wherenext.runs.metrics import MetricsLog, Row
from wherenext.runs.settings import Settings
from wherenext.runs.signals import stop_requests
from wherenext.runs.trainer import Trainer, torch_threads

_RESCUE = "a new run with --warm-start can go on from its best weights"


@dataclass
class Status:
    """Where a run has got to."""

    step: int = 0
    seconds: float = 0.0
    """Wall time in the loop, over all its sessions."""
    evaluated_at: int = 0
    best: State = field(default_factory=dict, repr=False)
    """What the best checkpoint holds: its `step`, its `evaluation` and its `network`."""
    stepped_at: float = 0.0
    """The `seconds` at which the step was reached. `minutes` is compared with this, so it can't cut a step short."""

    def finished(self, settings: Settings) -> bool:
        return settings.finished(self.step, self.best.get("evaluation", {}), self.stepped_at)

    @property
    def score(self) -> float | None:
        return float(self.best["evaluation"]["score"]) if self.best else None


Watcher = Callable[[Status], bool | None]
"""Called after every advance, to show progress. By returning False it ends training, as the last step would."""


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and has saved its state."""

    def __init__(self, path: Path, step: int) -> None:
        super().__init__(f"Saved at step {step:,}. To go on: wherenext runs resume {shlex.quote(str(path))}")


@dataclass(frozen=True)
class Training:
    """A trainer, and the run that records it."""

    run: Run
    trainer: Trainer
    settings: Settings
    about: Mapping[str, Any] = field(default_factory=dict)
    """What the domain needs to rebuild the network without the run. The best checkpoint keeps it."""

    @classmethod
    def start(
        cls,
        trainer: Trainer,
        settings: Settings,
        *,
        kind: str,
        task: str,
        learner: str,
        out: Path | None = None,
        warm_start: Path | None = None,
        data: Mapping[str, Path] | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> Training:
        """Give a new trainer a folder. Everything that can be refused is, before there is a folder to clean up."""
        source = Run.open(warm_start) if warm_start else None
        if source:
            load_best(trainer.network, source.best)
        run = Run.create(out, kind=kind, task=task, learner=learner, settings=settings, data=data, warm_start=source)
        return cls(run, trainer, settings, about or {})

    def complete(self, watch: Watcher | None = None, patience: float = 0) -> Status:
        """Train to the end, from the latest checkpoint if there is one. Ctrl-C raises `Interrupted`.

        `patience` is the seconds to wait for another process that is training the run.
        """
        with ExitStack() as stack:
            stack.enter_context(locked(self.run.path, "another process is training this run", patience))
            stack.enter_context(torch_threads(self.settings.threads))
            status, logged = self._restore()
            if not status.finished(self.settings):
                self.run.record(self.settings, status.step)
            self.run.save()
            stop = stack.enter_context(stop_requests())
            log = stack.enter_context(closing(MetricsLog(self.run.metrics, keep=logged)))
            board = stack.enter_context(closing(Board(self.run, self.trainer)))
            _Session(self, status, log, board).train(stop, watch)
        return status

    def _restore(self) -> tuple[Status, int]:
        """Load the state to go on from. Returns the status, and the length of the metrics at that point."""
        remove_drafts(self.run.latest.parent)
        if not self.run.latest.exists():
            if self.run.best.exists():
                raise InputError(f"this is missing, so the run can't be resumed; {_RESCUE}", self.run.latest)
            if source := self.run.config.warm_start:
                load_best(self.trainer.network, self.run.relocate(source))
            return Status(), 0
        try:
            state = load_checkpoint(self.run.latest)
            self.trainer.load_state_dict(state["trainer"])
            return Status(**state["standing"]), state["metrics_bytes"]
        except InputError as error:
            raise InputError(f"{error.cause}; {_RESCUE}", self.run.latest) from error
        except (KeyError, TypeError, ValueError, RuntimeError, IndexError) as error:
            raise InputError("the checkpoint doesn't fit this run's config", self.run.latest) from error


def stored_about(run: Run) -> Mapping[str, Any]:
    """The `about` that a run was last saved with. It is empty if training has saved none yet."""
    saved = next(filter(Path.exists, (run.best, run.latest)), None)
    return load_checkpoint(saved).get("about", {}) if saved else {}


@contextmanager
def train_temporary(begin: Callable[[Path], Training]) -> Iterator[Training]:
    """Train a run that no one keeps, such as one fold's, and leave its network with the best weights."""
    with TemporaryDirectory(prefix="wherenext-") as folder:
        training = begin(Path(folder))
        try:
            training.complete()
        except Interrupted:
            raise KeyboardInterrupt from None
        load_best(training.trainer.network, training.run.best)
        yield training


class _Session:
    """One stretch of training, from a start or a resume until the end or a stop.

    The latest checkpoint holds a copy of the best, so that a resume winds the whole folder back to one moment.
    """

    def __init__(self, training: Training, status: Status, log: MetricsLog, board: Board) -> None:
        self._run, self._trainer, self._settings = training.run, training.trainer, training.settings
        self._about, self._status, self._log, self._board = training.about, status, log, board
        self._origin, self._saved_at = time.perf_counter() - status.seconds, status.seconds

    def train(self, stop: Event, watch: Watcher | None) -> None:
        settings, status = self._settings, self._status
        began, stopped = status.step, False
        if not self._run.latest.exists():
            self._save()
        if not status.finished(settings):
            self._wind_back_best()

        while not (stop.is_set() or stopped or status.finished(settings)):
            before = status.step
            for row in self._trainer.advance():
                self._record(row)
            status.step, status.seconds = self._trainer.step, time.perf_counter() - self._origin
            status.stepped_at = status.seconds if status.step > before else status.stepped_at

            if _passed(settings.evaluate_every, before, status.step):
                self._evaluate()
            if _passed(settings.log_every, before, status.step):
                self._board.write_scalars()
                self._log.flush()
            if _passed(settings.histogram_every, before, status.step):
                self._board.write_histograms()
            if status.seconds - self._saved_at >= settings.checkpoint_seconds:
                self._save()
            stopped = watch is not None and watch(status) is False

        if status.step > began:
            self._save()
        if not (stopped or status.finished(settings)):
            raise Interrupted(self._run.path, status.step)
        # This comes after the save, so a run that is made longer forgets it, and goes on as if it had never stopped.
        if status.evaluated_at != status.step:
            self._evaluate()

    def _wind_back_best(self) -> None:
        """Restore the best checkpoint of the saved state.

        If the evaluation at the run's earlier end found better weights, they are kept under another name.
        """
        run, status = self._run, self._status
        if status.evaluated_at != status.step:
            with suppress(InputError):  # there is no best yet, or it is damaged and about to be replaced
                if (best := load_checkpoint(run.best)).get("step") == status.step:
                    save_checkpoint(run.best.with_stem(f"best-at-{status.step}"), best)
        if status.best:
            save_checkpoint(run.best, status.best)

    def _record(self, row: Row) -> None:
        self._log.write({"step": self._trainer.step, **row})
        self._board.gather(row)

    def _evaluate(self) -> None:
        measured, status = self._trainer.evaluate(), self._status
        weights = {name: tensor.clone() for name, tensor in self._trainer.network.state_dict().items()}
        if not (math.isfinite(measured["score"]) and all(tensor.isfinite().all() for tensor in weights.values())):
            cause = f"training has diverged by step {status.step:,}; start again with a lower learning_rate"
            raise InputError(cause, self._run.path)
        status.evaluated_at, status.seconds = status.step, time.perf_counter() - self._origin
        self._record({"seconds": status.seconds} | {f"eval/{key}": value for key, value in measured.items()})
        self._board.write_scalars()
        tied = measured["score"] == status.score and self._settings.later_wins_ties
        if status.score is None or measured["score"] > status.score or tied:
            header = {"kind": self._run.config.kind, "step": status.step, "evaluation": measured}
            status.best = header | {"about": self._about, "network": weights}
            save_checkpoint(self._run.best, status.best)

    def _save(self) -> None:
        self._saved_at = self._status.seconds = time.perf_counter() - self._origin
        state = {"standing": vars(self._status), "about": self._about, "metrics_bytes": self._log.sync()}
        save_checkpoint(self._run.latest, state | {"trainer": self._trainer.state_dict()})


def _passed(every: int, before: int, after: int) -> bool:
    """Whether a multiple of `every` lies in (before, after]."""
    return every > 0 and after // every > before // every

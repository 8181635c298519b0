"""Training and testing from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from gymnasium import Env

from wherenext.control.evaluation import Evaluation, score
from wherenext.control.plan import open_run
from wherenext.control.policy import Policy
from wherenext.control.tasks import Source, Task
from wherenext.control.training import PRESETS, reopen, start
from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.learn.learner import Learner
from wherenext.runs.loop import Status, Training
from wherenext.runs.settings import Layer

__all__ = ["Policy", "Progress", "evaluate", "make_env", "resume", "train"]

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each rollout, or each step of Q-learning's environments."""

    step: int
    seconds: float
    returns: list[float]
    """Of the training episodes that have ended since the last call."""
    score: float | None
    """On validation, if there has been one since the last call."""
    best_score: float | None


Callback = Callable[[Progress], object]


def train(
    env: Source,
    out: Folder | None = None,
    *,
    learner: str | None = None,
    preset: str = "default",
    env_kwargs: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    warm_start: Folder | None = None,
    **settings: Any,
) -> Path:
    """Train an agent, and give the run's folder.

    Args:
        env: A task's name, a Gymnasium id, or a factory that makes a new environment at each call.
        out: A new or empty folder. The default is a free name in `runs/`.
        learner: `ppo`, `dqn`, `recurrent-dqn` or `reinforce`.
        preset: `default`, or `tiny` to see that everything runs.
        env_kwargs: Arguments for the environment. The run stores them, so they must be plain JSON values.
        callback: It is given the `Progress` so far. If it returns False, training stops and the run can be resumed.
        warm_start: A run whose best weights this one starts from.
        settings: Any that `--set` takes, such as `seed`, `steps` and `target_score`.
    """
    _require_callable(callback)
    layers: list[Layer] = [
        (f"preset {preset}", look_up("preset", preset, PRESETS)),
        ("settings", settings),
        ("env_kwargs", {"env": dict(env_kwargs or {})}),
    ]
    out, warm_start = (None if folder is None else Path(folder) for folder in (out, warm_start))
    return _complete(start(env, learner, layers, out=out, warm_start=warm_start), callback)


def resume(run: Folder, env: Source | None = None, *, callback: Callback | None = None, **settings: Any) -> Path:
    """Go on from a run's latest checkpoint. `steps` makes it longer. A factory must be given again as `env`."""
    _require_callable(callback)
    return _complete(reopen(open_run(Path(run), env), [("settings", settings)]), callback)


def evaluate(
    run: Folder,
    env: Source | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Score a run's best checkpoint on new episodes.

    `env` may be another than it trained on. It is given the run's own `env_kwargs`, with these laid over them.
    """
    if episodes is not None and episodes < 1:
        raise InputError(f"should be at least 1, not {episodes}", "episodes")
    return score(open_run(Path(run), env), episodes, seed, env_kwargs or {})


def make_env(env: Source, **env_kwargs: Any) -> Env[Any, Any]:
    """The environment that `train` makes of these arguments, whose observations its `Policy` takes."""
    return Task.new(env, env_kwargs).make_plain("test")


def _require_callable(callback: object) -> None:
    if not (callback is None or callable(callback)):
        raise InputError(f"should be one function that takes a Progress, not a {type(callback).__name__}", "callback")


def _complete(training: Training, callback: Callback | None) -> Path:
    learner = cast("Learner[Any, Any]", training.trainer)

    def watch(status: Status) -> bool:
        returns = [episode["reward"] for episode in learner.episodes]
        validated = learner.score if status.evaluated_at == status.step else None
        verdict = callback and callback(Progress(status.step, status.seconds, returns, validated, status.score))
        return verdict is not False and verdict is not np.False_

    training.complete(watch)
    return training.run.path

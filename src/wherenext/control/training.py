"""Training runs on control tasks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn

from wherenext.control import presets
from wherenext.control.evaluation import score
from wherenext.control.plan import Plan
from wherenext.learn.agent import perform
from wherenext.learn.learner import episode_seeds
from wherenext.runs.domain import Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer
from wherenext.study.intervals import flatten

KIND = "control"
PRESETS = {"default": {}, "tiny": presets.TINY}

_SAMPLE_STEPS = 64


def start(
    name: str, learner: str | None, layers: Sequence[Layer], *, out: Path | None = None, warm_start: Path | None = None
) -> Training:
    """Set up a new run."""
    plan = Plan.new(name, learner, layers)
    return Training.start(
        plan.trainer(),
        plan.settings,
        kind=KIND,
        task=plan.task.name,
        learner=plan.learner,
        out=out,
        warm_start=warm_start,
    )


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    """Set up an existing run again."""
    plan = Plan.stored(run, layers)
    return Training(run, plan.trainer(), plan.settings)


def score_on_test(run: Run, episodes: int | None = None, seed: int = 0) -> Scores:
    """The best checkpoint on new episodes: figures for JSON, and a line of text."""
    count, figures = score(run, episodes, seed)
    heading = f"Mean of {count:,} new episodes, with 95% intervals" if count > 1 else "One new episode"
    line = f"{heading}: score {figures['score']:.4g}, length {figures['length']:.1f}."
    return Scores({"episodes": count, **flatten(figures)}, line)


def examine(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """The best network, and as a sample the first states of an episode that it plays."""
    agent, environments = Plan.stored(run).on_test(run)
    steps = islice(perform(agent, environments, episode_seeds(0, "test", 1)), _SAMPLE_STEPS)
    return agent, agent.arguments(torch.stack([torch.tensor(environments.observation[0]) for _ in steps]))

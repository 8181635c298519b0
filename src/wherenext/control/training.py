"""Training runs on control tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn

from wherenext.control import presets
from wherenext.control.evaluation import on_test, score
from wherenext.control.plan import KIND, Plan, best_agent
from wherenext.control.tasks import Source
from wherenext.files.errors import InputError
from wherenext.learn.agent import play
from wherenext.learn.learner import episode_seeds
from wherenext.runs.domain import Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer

PRESETS = {"default": {}, "tiny": presets.TINY}

_SAMPLE_STEPS = 64


def start(
    env: Source,
    learner: str | None,
    layers: Sequence[Layer],
    *,
    out: Path | None = None,
    warm_start: Path | None = None,
) -> Training:
    """Set up a new run."""
    plan = Plan.new(env, learner, layers, warm_start)
    interface = plan.task.interface()
    training = Training.start(
        plan.trainer(interface),
        plan.settings,
        kind=KIND,
        task=plan.task.name,
        learner=plan.learner,
        out=out,
        warm_start=warm_start,
        about=interface.as_state(),
    )
    return replace(training, run=replace(training.run, env=env))


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    """Set up an existing run again."""
    plan = Plan.stored(run, layers)
    if plan.task.name.rpartition(":")[2] != run.config.task.rpartition(":")[2]:  # its module may have been renamed
        advice = "to carry its weights over, start a new run with --warm-start, or warm_start= in Python"
        raise InputError(f"it was trained on {run.config.task}, not {plan.task.name}; {advice}", run.path)
    interface = plan.task.interface()
    if run.best.exists():
        with plan.task.naming_errors():
            best_agent(run)[1].require_fit(interface)
    return Training(run, plan.trainer(interface), plan.settings, interface.as_state())


def conclude(run: Run) -> Scores:
    """The best checkpoint on new episodes."""
    evaluation = score(run)
    return Scores(evaluation.as_json(), str(evaluation))


def network_and_sample(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """The best network, and as a sample the first states of an episode that it plays."""
    agent, environments = on_test(run, Plan.stored(run))
    steps = islice(play(agent, environments, episode_seeds(0, "test", 1)), _SAMPLE_STEPS)
    return agent, agent.arguments(torch.stack([torch.tensor(environments.observation[0]) for _ in steps]))

"""Training runs of the strategies that learn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.learn.supervised import Supervised
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import GRID_24_2, Grid
from wherenext.perimetry.core.population import bundled_population
from wherenext.perimetry.simulation.environments.rlperi import RLPeriEnv
from wherenext.perimetry.strategies.checkpoints import (
    ARCHITECTURE,
    BELIEF,
    load_strategy,
    shipped_belief,
    tuned_for,
)
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri
from wherenext.perimetry.training import rlperi as rlperi
from wherenext.perimetry.training.belief import BeliefSettings, BeliefTask, belief_sample
from wherenext.perimetry.training.holdout import HoldoutSettings, hold_out
from wherenext.perimetry.training.modules import BeliefNet, PlannerNet
from wherenext.perimetry.training.policy import PlannerSettings, PlannerTask, planner_sample
from wherenext.perimetry.training.rlperi_network import q_network
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.domain import NO_TEST, Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer, merged
from wherenext.runs.trainer import Trainer

KIND = "perimetry"

_Built = tuple[Trainer, Mapping[str, Any]]
"""A trainer, and what its checkpoints must say for the network to be rebuilt."""


class Method(NamedTuple):
    settings: type[HoldoutSettings]
    presets: Mapping[str, Mapping[str, Any]]
    build: Callable[[Cohort, Cohort, Any], _Built]
    """From training eyes, validation eyes and settings."""


def _belief(training: Cohort, validation: Cohort, settings: BeliefSettings) -> _Built:
    task = BeliefTask(training, validation, settings)
    return Supervised(task, settings), task.about


def _policy(training: Cohort, validation: Cohort, settings: PlannerSettings) -> _Built:
    belief = shipped_belief(settings.belief)
    if belief.grid and not belief.grid.matches(training.grid):
        raise InputError("this policy is trained on a belief for the 24-2, so it needs 24-2 fields", training.name)
    task = PlannerTask(belief, training, validation, settings)
    return Supervised(task, settings), {"width": settings.width, "belief": settings.belief, **tuned_for()}


def _rlperi(training: Cohort, validation: Cohort, settings: rlperi.RLPeriSettings) -> _Built:
    learner = rlperi.RLPeriLearner(training, validation, settings)
    return learner, learner.about


_TINY = {"steps": 60, "warmup_steps": 5, "width": 8, "practice_exams": 32, "validation_fields": 16}
_SHIPPED = {"steps": 32_000, "decay_steps": 32_000, "evaluate_every": 8000, "histogram_every": 8000, "any_grid": True}
_METHODS = {
    "belief": Method(BeliefSettings, {"default": {}, "tiny": _TINY | {"stages": 1}, "shipped": _SHIPPED}, _belief),
    "policy": Method(PlannerSettings, {"default": {"belief": BELIEF}, "tiny": _TINY | {"belief": BELIEF}}, _policy),
    "rlperi": Method(rlperi.RLPeriSettings, rlperi.PRESETS, _rlperi),
}


def find_method(name: str) -> Method:
    return look_up("method", name, _METHODS)


def start(
    name: str,
    data: Mapping[str, Path],
    layers: Sequence[Layer],
    *,
    out: Path | None = None,
    warm_start: Path | None = None,
) -> Training:
    """Set up a new run. `data` names the `cohort` file, and perhaps a `validation` cohort and a `grid`."""
    method = find_method(name)
    settings = method.settings.layered(*layers)
    training, validation = hold_out(data, settings)
    if (passes := getattr(settings, "passes", None)) and "steps" not in merged(layers):
        settings = settings.model_copy(update={"steps": passes * training.fields.size})
    trainer, about = method.build(training, validation, settings)
    return Training.start(
        trainer,
        settings,
        kind=KIND,
        task=KIND,
        learner=name,
        out=out,
        warm_start=warm_start,
        data=data,
        about={"method": name, "architecture": ARCHITECTURE, **about},
    )


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    """Set up an existing run again, on the data that it started with."""
    method = find_method(run.config.learner)
    settings = run.settings(method.settings, layers)
    data = {role: run.relocate(file) for role, file in run.config.data.items()}
    trainer, about = method.build(*hold_out(data, settings), settings)
    return Training(run, trainer, settings, {"method": run.config.learner, "architecture": ARCHITECTURE, **about})


def network_and_sample(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """The best network, and a typical eye as its sample. The run's data needn't be at hand."""
    strategy, about = load_strategy(run.best), load_checkpoint(run.best, tensors=False)["about"]
    grid = strategy.grid or Grid(**about.get("grid", asdict(GRID_24_2)))
    typical = bundled_population(grid).typical[None]
    network: nn.Module
    if isinstance(strategy, RLPeri):
        network, sample = q_network(about), _rlperi_sample(strategy, grid, typical)
    elif strategy.trained.planner:
        network, sample = PlannerNet(about["width"]), planner_sample(typical)
    else:
        network = BeliefNet(grid, about["width"], about["stages"], about["blocks"], about.get("any_grid", False))
        sample = belief_sample(typical)
    load_best(network, run.best)
    return network, sample


def conclude(run: Run) -> Scores:
    """A run holds out no test eyes: `perimetry compare` tests its strategy beside the others."""
    return NO_TEST


def _rlperi_sample(strategy: RLPeri, grid: Grid, fields: Floats) -> tuple[Tensor, ...]:
    eye = Cohort("typical", grid, fields, np.array(["typical"]), np.array([np.nan]))
    env = RLPeriEnv(eye, population=strategy.population, whole_counts=True)
    env.reset(seed=0)
    states = [env.step(np.array([location, 25]))[0] for location in range(grid.size)]
    return (torch.as_tensor(np.stack(states)),)

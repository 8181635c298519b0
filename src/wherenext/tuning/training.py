"""Runs of the tuning domain: training a policy, and searching for a network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.learn.supervised import Supervised
from wherenext.runs.checkpoint import load_best
from wherenext.runs.domain import NO_TEST, Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer
from wherenext.study.splits import split_by_group
from wherenext.tuning.agent.belief import FEATURES
from wherenext.tuning.agent.policy import KIND, LEARNER, SHIPPED, SHORTLIST
from wherenext.tuning.networks import run as searching
from wherenext.tuning.past import read_table_history
from wherenext.tuning.pool import pools_of
from wherenext.tuning.teaching.episodes import Practice, mixed_practice, synthetic_practice, table_practice
from wherenext.tuning.teaching.task import PolicyNetwork, PolicySettings, PolicyTask

PRESETS: dict[str, dict[str, Any]] = {
    "default": {"lookahead": 3},
    "tiny": {"steps": 12, "warmup_steps": 2, "validation_rounds": 1, "remembered": 200, "lookahead": 3},
    "shipped": {
        **{"steps": 500, "decay_steps": 500, "evaluate_every": 100, "learning_rate": 2e-3, "practise_every": 10},
        **{"validation_rounds": 15, "synthetic_share": 0.4, "fine_tune": False, "lookahead": 3},
    },
}


def start(
    tables: Sequence[Path], layers: Sequence[Layer], *, out: Path | None = None, warm_start: Path | None = None
) -> Training:
    """On tables, the policy starts as the shipped one. With none, it learns from synthetic tasks, from nothing."""
    settings = PolicySettings.layered(*layers)
    Run.require_room(out)
    data = {f"table{number or ''}": table for number, table in enumerate(tables)}
    task = tables[0].stem if tables else "synthetic"
    return Training.start(
        _trainer(tables, settings),
        settings,
        kind=KIND,
        task=task,
        learner=LEARNER,
        out=out,
        warm_start=warm_start,
        data=data,
    )


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    if run.config.learner != LEARNER:
        return searching.reopen(run, layers)
    settings = run.settings(PolicySettings, layers)
    return Training(run, _trainer([run.relocate(table) for table in run.config.data.values()], settings), settings)


def network_and_sample(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    if run.config.learner != LEARNER:
        return searching.network_and_sample(run)
    load_best(network := PolicyNetwork(), run.best)
    return network, (torch.as_tensor(np.random.default_rng(0).standard_normal((1, SHORTLIST, FEATURES), np.float32)),)


def conclude(run: Run) -> Scores:
    return NO_TEST if run.config.learner == LEARNER else searching.conclude(run)


def _trainer(paths: Sequence[Path], settings: PolicySettings) -> Supervised:
    if not paths:
        return Supervised(PolicyTask(synthetic_practice, synthetic_practice, settings), settings)
    parts = zip(*(_practices(path, settings) for path in paths), strict=True)
    training, validation = (mixed_practice(part, settings.synthetic_share) for part in parts)
    return Supervised(PolicyTask(training, validation, settings, SHIPPED if settings.fine_tune else None), settings)


def _practices(path: Path, settings: PolicySettings) -> tuple[Practice, Practice]:
    """On a table's training tasks, and on its validation tasks."""
    table = read_table_history(path, settings.direction)
    if len(pools := pools_of(table)) < 2:
        raise InputError(f"training needs two tasks whose scores vary, and there are {len(pools)}", path)
    shares = 1 - settings.validation_share, settings.validation_share
    parts = [[pools[row] for row in rows] for rows in split_by_group(np.arange(len(pools)), shares, settings.seed)]
    history = table[np.isin(table.tasks, [pool.name for pool in parts[0]])]
    return table_practice(history, parts[0]), table_practice(history, parts[1])

"""Every searcher on every task of a table, with the other tasks as its history."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wherenext.files.errors import InputError
from wherenext.study.intervals import Interval, bootstrap_mean, flatten
from wherenext.study.pages import Table
from wherenext.study.tracking import Track, untracked
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import Policy, find_policy
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.comparison import baselines
from wherenext.tuning.history import History
from wherenext.tuning.pool import Pool, pools_of
from wherenext.tuning.space import Floats

OURS = "wherenext"
_STEADY = {"gp", "portfolio"}
"""These draw no random numbers, so one search stands for every seed."""


@dataclass(frozen=True)
class Results:
    table: History
    tasks: list[str]
    seeds: int
    with_history: bool
    regrets: dict[str, Floats]
    """For each searcher, [tasks, trials]: the mean over seeds."""
    notices: list[str]

    def regret(self, name: str, trial: int = -1) -> Interval:
        return bootstrap_mean(self.regrets[name][:, trial])

    def lead(self, name: str) -> Interval:
        """How much less regret ours ends with, paired by task."""
        return bootstrap_mean(self.regrets[name][:, -1] - self.regrets[OURS][:, -1])

    def conditions(self) -> str:
        history = "each with the others as its history" if self.with_history else "with no history"
        trials = self.regrets[OURS].shape[1]
        return f"{self.table.name}: {len(self.tasks):,} tasks, {history}; {trials} trials, {self.seeds} seeds."

    def summary(self) -> Table:
        rows = [[name, f"{self.regret(name):.3f}", f"{self.lead(name):+.3f}" * (name != OURS)] for name in self.regrets]
        return ["searcher", "regret", f"more than {OURS}'s"], rows

    def as_json(self) -> dict[str, Any]:
        results = [
            {
                "name": name,
                **flatten(
                    {"regret": self.regret(name)} | ({"wherenext_lead": self.lead(name)} if name != OURS else {})
                ),
                "by_trial": regrets.mean(0).tolist(),
                "by_task": dict(zip(self.tasks, regrets[:, -1].tolist(), strict=True)),
            }
            for name, regrets in self.regrets.items()
        ]
        return {"results": results, "tasks": len(self.tasks), "seeds": self.seeds, "notices": self.notices}


def compare(
    table: History,
    *,
    trials: int = 10,
    seeds: int = 20,
    seed: int = 0,
    with_history: bool = True,
    policies: Sequence[str | os.PathLike[str]] = (),
    track: Track = untracked,
) -> Results:
    """`policies` adds our agent with other policies, each under its own name."""
    pools, notices = pools_of(table), []
    if not pools:
        raise InputError("no task has two rows that differ in both their parameters and their score", table.name)
    if flat := len(set(table.tasks)) - len(pools):
        notices.append(f"Left out {flat:,} tasks whose score doesn't vary.")
    if with_history and len(pools) == 1:
        with_history = False
        notices.append("There is one task, so it has no history.")
    if short := sum(len(pool.scores) <= trials for pool in pools):
        notices.append(f"{short:,} tasks have no more rows than there are trials, so every searcher finds their best.")
    agents = {OURS: find_policy("auto", with_history)} | {
        f"{OURS}:{name}": find_policy(name, with_history) for name in policies
    }

    regrets: dict[str, list[Floats]] = {}
    for number, pool in enumerate(track(pools, "Searching tasks")):
        memory = Memory(table[table.tasks != pool.name]) if with_history else None
        count = min(trials, len(pool.scores))
        searches: dict[str, Callable[[int], list[int]]] = {
            **{name: partial(_ours, pool, memory, policy, count) for name, policy in agents.items()},
            "random": partial(baselines.random_search, pool, count),
            "tpe": partial(baselines.tpe, pool, count),
            "gp": partial(baselines.gaussian_process, pool, memory, count),
        }
        if with_history:
            searches["portfolio"] = partial(baselines.portfolio, pool, pools[:number] + pools[number + 1 :], count)
        drawn = np.random.SeedSequence([seed, number]).generate_state(seeds).tolist()
        for name, search in searches.items():
            own = drawn[:1] if name in _STEADY else drawn
            regrets.setdefault(name, []).append(np.mean([pool.regrets(search(each), trials) for each in own], axis=0))
    stacked = {name: np.array(rows) for name, rows in regrets.items()}
    return Results(table, [pool.name for pool in pools], seeds, with_history, stacked, notices)


def _ours(pool: Pool, memory: Memory | None, policy: Policy | None, trials: int, seed: int) -> list[int]:
    return pool.rows_chosen(Proposer(pool.space, memory, policy, seed), trials)

"""Every searcher on every task of a table, with the other tasks as its history."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wherenext.files.errors import InputError, counted
from wherenext.study.cluster import HERE, Workers
from wherenext.study.intervals import Interval, bootstrap_mean, flatten
from wherenext.study.pages import Table
from wherenext.study.tracking import Track, untracked
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import Policy, find_policy
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.agent.threads import one_blas_thread
from wherenext.tuning.comparison import baselines
from wherenext.tuning.history import History
from wherenext.tuning.pool import Pool, pools_of
from wherenext.tuning.space import Floats

OURS = "wherenext"
_STEADY = {"gp", "portfolio"}
"""These draw no random numbers, so one search stands for every seed."""
_SEEDS_PER_JOB = 5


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
        tasks, seeds = counted(len(self.tasks), "task"), counted(self.seeds, "seed")
        return f"{self.table.name}: {tasks}, {history}; {trials} trials, {seeds}."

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
    gpsampler: bool = False,
    track: Track = untracked,
    workers: Workers = HERE,
) -> Results:
    """`policies` adds our agent with other policies, each under its own name. `gpsampler` adds Optuna's."""
    pools, notices = pools_of(table), []
    if not pools:
        raise InputError("no task has two rows that differ in both their parameters and their score", table.name)
    if flat := len(set(table.tasks)) - len(pools):
        notices.append(
            f"Not scored, but still in the others' history: {counted(flat, 'task')} whose score doesn't vary."
        )
    if with_history and len(pools) == 1:
        with_history = False
        notices.append("There is one task, so it has no history.")
    if short := sum(len(pool.scores) <= trials for pool in pools):
        notices.append(f"{short:,} tasks have no more rows than there are trials, so every searcher finds their best.")
    agents = {OURS: find_policy("auto", with_history)} | {
        f"{OURS}:{name}": find_policy(name, with_history) for name in policies
    }

    samplers = list(baselines.SAMPLERS) if gpsampler else ["tpe"]
    searches = _Searches(table if with_history else None, pools, agents, samplers, trials, seeds, seed)
    jobs = [(number, first) for number in range(len(pools)) for first in range(0, seeds, _SEEDS_PER_JOB)]
    regrets: dict[str, list[list[Floats]]] = {}
    for (number, _), found in zip(track(jobs, "Searching tasks"), workers.map(searches.run, jobs), strict=True):
        for name, curves in found.items():
            regrets.setdefault(name, [[] for _ in pools])[number] += curves
    means = {name: np.array([np.mean(curves, axis=0) for curves in tasks]) for name, tasks in regrets.items()}
    return Results(table, [pool.name for pool in pools], seeds, with_history, means, notices)


@dataclass
class _Searches:
    history: History | None
    pools: list[Pool]
    agents: Mapping[str, Policy | None]
    samplers: Sequence[str]
    trials: int
    seeds: int
    seed: int
    _latest: tuple[str, Memory] | None = None

    @one_blas_thread()
    def run(self, job: tuple[int, int]) -> dict[str, list[Floats]]:
        """Each searcher's regrets on the task of this number, for a few seeds from this one on."""
        number, first = job
        pool, others = self.pools[number], self.pools[:number] + self.pools[number + 1 :]
        memory, count = self._memory(pool.name), min(self.trials, len(pool.scores))
        searches: dict[str, Callable[[int], list[int]]] = {
            **{name: partial(_ours, pool, memory, policy, count) for name, policy in self.agents.items()},
            "random": partial(baselines.random_search, pool, count),
            **{name: partial(baselines.optuna_search, pool, name, count) for name in self.samplers},
            "gp": partial(baselines.gaussian_process, pool, memory, count),
        }
        if memory is not None:
            searches["portfolio"] = partial(baselines.portfolio, pool, others, count)
        drawn = np.random.SeedSequence([self.seed, number]).generate_state(self.seeds).tolist()
        own = slice(first, first + _SEEDS_PER_JOB)
        return {
            name: [pool.regrets(search(each), self.trials) for each in (drawn[:1] if name in _STEADY else drawn)[own]]
            for name, search in searches.items()
        }

    def _memory(self, task: str) -> Memory | None:
        """Of the other tasks. It is slow to make, and a task's jobs come together, so the latest is kept."""
        if self.history is None:
            return None
        if not self._latest or self._latest[0] != task:
            self._latest = task, Memory(self.history[self.history.tasks != task])
        return self._latest[1]


def _ours(pool: Pool, memory: Memory | None, policy: Policy | None, trials: int, seed: int) -> list[int]:
    return pool.rows_chosen(Proposer(pool.space, {0: memory} if memory else {}, policy, seed), trials)

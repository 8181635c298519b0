"""Regret after ten trials, leaving one whole table out: `python benchmarks/tuning_regret.py [--validation]`.

The policy is trained without the table that it searches. A task's history is the other tasks of its table.
The constants and the default were chosen on a table's first, third, fifth ... tasks, and the rest are the test tasks.
"""

import sys

import numpy as np
from common import print_markdown
from scipy.stats import rankdata
from tuning_suite import OUR_CACHE, TABLES, TEST, VALIDATION, Objective, kept, policy_without, table_of

from wherenext.study.intervals import bootstrap_mean
from wherenext.tuning import Sampler
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.agent.proposer import POLICY_TRIALS, Proposer
from wherenext.tuning.comparison import baselines
from wherenext.tuning.pool import pools_of

TRIALS, SEEDS = 10, 2
CHOOSING = "--validation" in sys.argv


def regrets(table, pools, number, policy):
    """For searches of one task with its history and without, each searcher's mean regret."""
    pool, seeds = pools[number], range(100 * number, 100 * number + SEEDS)
    memory, found = Memory(table[table.tasks != pool.name]), {}
    for history, memories in (("history", {0: memory}), ("none", {})):
        searches = [
            [pool.rows_chosen(Proposer(pool.space, memories, own, seed), TRIALS) for seed in seeds]
            for own in (None, policy)
        ]
        searches.append([baselines.gaussian_process(pool, memories.get(0), TRIALS)])
        if memories:
            searches.append([baselines.portfolio(pool, pools[:number] + pools[number + 1 :], TRIALS)])
        else:
            searches.append([baselines.optuna_search(pool, "tpe", TRIALS, seed) for seed in seeds])
        found[history] = [np.mean([pool.regrets(rows, TRIALS)[-1] for rows in own]) for own in searches]
    return found


def wins(ours, theirs):
    """The share of pairs that are won, with a tie as half."""
    return rankdata([np.round(theirs, 12), np.round(ours, 12)], axis=0)[1] - 1


def on_tables():
    """Prints the regrets, and gives the policy's wins over expected improvement."""
    rows, won = [], {"history": [], "none": []}
    for name in TABLES:
        pools, policy = pools_of(table := table_of(name)), find_policy(policy_without(name))
        numbers = range(0, len(pools), 2 if CHOOSING else 1)
        tasks = [kept(OUR_CACHE / f"{name} {n}.json", regrets, table, pools, n, policy) for n in numbers]
        for history in won:
            every = np.array([task[history] for task in tasks])
            found, default = every if CHOOSING else every[1::2], int(bool(find_policy("auto", history == "history")))
            lead = bootstrap_mean(found[:, 3] - found[:, default])
            means = *found.mean(0), every[:, default].mean()
            rows.append([f"`{name}`, {history}", *(f"{own:.4f}" for own in means), f"{lead:+.4f}"])
            won[history] += wins(-found[:, 1], -found[:, 0]).tolist()
    header = "Regret", "`ei`", "Policy", "`gp`", "Portfolio or TPE", "Default, all tasks", "Its lead over the peer"
    print_markdown(header, rows)
    return {f"Tables, {history}": np.array(own) for history, own in won.items()}


def on_models():
    """The shipped policy's wins over expected improvement."""
    won = []
    for number, objective in enumerate(Objective(*pair) for pair in (VALIDATION if CHOOSING else TEST)):
        seeds = range(100 * number, 100 * number + 2 * SEEDS)
        studies = [
            [objective.search(Sampler(seed=seed, policy=own), POLICY_TRIALS) for seed in seeds]
            for own in ("shipped", "ei")
        ]
        bests = np.maximum.accumulate([[[t.value for t in study.trials] for study in own] for own in studies], axis=2)
        won.append(wins(*bests[..., [TRIALS - 1, -1]]).mean(0))
    return {f"scikit-learn, {n} trials": own for n, own in zip((TRIALS, POLICY_TRIALS), np.array(won).T, strict=True)}


shares = on_tables() | on_models()
print_markdown(["Searches", "The policy beats `ei`"], ([k, f"{bootstrap_mean(own):.0%}"] for k, own in shares.items()))

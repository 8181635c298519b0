"""Regret after ten trials, leaving one whole table out: `python benchmarks/tuning_regret.py`.

The policy is trained without the table that it searches. A task's history is the other tasks of its table.
The model's constants were chosen on every second task of all four tables, and the rest are the test tasks.
"""

import numpy as np
from common import print_markdown
from scipy.stats import rankdata
from tuning_suite import TABLES, TEST, Objective, policy_without, table_of

from wherenext.study.intervals import bootstrap_mean
from wherenext.tuning import Sampler
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.agent.proposer import POLICY_TRIALS, Proposer
from wherenext.tuning.comparison import baselines
from wherenext.tuning.pool import pools_of

TRIALS, SEEDS = 10, 2


def regrets(table, pools, number, policy):
    """For searches of one task with its history and without, each searcher's mean regret."""
    pool, seeds = pools[number], range(100 * number, 100 * number + SEEDS)
    memory, found = Memory(table[table.tasks != pool.name]), {}
    for informed in (True, False):
        memories = {0: memory} if informed else {}
        searches = {
            name: [pool.rows_chosen(Proposer(pool.space, memories, own, seed), TRIALS) for seed in seeds]
            for name, own in (("ei", None), ("policy", policy))
        }
        searches["gp"] = [baselines.gaussian_process(pool, memories.get(0), TRIALS)]
        if informed:
            searches["peer"] = [baselines.portfolio(pool, pools[:number] + pools[number + 1 :], TRIALS)]
        else:
            searches["peer"] = [baselines.optuna_search(pool, "tpe", TRIALS, seed) for seed in seeds]
        found[informed] = [np.mean([pool.regrets(rows, TRIALS)[-1] for rows in own]) for own in searches.values()]
    return found


def wins(ours, theirs):
    """The share of pairs that are won, with a tie as half."""
    return rankdata([np.round(theirs, 12), np.round(ours, 12)], axis=0)[1] - 1


rows, won = [], {True: [], False: []}
for name in TABLES:
    pools, policy = pools_of(table := table_of(name)), find_policy(policy_without(name))
    tasks = [regrets(table, pools, number, policy) for number in range(len(pools))]
    for informed in (True, False):
        found = np.array([task[informed] for task in tasks])
        default = found[:, 1 if find_policy("auto", informed) else 0]
        cells = [f"{own.mean():.4f} / {own[1::2].mean():.4f}" for own in found.T]
        lead = bootstrap_mean((found[:, 3] - default)[1::2])
        rows.append([f"`{name}`, {'history' if informed else 'none'}", *cells, f"{lead:+.4f}"])
        won[informed].append(wins(-found[1::2, 1], -found[1::2, 0]))
print_markdown(["All tasks / test tasks", "`ei`", "Policy", "`gp`", "Portfolio or TPE", "Lead on test tasks"], rows)

models = []
for number, objective in enumerate(Objective(*pair) for pair in TEST):
    seeds = range(100 * number, 100 * number + 2 * SEEDS)
    bests = [
        [[trial.value for trial in objective.search(Sampler(seed=s, policy=own), POLICY_TRIALS).trials] for s in seeds]
        for own in ("shipped", "ei")
    ]
    models.append(wins(*np.maximum.accumulate(bests, axis=2)[..., [TRIALS - 1, -1]]).mean(0))
shares = {
    "Test tasks, history": np.concatenate(won[True]),
    "Test tasks, none": np.concatenate(won[False]),
    f"scikit-learn, {TRIALS} trials": np.array(models)[:, 0],
    f"scikit-learn, {POLICY_TRIALS} trials": np.array(models)[:, 1],
}
print_markdown(["Searches", "The policy beats `ei`"], ([k, f"{bootstrap_mean(own):.0%}"] for k, own in shares.items()))

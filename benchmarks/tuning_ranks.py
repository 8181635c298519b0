"""Mean ranks against Optuna's samplers, with no history: `python benchmarks/tuning_ranks.py [SEEDS] [--validation]`.

SEEDS is for ours and TPE. GPSampler is too slow for more than one search of each problem.
"""

import sys
from functools import partial

import numpy as np
from common import print_markdown
from optuna.samplers import RandomSampler
from scipy.stats import mannwhitneyu, rankdata, ttest_ind
from tuning_suite import CACHE, OUR_CACHE, TABLES, TEST, VALIDATION, Objective, kept, policy_without, table_of

from wherenext.study.intervals import Interval, bootstrap_mean
from wherenext.tuning import Sampler
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.comparison.baselines import SAMPLERS, optuna_search, random_search
from wherenext.tuning.pool import pools_of

CHECKED = np.array([10, 30, 100])
PAIRED = next((int(word) for word in sys.argv[1:] if word.isdigit()), 10)
SEEDS = {"wherenext": PAIRED, "random": 2, "tpe": PAIRED, "gpsampler": 1, "gpsampler-3": 1}
TASKS = 2
"""Of each table."""


def on_table(table, pool, searcher, seed):
    if searcher == "wherenext":
        policy = find_policy("auto") and find_policy(policy_without(table))
        rows = pool.rows_chosen(Proposer(pool.space, {}, policy, seed), CHECKED[-1])
    elif searcher == "random":
        rows = random_search(pool, CHECKED[-1], seed)
    else:
        rows = optuna_search(pool, searcher, CHECKED[-1], seed)
    return pool.scores[rows].tolist()


def on_model(objective, searcher, seed):
    sampler = {"wherenext": Sampler, "random": RandomSampler, **SAMPLERS}[searcher](seed=seed)
    return [trial.value for trial in objective.search(sampler, CHECKED[-1]).trials]


def problems(validation):
    """Each one's group, name and search. A table's first, third, fifth ... tasks are for validation."""
    for table in TABLES:
        for pool in pools_of(table_of(table))[not validation :: 2][:TASKS]:
            yield f"`{table}.csv`", f"{table} {pool.name}", partial(on_table, table, pool)
    for objective in (Objective(*pair) for pair in (VALIDATION if validation else TEST)):
        yield "scikit-learn", objective.name, partial(on_model, objective)


def bests(number, name, search, searcher):
    """[seeds, checked]. Each problem has seeds of its own, so that one lucky start isn't counted many times."""
    found = []
    for seed in range(100 * number, 100 * number + SEEDS[searcher]):
        file = (OUR_CACHE if searcher == "wherenext" else CACHE) / f"{name} by {searcher} {seed}.json"
        found.append(np.maximum.accumulate(kept(file, search, searcher, seed))[CHECKED - 1])
    return np.array(found)


def expected_ranks(found):
    """[searchers, checked]: each searcher's rank, averaged over every way to take one search from each."""
    ways = np.stack(np.meshgrid(*(range(len(own)) for own in found))).reshape(len(found), -1)
    return rankdata([-own[seeds].round(12) for own, seeds in zip(found, ways, strict=True)], axis=0).mean(1)


def main():
    listed = list(problems("--validation" in sys.argv))
    found = {own: [bests(n, name, search, own) for n, (_, name, search) in enumerate(listed)] for own in SEEDS}
    ranks = np.array([expected_ranks(each) for each in zip(*found.values(), strict=True)])
    groups, rows = np.array([group for group, _, _ in listed]), []
    for column, trials in enumerate(CHECKED):
        own = ranks[:, :, column]
        lead = bootstrap_mean(own[:, 1 + own.mean(0)[1:].argmin()] - own[:, 0])
        rows.append([trials, *(f"{rank:.2f}" for rank in own.mean(0)), f"{lead:+.2f}"])
    print_markdown(["Trials", *(f"`{name}`" for name in SEEDS), "Our lead over the best of them"], rows)
    print_markdown(
        ["Ranks at 10, 30, 100", *(f"`{name}`" for name in SEEDS)],
        [
            [group, *(", ".join(f"{rank:.1f}" for rank in own) for own in ranks[groups == group].mean(0))]
            for group in dict.fromkeys(groups)
        ],
    )
    against_tpe([name for _, name, _ in listed], found["wherenext"], found["tpe"])


def against_tpe(names, ours, theirs):
    """Each problem at each number of trials, with no correction for there being many.

    One disaster can hide a steady loss from Welch's t-test, and Mann and Whitney's can't see how large a loss is.
    So ours is worse if either says so, and better only if both do.
    """
    cases = {"better": [], "worse": []}
    for name, own, other in zip(names, ours, theirs, strict=True):
        for trials, a, b in zip(CHECKED, own.T.round(12), other.T.round(12), strict=True):
            if np.ptp(np.r_[a, b]):
                welch = ttest_ind(a, b, equal_var=False)
                lead = Interval(a.mean() - b.mean(), *welch.confidence_interval())
                for word, side, combine in (("better", "greater", max), ("worse", "less", min)):
                    tests = ttest_ind(a, b, equal_var=False, alternative=side), mannwhitneyu(a, b, alternative=side)
                    if combine(test.pvalue for test in tests) < 0.025:
                        cases[word].append(f"{name} at {trials}: {lead:+.4f}")
    for word, clear in cases.items():
        print(f"Significantly {word} than TPE in {len(clear)} of {len(names) * len(CHECKED)}: {'; '.join(clear)}")


if __name__ == "__main__":
    main()

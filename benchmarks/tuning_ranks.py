"""Mean ranks against Optuna's samplers, with no history: `python benchmarks/tuning_ranks.py [--validation]`.

The baselines' searches are kept in `build/`. `--baselines` makes only those.
"""

import json
import sys
from functools import partial

import numpy as np
from common import TUNING, print_markdown
from optuna.samplers import RandomSampler
from scipy.stats import mannwhitneyu, rankdata
from tuning_suite import CACHE, TEST, VALIDATION, Objective

from wherenext.study.intervals import bootstrap_mean
from wherenext.tuning import Sampler
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.comparison.baselines import SAMPLERS, optuna_search, random_search
from wherenext.tuning.history import read_table_history
from wherenext.tuning.pool import pools_of

CHECKED = np.array([10, 30, 100])
SEEDS = {"wherenext": 4, "random": 5, "tpe": 5, "gpsampler": 1, "gpsampler-3": 1}
TASKS = 3
"""Of each table."""


def on_table(pool, searcher, seed):
    if searcher == "wherenext":
        rows = pool.rows_chosen(Proposer(pool.space, {}, find_policy("auto"), seed), CHECKED[-1])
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
    for table in ("svm", "xgboost", "nmt", "deepar"):
        for pool in pools_of(read_table_history(TUNING / f"{table}.csv", "maximize"))[not validation :: 2][:TASKS]:
            yield f"`{table}.csv`", f"{table} {pool.name}", partial(on_table, pool)
    for objective in (Objective(*pair) for pair in (VALIDATION if validation else TEST)):
        yield "scikit-learn", objective.name, partial(on_model, objective)


def bests(number, name, search, searcher):
    """[seeds, checked]. Each problem has seeds of its own, so that one lucky start isn't counted many times."""
    found = []
    for seed in range(100 * number, 100 * number + SEEDS[searcher]):
        kept = CACHE / f"{name} by {searcher} {seed}.json"
        if searcher == "wherenext" or not kept.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(search(searcher, seed)))
        found.append(np.maximum.accumulate(json.loads(kept.read_text()))[CHECKED - 1])
    return np.array(found)


def expected_ranks(found):
    """[searchers, checked]: each searcher's rank, averaged over every way to take one search from each."""
    ways = np.stack(np.meshgrid(*(range(len(own)) for own in found))).reshape(len(found), -1)
    return rankdata([-own[seeds].round(12) for own, seeds in zip(found, ways, strict=True)], axis=0).mean(1)


def main():
    listed = list(problems("--validation" in sys.argv))
    searchers = list(SEEDS)["--baselines" in sys.argv :]
    found = {own: [bests(n, name, search, own) for n, (_, name, search) in enumerate(listed)] for own in searchers}
    if "--baselines" in sys.argv:
        return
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
    for side, word in (("less", "worse"), ("greater", "better")):
        cases = [
            f"{name} at {trials}"
            for (_, name, _), ours, theirs in zip(listed, found["wherenext"], found["tpe"], strict=True)
            for trials, a, b in zip(CHECKED, ours.T, theirs.T, strict=True)
            if mannwhitneyu(a.round(12), b.round(12), alternative=side).pvalue < 0.025
        ]
        print(f"Significantly {word} than TPE in {len(cases)} of {len(listed) * len(CHECKED)}: {'; '.join(cases)}")


if __name__ == "__main__":
    main()

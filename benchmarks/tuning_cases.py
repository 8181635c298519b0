"""Branches, constraints, several objectives and poor histories: `python benchmarks/tuning_cases.py [CASE ...]`.

`--validation` uses the other seeds, on which choices are made.
"""

import sys
from functools import partial

import numpy as np
import optuna
import pandas as pd
from common import print_markdown
from optuna._hypervolume import compute_hypervolume
from optuna.samplers import RandomSampler, TPESampler
from tuning_suite import Objective, classifiers

from wherenext.study.intervals import bootstrap_mean
from wherenext.tuning import Sampler

SEEDS = range(1000, 1008) if "--validation" in sys.argv else range(20)


def run(objective, sampler, trials, directions=("maximize",)):
    study = optuna.create_study(directions=list(directions), sampler=sampler)
    study.optimize(objective, n_trials=trials)
    return study


def units(trial, count):
    return np.array([trial.suggest_float(f"x{index}", 0, 1) for index in range(count)])


def branches():
    """An SVC is the best of four models for the digits, but only in a narrow range of gamma."""
    objective, rows = Objective(classifiers, "all digits"), []
    for name, kind in (("Ours", Sampler), ("TPE", TPESampler), ("Random", RandomSampler)):
        studies = [objective.search(kind(seed=seed), 50) for seed in SEEDS]
        stuck = sum(study.best_params["model"] != "svc" for study in studies)
        rows.append([name, f"{stuck} of {len(SEEDS)}", f"{np.mean([study.best_value for study in studies]):.2%}"])
    print_markdown(["Four models, 50 trials", "Missed the SVC", "Accuracy"], rows)


def constraints():
    def objective(trial):
        x, y = units(trial, 2)
        trial.set_constraint("sum", x + y - 0.6)
        return x + 2 * y

    rows = []
    for name, kind in (("Ours", Sampler), ("TPE", TPESampler)):
        studies = [run(objective, kind(seed=seed), 30) for seed in SEEDS]
        found = [[trial.value for trial in study.trials if trial.constraints["sum"] <= 0] for study in studies]
        gaps = [1 - max(values, default=0) / 1.2 for values in found]
        rows.append([name, f"{np.median(list(map(len, found))):.0f}", f"{np.median(gaps):.2%}", f"{max(gaps):.2%}"])
    print_markdown(["x + 2y where x + y <= 0.6, 30 trials", "Feasible", "Median gap to the optimum", "Largest"], rows)


def zdt1(trial):
    x = units(trial, 4)
    g = 1 + 9 * x[1:].mean()
    return x[0], g * (1 - np.sqrt(x[0] / g))


def binh_korn(trial):
    x, y = units(trial, 2) * [5, 3]
    trial.set_constraint("near", (x - 5) ** 2 + y**2 - 25)
    trial.set_constraint("far", 7.7 - (x - 8) ** 2 - (y + 3) ** 2)
    return 4 * x**2 + 4 * y**2, (x - 5) ** 2 + (y - 5) ** 2


def dtlz2(trial):
    x = units(trial, 5)
    (a, b), radius = x[:2] * np.pi / 2, 1 + np.square(x[2:] - 0.25).sum()  # moved from the middle, which we favour
    return radius * np.cos(a) * np.cos(b), radius * np.cos(a) * np.sin(b), radius * np.sin(a)


def objectives():
    def volumes(kind, objective, reference, seed):
        trials = run(objective, kind(seed=seed), 100, ["minimize"] * len(reference)).trials
        values = np.array([t.values if max(t.constraints.values(), default=0) <= 0 else reference for t in trials])
        shares = np.minimum(values / reference, 1)
        return [compute_hypervolume(shares[:count], np.ones(len(reference))) for count in (20, 40, 100)]

    rows = []
    for name, *problem in (
        ("ZDT1, 2", zdt1, [1.1, 5]),
        ("Binh and Korn, 2, constrained", binh_korn, [140, 50]),
        ("DTLZ2, 3", dtlz2, [1.5] * 3),
    ):
        seeds = SEEDS[: len(SEEDS) // 4]
        ours, theirs = (np.array([volumes(kind, *problem, seed) for seed in seeds]) for kind in (Sampler, TPESampler))
        cells = zip(ours.T, theirs.T, strict=True)
        rows.append([name, *(f"{a.mean():.3f} / {b.mean():.3f}, {(a > b).sum()} of {len(a)}" for a, b in cells)])
    print_markdown(["Hypervolume, ours / TPE's, and seeds won", "20 trials", "40", "100"], rows)


def histories():
    """A bowl whose bottom is off centre, with histories of bowls whose bottoms are elsewhere."""

    def past(rng, bottoms, rows):
        x, task = rng.random((len(bottoms) * rows, len(bottoms[0]))), np.arange(len(bottoms)).repeat(rows)
        columns = {f"x{index}": own for index, own in enumerate(x.T)}
        return pd.DataFrame({"task": task, **columns, "score": -np.square(x - np.array(bottoms)[task]).sum(1)})

    def bowl(bottom, trial):
        return -np.square(units(trial, len(bottom)) - bottom).sum()

    found = {}
    for seed, count in ((seed, count) for seed in SEEDS for count in (2, 4)):
        rng = np.random.default_rng(seed)
        bottom = 0.5 + rng.choice([-1, 1], count) * rng.uniform(0.2, 0.4, count)
        for name, history in {
            "None": None,
            "Six tasks whose best is on the far side": past(rng, rng.normal(1 - bottom, 0.03, (6, count)), 40),
            "Six unrelated tasks": past(rng, rng.random((6, count)), 40),
            "Eight trials of the same task": past(rng, [bottom], 8),
        }.items():
            trials = run(partial(bowl, bottom), Sampler(history, seed), 20).trials
            found.setdefault(name, []).append(np.minimum.accumulate([-trial.value for trial in trials])[[4, 9, 19]])
    rows = []
    for name, own in found.items():
        ratios = (bootstrap_mean(logs) for logs in np.log(np.divide(own, found["None"])).T)
        cells = zip(np.median(own, axis=0), ratios, strict=True)
        rows.append([name, *(f"{gap:.2g}; x{ratio._make(np.exp(ratio)):.1f}" for gap, ratio in cells)])
    print_markdown(["History: median regret; its ratio to none's", "5 trials", "10", "20"], rows)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (branches, constraints, objectives, histories)}
    for chosen in [name for name in sys.argv[1:] if name != "--validation"] or cases:
        cases[chosen]()

"""Branches, constraints, failures, objectives and poor histories: `python benchmarks/tuning_cases.py [CASE ...]`.

`--validation` uses the other seeds, on which choices are made.
"""

import sys
from functools import partial

import numpy as np
import optuna
import pandas as pd
from common import print_markdown
from optuna._hypervolume import compute_hypervolume
from optuna.samplers import GPSampler, RandomSampler, TPESampler
from scipy.spatial.distance import pdist
from tuning_suite import Objective, classifiers

from wherenext.study.intervals import bootstrap_mean
from wherenext.tuning import Sampler

SEEDS = range(1000, 1008) if "--validation" in sys.argv else range(20)
BOWLS = 100
"""The ratio of two small regrets varies so widely that a few dozen can't tell once from twice."""


def run(objective, sampler, trials, directions=("maximize",)):
    study = optuna.create_study(directions=list(directions), sampler=sampler)
    study.optimize(objective, n_trials=trials)
    return study


def units(trial, count):
    return np.array([trial.suggest_float(f"x{index}", 0, 1) for index in range(count)])


def branches():
    """An SVC is the best of four models for the digits, but only in a narrow range of gamma.

    The rules for branches were chosen with this space, on a third of the digits and other seeds.
    """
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


def failures():
    """A larger model is better until memory runs out. The best score is 1.4."""

    def objective(trial):
        width, depth, rate, decay = units(trial, 4)
        return np.nan if width + depth > 1.2 else width + 1.2 * depth - (rate - 0.3) ** 2 - (decay - 0.7) ** 2

    rows = []
    for name, kind in (("Ours", Sampler), ("TPE", TPESampler)):
        studies = [run(objective, kind(seed=seed), 30) for seed in SEEDS]
        failed = [[list(own.params.values()) for own in study.trials if own.value is None] for study in studies]
        retries = sum((pdist(own) < 0.05).sum() for own in failed if own)
        gaps = [1 - study.best_value / 1.4 for study in studies]
        rows.append(
            [name, f"{np.mean(list(map(len, failed))):.1f}", retries, f"{np.median(gaps):.1%}", f"{max(gaps):.1%}"]
        )
    print_markdown(["30 trials", "Failures", "Pairs of them within 0.05", "Median gap to the optimum", "Largest"], rows)


def zdt1(trial):
    x = units(trial, 4)
    g = 1 + 9 * x[1:].mean()
    return x[0], g * (1 - np.sqrt(x[0] / g))


def binh_korn(trial):
    x, y = units(trial, 2) * [5, 3]
    trial.set_constraint("near", (x - 5) ** 2 + y**2 - 25)
    trial.set_constraint("far", 7.7 - (x - 8) ** 2 - (y + 3) ** 2)
    return 4 * x**2 + 4 * y**2, (x - 5) ** 2 + (y - 5) ** 2


def dtlz2(trial, best=0.5):
    x = units(trial, 5)
    (a, b), radius = x[:2] * np.pi / 2, 1 + np.square(x[2:] - best).sum()
    return radius * np.cos(a) * np.cos(b), radius * np.cos(a) * np.sin(b), radius * np.sin(a)


def objectives():
    def volumes(kind, seeds, counts, objective, reference):
        """[seeds, counts], as a share of the box within the reference point."""
        found = []
        for seed in SEEDS[:seeds]:
            trials = run(objective, kind(seed=seed), counts[-1], ["minimize"] * len(reference)).trials
            values = [own.values if max(own.constraints.values(), default=0) <= 0 else reference for own in trials]
            shares = np.minimum(np.divide(values, reference), 1)
            found.append([compute_hypervolume(shares[:count], np.ones(len(reference))) for count in counts])
        return np.array(found)

    rows = []
    for name, *problem in (
        ("ZDT1", zdt1, [1.1, 5]),
        ("Binh and Korn, constrained", binh_korn, [140, 50]),
        ("DTLZ2", dtlz2, [1.5] * 3),
        ("DTLZ2, off centre", partial(dtlz2, best=0.25), [1.5] * 3),  # our candidates are denser near the middle
    ):
        ours, theirs = (volumes(kind, 5, (20, 40, 100), *problem) for kind in (Sampler, TPESampler))
        pairs = zip(ours.T, theirs.T, strict=True)
        cells = [f"{a.mean():.3f} / {b.mean():.3f}, {(a > b).sum()} of {len(a)}" for a, b in pairs]
        rows.append([name, *cells, ", ".join(f"{own:.3f}" for own in volumes(GPSampler, 1, (20, 40), *problem)[0])])
    header = "Hypervolume, ours / TPE's, and seeds won", "20 trials", "40", "100", "GPSampler's at 20, 40"
    print_markdown(header, rows)


def histories():
    """A bowl whose bottom is off centre, with histories of bowls whose bottoms are elsewhere."""

    def past(rng, bottoms, rows):
        x, task = rng.random((len(bottoms) * rows, len(bottoms[0]))), np.arange(len(bottoms)).repeat(rows)
        columns = {f"x{index}": own for index, own in enumerate(x.T)}
        return pd.DataFrame({"task": task, **columns, "score": -np.square(x - np.array(bottoms)[task]).sum(1)})

    def bowl(bottom, trial):
        return -np.square(units(trial, len(bottom)) - bottom).sum()

    found = {}
    for seed, count in ((seed, count) for seed in range(SEEDS.start, SEEDS.start + BOWLS // 2) for count in (2, 4)):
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
    cases = {case.__name__: case for case in (branches, constraints, failures, objectives, histories)}
    for chosen in [name for name in sys.argv[1:] if name != "--validation"] or cases:
        cases[chosen]()

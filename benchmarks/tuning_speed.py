"""The CPU time of a suggestion, beside that of Optuna's GPSampler: `python benchmarks/tuning_speed.py`."""

import time

import numpy as np
import optuna
from common import TUNING, print_markdown
from optuna.samplers import GPSampler, RandomSampler
from tuning_cases import binh_korn, dtlz2, units

from wherenext.tuning import Sampler

EARLIER, TIMED = 200, 10


def bowl(trial):
    return np.square(units(trial, 6) - 0.3).sum()


def svm(trial):
    kernel = trial.suggest_categorical("kernel", ["rbf", "poly", "linear"])
    c = trial.suggest_float("C", 2**-5, 64, log=True)
    gamma = trial.suggest_float("gamma", 1e-4, 1e3, log=True) if kernel == "rbf" else 1
    degree = trial.suggest_int("degree", 2, 10) if kernel == "poly" else 3
    return np.log(c / 4) ** 2 + np.log(gamma / 0.3) ** 2 + abs(degree - 2)


def milliseconds(sampler, objective, objectives):
    """Of each whole trial that follows the earlier, random ones."""
    study, spent = optuna.create_study(directions=["minimize"] * objectives, sampler=RandomSampler(0)), []
    study.optimize(objective, n_trials=EARLIER)
    study.sampler = sampler
    for _ in range(1 + TIMED):
        began = time.process_time()
        study.optimize(objective, n_trials=1)
        spent.append(1000 * (time.process_time() - began))
    return spent


rows = []
for name, history, *problem in (
    ("Six numbers", None, bowl, 1),
    ("Conditional, with `svm.csv` as history", TUNING / "svm.csv", svm, 1),
    ("Two objectives, two constraints", None, binh_korn, 2),
    ("Three objectives", None, dtlz2, 3),
):
    first, *ours = milliseconds(Sampler(history, seed=0), *problem)
    theirs = milliseconds(GPSampler(seed=0, warn_independent_sampling=False), *problem)[1:]
    rows.append([name, *(f"{own:.0f}" for own in (first, np.median(ours), max(ours), np.median(theirs)))])
print_markdown(
    [f"Milliseconds, after {EARLIER} trials", "First", "Then: median", "Slowest", "GPSampler's median"], rows
)

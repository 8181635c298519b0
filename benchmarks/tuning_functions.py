"""Longer searches of continuous test functions, and speed: `python benchmarks/tuning_functions.py [SEEDS]`."""

import sys
import time

import numpy as np
import optuna
from common import TUNING, print_markdown

from wherenext.tuning import Sampler

HARTMANN_A = [
    [10, 3, 17, 3.5, 1.7, 8],
    [0.05, 10, 17, 0.1, 8, 14],
    [3, 3.5, 1.7, 10, 17, 8],
    [17, 8, 0.05, 10, 0.1, 14],
]
HARTMANN_P = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(x):
    valley = x[1] - 5.1 / 4 / np.pi**2 * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(x[0]) + 10 - 0.397887


def hartmann(x):
    return 3.32237 - np.exp(-(HARTMANN_A * (x - HARTMANN_P) ** 2).sum(1)) @ [1, 1.2, 3, 3.2]


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def rastrigin(x):
    return (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum()


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean())) - np.exp(np.cos(2 * np.pi * x).mean())


# Each has a least value of 0. Where that is usually at the middle, which our prior favours, the box is moved.
FUNCTIONS = {
    "Branin, 2": (branin, [(-5, 10), (0, 15)]),
    "Rosenbrock, 4": (rosenbrock, [(-5, 10)] * 4),
    "Rastrigin, 5": (rastrigin, [(-2.5, 7.7)] * 5),
    "Hartmann, 6": (hartmann, [(0, 1)] * 6),
    "Ackley, 10": (ackley, [(-15, 50)] * 10),
}


def search(sampler, function, box):
    """The least value after 50 and 200 trials, and each suggestion's seconds."""
    study, seconds = optuna.create_study(sampler=sampler), []
    for _ in range(200):
        began, trial = time.perf_counter(), study.ask()
        x = np.array([trial.suggest_float(f"x{index}", *ends) for index, ends in enumerate(box)])
        seconds.append(time.perf_counter() - began)
        study.tell(trial, function(x))
    return np.minimum.accumulate([trial.value for trial in study.trials])[[49, 199]], seconds


def with_history():
    """The seconds from nothing to the first suggestion, and those of each later one."""
    began, seconds = time.perf_counter(), []
    study = optuna.create_study(direction="maximize", sampler=Sampler(TUNING / "svm.csv", seed=0))
    for _ in range(30):
        trial = study.ask()
        kernel, c = (
            trial.suggest_categorical("kernel", ["rbf", "poly", "linear"]),
            trial.suggest_float("C", 2**-5, 64, log=True),
        )
        gamma = trial.suggest_float("gamma", 1e-4, 1e3, log=True) if kernel == "rbf" else 1
        degree = trial.suggest_int("degree", 2, 10) if kernel == "poly" else 3
        seconds.append(time.perf_counter() - began)
        study.tell(trial, -(np.log(c / 4) ** 2) - np.log(gamma / 0.3) ** 2 - abs(degree - 2))
        began = time.perf_counter()
    return seconds[0], seconds[1:]


optuna.logging.set_verbosity(optuna.logging.WARNING)
seeds, rows, times = range(int(sys.argv[1]) if sys.argv[1:] else 5), [], []
for name, (function, box) in FUNCTIONS.items():
    ours, theirs = (
        [search(kind(seed=seed), function, box) for seed in seeds] for kind in (Sampler, optuna.samplers.TPESampler)
    )
    times += [second for _, seconds in ours for second in seconds]
    medians = np.array([np.median([found for found, _ in side], axis=0) for side in (ours, theirs)])
    rows.append([name, *(f"{value:.3g}" for value in medians.T.ravel())])
print_markdown(["Function, dimensions", "Ours at 50", "TPE at 50", "Ours at 200", "TPE at 200"], rows)

first, later = with_history()
print_markdown(
    ["What", "Measured"],
    [
        [
            "A suggestion in those searches",
            f"median {1000 * np.median(times):.0f} ms, 99th percentile {1000 * np.quantile(times, 0.99):.0f} ms",
        ],
        ["The first suggestion, with `svm.csv` (14,400 rows) as history", f"{first:.1f} s"],
        ["The next 29", f"median {1000 * np.median(later):.0f} ms, slowest {1000 * max(later):.0f} ms"],
    ],
)

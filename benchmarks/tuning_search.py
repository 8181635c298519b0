"""Searches for real networks: `python benchmarks/tuning_search.py [mnist] [cifar]`."""

import sys
from tempfile import TemporaryDirectory

import numpy as np
from common import TUNING, interval, print_markdown, wherenext

SEEDS, TRIALS, EPOCHS = 4, 10, 4


def search(data, *flags):
    with TemporaryDirectory() as scratch:
        return wherenext("tuning", "search", TUNING / f"{data}.npz", *flags, "--out", scratch)


if "mnist" in sys.argv or not sys.argv[1:]:
    found = search("mnist", "--minutes=4.8", "--set=threads=1")
    row = [found["steps"], f"{found['seconds']:.0f}", f"{found['score']:.1%}", interval(found, "test_accuracy", ".1%")]
    print_markdown(["Trials", "Seconds", "Validation", "Test"], [row])

if "cifar" in sys.argv or not sys.argv[1:]:
    rows = []
    for sampler in ("wherenext", "random", "tpe"):
        flags = f"--sampler={sampler}", f"--trials={TRIALS}", f"--epochs={EPOCHS}", "--set=threads=1"
        runs = [search("cifar10", *flags, f"--seed={seed}") for seed in range(SEEDS)]
        columns = ([100 * run[key] for run in runs] for key in ("score", "test_accuracy"))
        rows.append([f"`{sampler}`", *(f"{np.mean(own):.1f}% (SD {np.std(own, ddof=1):.1f})" for own in columns)])
    print_markdown(["Sampler", "Best validation accuracy", "Its test accuracy"], rows)

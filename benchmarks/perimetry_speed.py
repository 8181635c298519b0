"""Exams a second, the time of one ask and tell, the demo's time and peak memory, all on one core."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy and torch read it

import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import PERIMETRY, print_markdown, wherenext
from plain_zest import plain_zest

from wherenext.perimetry import Exam
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.registry import find_strategy

CLINIC = OBSERVERS["clinic"]
TEST = PERIMETRY / "uwhvf-test.csv"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rates(cohort: Cohort, rng: np.random.Generator) -> np.ndarray:
    """Exams a second of `standard`, `zest` and the plain ZEST, in each of five rounds."""
    standard, zest = find_strategy("standard"), find_strategy("zest")
    works = (
        lambda: simulate(standard, cohort, CLINIC),
        lambda: simulate(zest, cohort, CLINIC),
        lambda: plain_zest(cohort, CLINIC, rng),
    )
    return len(cohort) / np.array([[seconds(work) for work in works] for _ in range(5)])


def latency(cohort: Cohort, rng: np.random.Generator) -> float:
    """The 99th percentile of one ask and tell, in ms."""
    times = []
    for truth in cohort.grid.to_points(cohort.fields[:60]):
        exam = Exam("standard", seed=0)
        while True:
            started = time.perf_counter()
            if (stimulus := exam.ask()) is None:
                break
            exam.tell(rng.random() < CLINIC.p_seen(truth[stimulus.point], stimulus.db), response_ms=rng.normal(480, 60))
            times.append(time.perf_counter() - started)
    return 1000 * float(np.quantile(times, 0.99))


def peak_megabytes(folder: Path) -> float:
    header, *rows = TEST.read_text().splitlines()
    (folder / "large.csv").write_text("\n".join([header, *(rows[row % len(rows)] for row in range(50_000))]))
    wherenext("perimetry", "compare", folder / "large.csv", "--strategy", "fast", "--strategy", "zest", "--out", folder)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def main() -> None:
    cohort, rng = read_cohort(TEST), np.random.default_rng(0)
    measured = rates(cohort, rng)
    standard, zest, plain = np.median(measured, axis=0)
    with tempfile.TemporaryDirectory() as folder:
        demo = seconds(lambda: wherenext("perimetry", "compare", "--out", folder))
        rows = [
            ("`standard`, exams a second", f"{standard:.0f}"),
            ("`zest`, exams a second", f"{zest:.0f}"),
            ("plain ZEST, exams a second", f"{plain:.0f}"),
            ("`zest` / plain ZEST", f"{np.median(measured[:, 1] / measured[:, 2]):.1f}"),
            ("`ask` and `tell`, 99th percentile", f"{latency(cohort, rng):.1f} ms"),
            ("`compare` with no arguments", f"{demo:.0f} s"),
            ("peak memory for 50,000 eyes", f"{peak_megabytes(Path(folder)):.0f} MB"),
        ]
    print_markdown(["", "measured"], rows)


if __name__ == "__main__":
    main()

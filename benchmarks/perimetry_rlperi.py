"""RLPeri's own comparison: the ideal observer, at each stop, over several seeds. Also draws what it learned."""

import argparse
from pathlib import Path

import numpy as np
from common import PERIMETRY, ROOT, print_markdown, train, wherenext

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.population import bundled_population
from wherenext.perimetry.core.psychometric import LIKELIHOODS
from wherenext.perimetry.core.strategy import BatchStrategy
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.comparison.pictures import field_map
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import Scenario, Simulation, batches, simulate
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.perimetry.strategies.rlperi.progress import STOPS
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri, at_random
from wherenext.runs.folder import Run
from wherenext.runs.listing import Summary
from wherenext.study.charts import chart, png
from wherenext.study.intervals import Interval

IDEAL = OBSERVERS["ideal"]


def starting_at(cohort: Cohort, stop: int, starts: np.ndarray) -> RLPeri:
    """Random order, with first stimuli from a table, [fields, locations]. The cohort must fit in one batch."""

    def choose(progress: object, exams: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        location, _ = at_random(progress, exams, chance)
        return location, np.broadcast_to(starts, cohort.fields.shape)[exams, location].astype(int)

    return RLPeri(stop, bundled_population(cohort.grid), choose)


def measure(strategies: list[BatchStrategy], cohort: Cohort) -> str:
    """Presentations and MSE: each the mean over seeds, with its range."""
    runs = [
        simulate(strategy, cohort, IDEAL, assume=LIKELIHOODS["ideal"], seed=seed)
        for seed, strategy in enumerate(strategies)
    ]
    counts, mse = (
        [run.presentations.mean() for run in runs],
        [np.mean((run.threshold - cohort.fields) ** 2) for run in runs],
    )
    return " at ".join(
        format(Interval(np.mean(x), min(x), max(x)), spec) for x, spec in ((counts, ".0f"), (mse, ".2f"))
    )


def draw(strategy: BatchStrategy, cohort: Cohort) -> bytes:
    shape = cohort.fields.shape
    batch = Simulation(strategy, cohort.grid, next(batches(cohort)), Scenario(IDEAL, LIKELIHOODS["ideal"]))
    counts, order, start = np.zeros((3, *shape))
    for _, exams, location, db, *_ in batch.rounds():
        new = counts[exams, location] == 0
        counts[exams, location] += 1
        order[exams[new], location[new]] = np.count_nonzero(counts[exams[new]], axis=1)
        start[exams[new], location[new]] = db[new]

    figure, (first, middle, last) = chart(11, 3.6, columns=3)
    field_map(first, "mean place in the order", cohort.grid, order.mean(axis=0), "YlGnBu", (1, shape[1]))
    field_map(last, "mean presentations", cohort.grid, counts.mean(axis=0), "YlGnBu", (2, 7), ".1f")
    edges = np.arange(42) - 0.5
    middle.hist2d(batch.estimate().threshold.ravel(), start.ravel(), edges, cmap="YlGnBu", norm="log")
    middle.plot([0, 40], [0, 40], color="grey", linewidth=0.8)
    middle.set(xlabel="final value (dB)", ylabel="first stimulus (dB)", aspect="equal")
    middle.set_title("locations (darker is more, log scale)", fontsize=10)
    return png(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs; those already there are used as they are")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds, cohort = range(arguments.seeds), read_cohort(PERIMETRY / "uwhvf-test.csv")

    def trained(stop: int, seed: int) -> BatchStrategy:
        run = arguments.folder / f"rlperi-{stop}-seed{seed}"
        if not run.exists():
            train(run, "--method", "rlperi", "--set", f"stop={stop}", "--seed", seed)
        if not Summary.of(Run.open(run)).finished:
            wherenext("runs", "resume", run)
        return find_strategy(run)

    modes = bundled_population(cohort.grid).prior.argmax(axis=1)
    rows = {
        "`rlperi`, shipped": lambda stop, _: find_strategy(f"rlperi:{stop}"),
        "`rlperi`, trained with each seed": trained,
        "`rlperi-random`": lambda stop, _: find_strategy(f"rlperi-random:{stop}"),
        "start at the prior's mode": lambda stop, _: starting_at(cohort, stop, modes),
        "start at the true threshold": lambda stop, _: starting_at(cohort, stop, cohort.fields),
    }
    cells = {
        name: [measure([make(stop, seed) for seed in seeds], cohort) for stop in STOPS] for name, make in rows.items()
    }
    header = ["presentations at MSE", *(f"stop at {stop} dB" for stop in STOPS)]
    print_markdown(header, [[name, *row] for name, row in cells.items()])
    write_atomically(ROOT / "docs/pictures/rlperi.png", draw(find_strategy("rlperi"), cohort))


if __name__ == "__main__":
    main()

"""Beyond the usual patient: other observers, follow-up exams, how foreseeable the order is, and the 10-2 grid."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import PERIMETRY, print_markdown, wherenext

from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.psychometric import LIKELIHOODS
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.comparison import scores, tables
from wherenext.perimetry.simulation.comparison.comparison import Conditions
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import Simulation, batches, simulate
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.study.intervals import bootstrap_share
from wherenext.study.splits import split_by_group

CLINIC = OBSERVERS["clinic"]
REPEATS = 20


def observers(cohort: Cohort) -> None:
    rows = []
    for observer in OBSERVERS:
        assume = Conditions(cohort, observer=OBSERVERS[observer]).assume
        for name in ("standard", "zest"):
            figures = scores.overall(simulate(find_strategy(name), cohort, OBSERVERS[observer], assume=assume), cohort)
            specs = {"presentations": ".0f", "mse": ".2f", "coverage": ".0%", "flagged": ".0%"}
            rows.append([observer, name, *(format(figures[key], spec) for key, spec in specs.items())])
    print_markdown(["observer", "strategy", "presentations", "MSE (dB²)", "90% intervals cover", "flagged"], rows)


def new_loss(eyes: Cohort, rng: np.random.Generator) -> np.ndarray:
    """In each eye, a random location and its two nearest neighbours, of the trios with 10 dB to lose."""
    trios = np.argsort(eyes.grid.distance + 0.01 * rng.random((len(eyes), *eyes.grid.distance.shape)))[..., :3]
    room = np.take_along_axis(eyes.fields[:, None], trios, axis=2).min(axis=2) >= 10
    return trios[np.arange(len(eyes)), (rng.random(room.shape) * room).argmax(axis=1)]


def follow_up() -> None:
    tests = read_cohort(PERIMETRY / "halifax-retest.csv")
    series = np.array([np.flatnonzero(tests.patient == patient) for patient in np.unique(tests.patient)] * REPEATS)
    eyes = replace(tests[series[:, 0]], fields=tests.fields[series[:, 1:]].mean(axis=1))
    rows, trio = np.arange(len(eyes))[:, None], new_loss(eyes, np.random.default_rng(0))
    worse = eyes.fields.copy()
    worse[rows, trio] -= 10

    table = []
    for name in ("standard", "zest"):
        for label, previous in (("none", None), ("test 1", tests.fields[series[:, 0]])):
            strategy = find_strategy(name)
            stable = simulate(strategy, eyes, CLINIC, previous=previous)
            changed = simulate(strategy, replace(eyes, fields=worse), CLINIC, previous=previous)
            figures, falls = (
                scores.overall(stable, eyes),
                [(eyes.fields - e.threshold)[rows, trio] for e in (changed, stable)],
            )
            found = [bootstrap_share(fall.mean(axis=1) > 5, np.ones(len(eyes)), eyes.patient) for fall in falls]
            table.append(
                [name, label, f"{figures['presentations']:.0f}", f"{figures['mse']:.2f}", *map("{:.0%}".format, found)]
            )
    print_markdown(["strategy", "previous", "presentations", "MSE (dB²)", "new loss found", "false alarms"], table)


def foreseeability(cohort: Cohort) -> None:
    batch = Simulation(find_strategy("standard"), cohort.grid, next(batches(cohort)), CLINIC, LIKELIHOODS["clinic"], 0)
    order = np.full((len(cohort), 1000), -1)
    for number, exams, location, *_ in batch.rounds():
        order[exams, number - 1] = location
    shown = order[:, 2:] >= 0
    earlier, last, following = order[:, :-2][shown], order[:, 1:-1][shown], order[:, 2:][shown]
    moves = np.zeros((cohort.grid.size,) * 2)
    np.add.at(moves, (last, following), 1)
    guesses = {
        "the same location again": np.mean(following == last),
        "the most frequent successor of the last": moves.max(axis=1).sum() / moves.sum(),
        "back to the one before the last": np.mean(following == earlier),
        "at random": 1 / (cohort.grid.size - 1),
    }
    print_markdown(
        ["guess at the next location", "right"], [[guess, f"{share:.1%}"] for guess, share in guesses.items()]
    )


def other_grid(folder: Path) -> None:
    path = PERIMETRY / "sunyiu-healthy-10-2.csv"
    cohort, (header, *lines) = read_cohort(path), path.read_text().splitlines()
    training, test = split_by_group(cohort.patient, (0.7, 0.3), seed=0)
    (folder / "train.csv").write_text("\n".join([header, *(lines[row] for row in training)]))
    flags = "--steps", 2000, "--set", "decay_steps=2000"
    run = wherenext("perimetry", "train", folder / "train.csv", *flags, "--out", folder / "run")["run"]
    conditions = Conditions(cohort[test.repeat(REPEATS)])
    results = conditions.run({"ours, trained on the 10-2": find_strategy(run), "zest": find_strategy("zest")})
    print(f"{len(training)} eyes to train on, and {len(test)} to test\n")
    print_markdown(*tables.figures(results, "presentations", "mse", "small_defects", "coverage"))


def main() -> None:
    cohort = read_cohort(PERIMETRY / "uwhvf-test.csv")
    observers(cohort)
    follow_up()
    foreseeability(cohort)
    with tempfile.TemporaryDirectory() as folder:
        other_grid(Path(folder))


if __name__ == "__main__":
    main()

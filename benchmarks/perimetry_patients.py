"""Beyond the usual patient: other curves, clocks and spells, time budgets and other grids.

python benchmarks/perimetry_patients.py [--validation] [curves] [clocks] [budgets] [grids] [order]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from common import PERIMETRY, judges, print_markdown

from wherenext.perimetry import Exam, Grid, Observer, Replay
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.options import PACE
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.simulation.cohort import read_cohort, read_unclipped
from wherenext.perimetry.simulation.comparison import scores
from wherenext.perimetry.simulation.observers import OBSERVERS, Eyes, Responder, Responding
from wherenext.perimetry.simulation.simulate import Scenario, Simulation, batches, simulate
from wherenext.perimetry.strategies.registry import find_strategy

CLINIC = OBSERVERS["clinic"]
COLUMNS = {
    "presentations": ("presentations", ".0f"),
    "mse": ("MSE (dB²)", ".2f"),
    "bias": ("bias (dB)", "+.2f"),
    "coverage": ("90% intervals cover", ".1%"),
    "reliable": ("confirmed reliable", ".0%"),
    "flagged": ("flagged", ".0%"),
}


@dataclass(frozen=True)
class Altered:
    """An observer with another clock, or with a spell of 20 flashes that starts at random within the first 120."""

    observer: Responding
    clock: Callable[[np.ndarray, np.random.Generator], np.ndarray] = lambda ms, _: ms
    spell: int = 0

    def responder(self, grid: Grid, eyes: Eyes, seed: int) -> Responder:
        respond, rng = self.observer.responder(grid, eyes, seed), np.random.default_rng(seed)
        start = rng.integers(120 - self.spell, size=len(eyes.rows))

        def altered(exams: np.ndarray, location: np.ndarray, db: np.ndarray, flashes: int) -> tuple[np.ndarray, ...]:
            chance, ms = respond(exams, location, db, flashes)
            return chance * ((flashes < start[exams]) | (flashes >= start[exams] + self.spell)), self.clock(ms, rng)

        return altered


def table(first: str, cases: dict[str, Responding], eyes: Cohort, keys: tuple[str, ...] = tuple(COLUMNS)) -> None:
    rows = []
    for name, observer in cases.items():
        figures = scores.overall(simulate(find_strategy("standard"), eyes, observer), eyes)
        rows.append([name, *(format(figures[key], COLUMNS[key][1]) for key in keys)])
    print_markdown([first, *(COLUMNS[key][0] for key in keys)], rows)


def curves(eyes: Cohort, people: Replay) -> None:
    cases = {
        "Henson's, `clinic`": CLINIC,
        "0.6 of Henson's SD": Observer(spread=0.6),
        "1.5 of Henson's SD": Observer(spread=1.5),
        "`unreliable`": OBSERVERS["unreliable"],
        "20% false positives": Observer(0.2, 0.01),
        "Henson's, with a spell of 20 flashes": Altered(CLINIC, spell=20),
        "replayed people": people,
        "replayed people, with such a spell": Altered(people, spell=20),
    }
    table("observer", cases, eyes)
    healthy = read_cohort(PERIMETRY / "sunyiu-healthy.csv")
    cases = {"`clinic`": CLINIC, "20% false positives": Observer(0.2, 0.01), "30% misses": Observer(0.03, 0.3)}
    table("healthy eyes", cases, Cohort.joined([healthy] * 2), ("presentations", "bias", "reliable", "flagged"))


def clocks(eyes: Cohort, people: Replay) -> None:
    cases = {
        "none": lambda ms, _: ms * np.nan,
        "constant": lambda ms, _: 0 * ms + 450,
        "rounded to 250 ms": lambda ms, _: 250 * (ms / 250).round(),
        "delayed by 300 ms": lambda ms, _: ms + 300,
        "unrelated": lambda ms, rng: rng.uniform(100, 1500, len(ms)),
    }
    altered = {name: Altered(people, clock) for name, clock in cases.items()}
    table("response times", altered, eyes, ("presentations", "mse", "bias"))
    rows = []
    for age in (None, 30, 60, 80):
        exam = Exam(age=age, seed=0)
        while (stimulus := exam.ask()) is not None:
            exam.tell(stimulus.db <= 28)
        rows.append([age, *(f"{of(exam.result().threshold):.1f}" for of in (np.nanmean, np.nanmin, np.nanmax))])
    print_markdown(["`db <= 28`, at the age of", "mean (dB)", "least", "most"], rows)


def budgets(eyes: Cohort, people: Replay) -> None:
    rows = []
    for minutes in (1.5, 2.5, 3.5):
        exams = simulate(find_strategy("standard"), eyes, people, budget=int(60 * minutes / PACE))
        figures, tested = scores.overall(exams, eyes), (exams.first_flash > 0).all(axis=1).mean()
        rows.append(
            [minutes, exams.presentations.max(), f"{figures['mse']:.2f}", f"{tested:.0%}", f"{figures['reliable']:.0%}"]
        )
    print_markdown(["minutes", "most presentations", "MSE (dB²)", "every point tested", "confirmed reliable"], rows)


def grids(_: Cohort, people: Replay) -> None:
    """GRAPE is on the Octopus's own scale, which is 4 dB lower."""
    grape = read_unclipped(PERIMETRY / "grape-g.csv", read_grid(PERIMETRY / "grid-grape.csv"), scale=10_000)
    grape = replace(grape, fields=grape.fields.clip(min=-1) + 4).clipped()
    central = Cohort.joined([read_cohort(PERIMETRY / "sunyiu-healthy-10-2.csv")] * 4)
    for name, eyes in {"GRAPE, on the G": grape, "healthy eyes on the 10-2": central}.items():
        names = ("fast", "standard", "precise", "zest")
        found = [scores.overall(simulate(find_strategy(each), eyes, people), eyes) for each in names]
        keys = ("presentations", "mse", "coverage")
        rows = [
            [each, *(format(own[key], COLUMNS[key][1]) for key in keys)] for each, own in zip(names, found, strict=True)
        ]
        print_markdown([name, *(COLUMNS[key][0] for key in keys)], rows)
        flashes, mse = np.log([[own[key].value for own in found] for key in keys[:2]])
        needed = np.polyval(np.polyfit(mse[:3], flashes[:3], 1), mse[3])
        print(f"On a line through the presets, zest's MSE takes {np.exp(needed - flashes[3]):.2f} of its flashes.\n")


def order(cohort: Cohort, people: Replay) -> None:
    batch = Simulation(find_strategy("standard"), cohort.grid, next(batches(cohort)), Scenario(people))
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


def main() -> None:
    parts = [curves, clocks, budgets, grids, order]
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part(*judges())


if __name__ == "__main__":
    main()

"""Fit the observer `people`, and the exam's usual response times, to people 1, 5 and 6 of the human trials.

python benchmarks/perimetry_people.py [--rebuild]    # --rebuild writes the shipped file again
"""

import json
import sys

import numpy as np
from common import PERIMETRY, TRAINING_PEOPLE, print_markdown
from scipy import stats
from scipy.optimize import minimize

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.simulation.people import STRAY_MS

FALSE_POSITIVE, FLOOR_DB = 0.02, -5


def curves(trials: np.ndarray) -> dict[str, float]:
    """A cumulative Gaussian for each location, with one rate of misses for them all."""
    location = np.unique(trials["location"], return_inverse=True)[1]

    def loss(values: np.ndarray) -> float:
        curve = stats.norm.cdf(-trials["distance_db"] / np.exp(values[1:])[location])
        seen = FALSE_POSITIVE + (1 - FALSE_POSITIVE - values[0]) * curve
        return -np.log(np.where(trials["seen"] == 1, seen, 1 - seen)).sum()

    count = location.max() + 1
    best = minimize(loss, [0.03, *[0.5] * count], bounds=[(1e-3, 0.3), *[(-1, 2)] * count]).x
    return {"sd": np.exp(np.median(best[1:])), "sd_scatter": best[1:].std(), "false_negative": best[0]}


def times(presses: np.ndarray) -> dict[str, float]:
    """A log-normal about a line, among strays."""
    ms, distance = presses["response_ms"], np.maximum(presses["distance_db"], FLOOR_DB)

    def loss(values: np.ndarray) -> float:
        height, slope, scatter, strays = values
        answer = stats.norm.pdf(np.log(ms), height + slope * distance, scatter) / ms
        return -np.log((1 - strays) * answer + strays / np.ptp(STRAY_MS)).sum()

    height, slope, scatter, strays = minimize(loss, [6.2, 0.04, 0.2, 0.1], bounds=[(5, 7), *[(1e-3, 0.5)] * 3]).x
    return {"baseline_ms": np.exp(height), "slope": slope, "floor_db": FLOOR_DB, "scatter": scatter, "strays": strays}


def usual_times(presses: np.ndarray) -> list[float]:
    """The exam's own model: Student's t with 5 degrees of freedom, about one line with a height for each person."""
    person, distance = np.unique(presses["person"], return_inverse=True)[1], presses["distance_db"].clip(min=FLOOR_DB)

    def loss(values: np.ndarray) -> float:
        return -stats.t.logpdf(
            np.log(presses["response_ms"]), 5, values[2:][person] + values[0] * distance, values[1]
        ).sum()

    best = minimize(loss, [0.04, 0.2, *[6.2] * (person.max() + 1)], method="Nelder-Mead").x
    return [np.exp(best[2:].mean()), *best[:2]]


def main() -> None:
    trials = np.genfromtxt(PERIMETRY / "human-trials.csv", delimiter=",", names=True)
    trials = trials[np.isin(trials["person"], TRAINING_PEOPLE)]
    each = [trials[trials["person"] == person] for person in TRAINING_PEOPLE]
    fits = [curves(own) | times(own[own["seen"] == 1]) for own in each]
    columns = {name: [float(f"{fit[name]:.3g}") for fit in fits] for name in fits[0]}
    print_markdown(["person", *columns], zip(TRAINING_PEOPLE, *columns.values(), strict=True))
    usual = [f"{value:.3g}" for value in usual_times(trials[trials["seen"] == 1])]
    print_markdown(["usual ms", "slope", "scatter"], [usual])
    if "--rebuild" in sys.argv:
        write_atomically(BUNDLED / "people.json", json.dumps(columns) + "\n")


if __name__ == "__main__":
    main()

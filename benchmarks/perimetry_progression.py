"""How often worsening is found, and how often it is found where there is none.

python benchmarks/perimetry_progression.py [--validation] [simulated] [monitored] [real] [follow_up] [limits] [speed]
"""

import sys
import time
import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np
from common import PERIMETRY, judges, print_markdown

from wherenext.perimetry import compare_series, progression, read_fields
from wherenext.perimetry.analysis.progression.answers import rate_of_answers
from wherenext.perimetry.analysis.progression.classics import deep_loss
from wherenext.perimetry.analysis.progression.worsening import ALPHA, Series, worsening
from wherenext.perimetry.core.history import usual_years
from wherenext.perimetry.core.retest import least_change
from wherenext.perimetry.core.series import by_eye
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.simulation.cohort import read_unclipped
from wherenext.perimetry.simulation.series import COURSES, STABLE, attend, followed
from wherenext.perimetry.simulation.simulate import Scenario, batches, simulate
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.study.intervals import bootstrap_share

SHUFFLES = 10


def simulated() -> None:
    path = PERIMETRY / f"uwhvf-{'validation' if '--validation' in sys.argv else 'test'}.csv"
    print_markdown(*compare_series(path, observer=judges()[1]).cells())


def monitored() -> None:
    """`monitor`'s flashes depend on the history. Each p is also judged by the limit that 5% of stable eyes pass."""
    (cohort, people), rng, rows = judges(), np.random.default_rng(1), []
    grid, years = cohort.grid, usual_years(8)
    for course in COURSES:
        eyes, slopes = followed(cohort, 600 if course == STABLE else 300, course, rng)
        monitor, scenario = find_strategy("monitor"), Scenario(people, seed=1)
        found = [attend(monitor, grid, scenario, own, slopes[own.rows], 8, True) for own in batches(eyes)]
        db, answers, _ = map(np.concatenate, zip(*found, strict=True))
        for visits in (5, 8) if course == STABLE else (8,):
            tests = [
                worsening(grid, Series(years[:visits], *own, (0,) * visits))
                for own in zip(db[:, :visits], answers[:, :visits], strict=True)
            ]
            p, ones = np.array([test.p_value for test in tests]), np.ones(len(tests))
            if course == STABLE:
                limit = np.sort(p)[int(ALPHA * len(p))]
            rates = [
                (rate_of_answers(own[:, place], years, (0,) * 8), true[place].mean())
                for test, own, true in zip(tests, answers, slopes, strict=True)
                for place in (test.places[:1] if COURSES[course][0] else [])
            ]
            read = [(rate.value, true, rate.low < true < rate.high) for rate, true in rates]
            shares = (f"{bootstrap_share(p < own, ones, eyes.patient):.1%}" for own in (ALPHA, limit))
            rows.append([course, visits, *shares, "{:.2f}, {:.2f}, {:.0%}".format(*np.mean(read, 0)) if read else ""])
    print_markdown(["course", "visits", "p < 0.05", "at 95% specificity", "a place's rate: read, true, covered"], rows)


def real() -> None:
    rng, rows = np.random.default_rng(0), []
    files = {
        "Halifax": read_fields(PERIMETRY / "halifax-retest.csv"),
        "GRAPE": read_fields(PERIMETRY / "grape-g.csv", grid=read_grid(PERIMETRY / "grid-grape.csv"), scale=4000),
    }
    for name, tests in files.items():
        true = [found for series in by_eye(tests) if (found := progression(series)).worsening is not None]
        shuffled = [
            progression(
                [
                    test._replace(date=other.date, age=other.age)
                    for test, other in zip(own.given, rng.permutation(np.fromiter(own.given, object)), strict=True)
                ]
            )
            for own in true
            for _ in range(SHUFFLES)
        ]
        shares = [f"{np.mean([getattr(own, key) < ALPHA for own in shuffled]):.1%}" for key in ("p_value", "poplr_p")]
        rows.append(
            [
                name,
                len(true),
                *shares,
                *(sum(getattr(own, key) < ALPHA for own in true) for key in ("p_value", "poplr_p")),
            ]
        )
    print_markdown(["series", "eyes", "shuffled: ours", "shuffled: PoPLR", "in order: ours", "in order: PoPLR"], rows)


def follow_up() -> None:
    """The last exam was a real one of the unchanged eye. The loss is 6 dB at three neighbours that have 10 to lose."""
    (eyes, people), rng, standard = judges(), np.random.default_rng(0), find_strategy("standard")
    trios = np.argsort(eyes.grid.distance + 0.01 * rng.random((len(eyes), *eyes.grid.distance.shape)))[..., :3]
    room = np.take_along_axis(eyes.fields[:, None], trios, axis=2).min(axis=2) >= 10
    lost = np.zeros(eyes.fields.shape, dtype=bool)
    np.put_along_axis(lost, trios[np.arange(len(eyes)), (rng.random(room.shape) * room).argmax(axis=1)], True, axis=1)
    changed = [replace(eyes, fields=eyes.fields + change).clipped() for change in (-6 * lost, 3 * (eyes.fields > 5))]
    rows = []
    for previous in (None, simulate(standard, eyes, people, seed=1).threshold):
        same, worse, better = (simulate(standard, own, people, previous=previous) for own in (eyes, *changed))
        mse, flashes = same.means(eyes)
        rows.append(
            [flashes, mse, (same.threshold - worse.threshold)[lost].mean(), (better.threshold - same.threshold).mean()]
        )
    named = zip(("first exam", "with `previous`", "ratio"), [*rows, np.divide(*rows[::-1])], strict=True)
    header = ["", "presentations", "MSE (dB²)", "local loss read (dB)", "general gain read (dB)"]
    print_markdown(header, [[name, *(f"{value:.2f}" for value in row)] for name, row in named])


def limits() -> None:
    """Each Halifax test against the mean of every pair of that eye's others."""
    tests, pairs = read_unclipped(PERIMETRY / "halifax-retest.csv"), []
    for patient in np.unique(tests.patient):
        db = tests.fields[tests.patient == patient].clip(min=0)
        for one, other in zip(*np.triu_indices(len(db), 1), strict=True):
            baseline, rest = (db[one] + db[other]) / 2, np.delete(db, [one, other], axis=0)
            pairs.append([np.resize(baseline, rest.size), (rest - baseline).ravel()])
    baseline, change = np.hstack(pairs)
    rows = []
    for centre in range(12, 36, 4):
        near = abs(baseline - centre) <= 2
        flagged = np.mean(change[near] < least_change(baseline[near]))
        rows.append([centre, f"{np.quantile(change[near], 0.05):.1f}", f"{flagged:.1%}"])
    print_markdown(["baseline (dB)", "5th percentile of change", "flagged by the shipped limits"], rows)
    eyes = [tests.fields[tests.patient == patient] for patient in np.unique(tests.patient)]
    for count in (2, 3):
        lost = [len(deep_loss(db[list(own)])) > 0 for db in eyes for own in combinations(range(len(db)), count)]
        print(f"Of all series of {count} Halifax retests, {np.mean(lost):.1%} seem to end in a deep loss.")


def speed() -> None:
    eyes, rng = (
        [series[:10] for series in by_eye(read_fields(PERIMETRY / "halifax-retest.csv"))],
        np.random.default_rng(0),
    )
    # Half of them get worse, which takes longer.
    cohort = [
        [
            test._replace(threshold=test.threshold - n % 2 * visit * (rng.random(54) < 0.3), fixation_losses=0)
            for visit, test in enumerate(eyes[n % len(eyes)])
        ]
        for n in range(1000)
    ]
    began = time.process_time()
    for series in cohort:
        progression(series).as_json()
    print(f"1,000 eyes of ten tests take {time.process_time() - began:.0f} s on one core.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = [simulated, monitored, real, follow_up, limits, speed]
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()

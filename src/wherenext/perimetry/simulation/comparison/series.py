"""Comparing strategies by how often their exams show an eye getting worse."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.analysis.progression.classics import poplr
from wherenext.perimetry.analysis.progression.usable import LEAST_TESTS
from wherenext.perimetry.analysis.progression.worsening import ALPHA, Series, worsening
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.change import SHIFT_SD
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.history import MOST_EARLIER, usual_years
from wherenext.perimetry.core.strategy import BatchStrategy
from wherenext.perimetry.simulation.comparison.comparison import Conditions
from wherenext.perimetry.simulation.observers import Eyes
from wherenext.perimetry.simulation.series import COURSES, STABLE, attend, followed
from wherenext.perimetry.simulation.simulate import Scenario, batch_count, batches, filled
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.study.cluster import HERE, Workers
from wherenext.study.columns import aligned
from wherenext.study.device import one_thread
from wherenext.study.intervals import Interval, bootstrap_mean, bootstrap_share, flatten
from wherenext.study.pages import Page, Table

DEFAULT_STRATEGIES = ("monitor", "standard", "zest")


class SeriesComparison:
    """The share of each course's eyes in which `progression` gives p < 0.05. Printing it gives the table."""

    def __init__(
        self,
        conditions: Conditions,
        strategies: Mapping[str, BatchStrategy],
        eyes: int,
        visits: int,
        advance: Callable[[int], object] = lambda _: None,
        workers: Workers = HERE,
    ) -> None:
        if visits not in range(LEAST_TESTS, MOST_EARLIER + 1) or eyes not in range(1, 10_001):
            raise InputError(
                f"a simulated series has {LEAST_TESTS} to {MOST_EARLIER} visits, and a course 1 to 10,000 eyes"
            )
        rng, grid = np.random.default_rng(conditions.seed), conditions.cohort.grid
        courses = {course: followed(conditions.cohort, eyes, course, rng) for course in COURSES}
        jobs = (
            (name, batch, slopes[batch.rows - eyes * number])
            for name in strategies
            for number, (cohort, slopes) in enumerate(courses.values())
            for batch in batches(cohort, first=eyes * number)
        )
        finished = workers.map(partial(_follow, strategies, grid, conditions.scenario, visits), jobs)
        self._figures: dict[str, dict[str, Interval]] = {}
        for name in strategies:
            figures = self._figures[name] = {}
            for course, (cohort, _) in courses.items():
                flashes, ours, theirs = np.hstack(list(islice(finished, batch_count(cohort))))
                advance(eyes * visits)
                if course == STABLE:
                    figures["presentations"] = bootstrap_mean(flashes, cohort.patient)
                for key, p in ((course, ours), (f"{course}, by PoPLR", theirs)):
                    figures[key] = bootstrap_share(p < ALPHA, np.ones(eyes), cohort.patient)
        self.notices = (
            f"{conditions.cohort}. Observer: {conditions.observer_name}.",
            f"Each course has {eyes:,} eyes, with {visits} visits half a year apart. Rates are in dB a year.",
            f"The whole field shifts at each visit (SD {SHIFT_SD} dB). Only monitor is given the eye's history.",
            "A cell is the share of eyes with p < 0.05, with its 95% interval.",
            *conditions.notices,
        )

    def table(self) -> list[dict[str, object]]:
        """A row for each strategy. The ends of a figure's interval are under `<figure>_low` and `<figure>_high`."""
        return [
            {"strategy": name, "simulated": True, "notices": " ".join(self.notices)}
            | {
                key + end: value
                for key, figure in own.items()
                for end, value in zip(("", "_low", "_high"), figure, strict=True)
            }
            for name, own in self._figures.items()
        ]

    def as_json(self) -> dict[str, object]:
        return {
            "notices": self.notices,
            "results": [{"strategy": name, **flatten(own)} for name, own in self._figures.items()],
        }

    def cells(self) -> Table:
        rows = [
            [name, analysis, f"{own['presentations']:.0f}", *(f"{own[course + ending]:.0%}" for course in COURSES)]
            for name, own in self._figures.items()
            for analysis, ending in (("ours", ""), ("PoPLR", ", by PoPLR"))
        ]
        return ["strategy", "analysis", "presentations", *COURSES], rows

    def html(self) -> str:
        page = Page("Strategies on simulated series")
        page.notice(" ".join(self.notices))
        page.table(*self.cells(), text_columns=2)
        return page.html()

    def __repr__(self) -> str:
        return "\n".join([*aligned(*self.cells(), 2), "", *self.notices])


@one_thread()
def _follow(
    strategies: Mapping[str, BatchStrategy], grid: Grid, scenario: Scenario, visits: int, job: tuple[str, Eyes, Floats]
) -> Floats:
    """Each eye's flashes a visit, and its p by our test and by PoPLR, [3, eyes]."""
    name, eyes, slopes = job
    strategy, years = strategies[name], usual_years(visits)
    found = attend(
        strategy, grid, scenario, eyes, slopes, visits, isinstance(strategy, WholeField) and strategy.preset.quota > 0
    )
    p = [
        (worsening(grid, Series(years, db, answers, (0,) * visits)).p_value, poplr(years, db)[1])
        for db, answers in zip(filled(found.threshold, grid), found.likelihood, strict=True)
    ]
    return np.vstack([found.presentations.mean(axis=1), np.transpose(p)])

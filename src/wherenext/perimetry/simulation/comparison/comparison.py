"""Running a comparison."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from wherenext.perimetry.analysis.norms import Norms, bundled_norms
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.psychometric import LIKELIHOODS, Likelihood
from wherenext.perimetry.core.record import STANDARD_STIMULUS
from wherenext.perimetry.core.strategy import CAP, BatchStrategy
from wherenext.perimetry.simulation.comparison import probes, scores
from wherenext.perimetry.simulation.comparison.scores import Figures
from wherenext.perimetry.simulation.observers import OBSERVERS, AnyObserver, Eyes, Responding
from wherenext.perimetry.simulation.simulate import Scenario, Simulated, batch_count, batches, simulate_batch
from wherenext.perimetry.strategies.registry import (
    AnyStrategy,
    budget_for,
    canonical,
    find_strategy,
    grid_for,
    names_for,
    trained_on,
)
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri
from wherenext.perimetry.strategies.wholefield.presets import PRESETS
from wherenext.study.cluster import HERE, Workers
from wherenext.study.disclaimer import DISCLAIMER
from wherenext.study.intervals import Interval, flatten

_CHECKPOINTS = (10, 20, 30, 45, 60, 80, 100, 125, 150, 175, 200, 230, 260, 300, 350, 400, 500)
_EXAMPLES = (0.8, 0.3, 0.08)
"""The example eyes lie at these quantiles of mean threshold, so that no strategy's result has a say in the choice."""
_DEFECTS_PER_PATTERN, _DEFECTS_PER_RETEST = 10, 6


@dataclass(frozen=True)
class Result:
    """How one strategy did."""

    name: str
    figures: Figures
    presentations_p95: float
    by_severity: dict[str, Figures]
    by_threshold: dict[str, Figures]
    by_pattern: dict[str, Figures]
    curve: Floats
    """Mean presentations and MSE had every exam been cut short at one count or another, [counts, 2]."""
    example_threshold: Floats
    """For the comparison's example eyes, [examples, locations], as is `example_first_flash`."""
    example_first_flash: Ints
    exams: Simulated | None
    """Kept only on request, as they grow with the cohort."""

    def as_json(self) -> dict[str, object]:
        tables = {"by_severity": self.by_severity, "by_threshold": self.by_threshold, "by_pattern": self.by_pattern}
        return {
            "name": self.name,
            **flatten(self.figures),
            "presentations_p95": self.presentations_p95,
            **{key: {row: flatten(figures) for row, figures in table.items()} for key, table in tables.items()},
            "curve": [{"presentations": count, "mse": mse} for count, mse in self.curve.tolist()],
        }


class Conditions:
    """The eyes, observer and seed that every strategy faces.

    `defects` small defects of each depth are planted in `healthy`, or else in the cohort's healthiest eyes. By default
    there are as many as the cohort has fields, up to a thousand. With none, only the cohort itself is examined.
    """

    def __init__(
        self,
        cohort: Cohort,
        *,
        observer: AnyObserver = OBSERVERS["clinic"],
        assume: Likelihood | None = None,
        healthy: Cohort | None = None,
        defects: int | None = None,
        options: ExamOptions | None = None,
    ) -> None:
        self.cohort, self.observer, self.healthy, self.options = cohort, observer, healthy, options or ExamOptions.of()
        self.assume = assume or LIKELIHOODS["ideal" if observer == OBSERVERS["ideal"] else "clinic"]
        self.seed = self.options.seed or 0
        hosts, rng = healthy or probes.healthiest(cohort), np.random.default_rng(self.seed)
        defects = min(len(cohort), 1000) if defects is None else defects
        self.defects = probes.small_defects(hosts, defects, rng)
        self.patterns = probes.patterns(hosts, -(-defects // _DEFECTS_PER_PATTERN), rng)
        self._shallow = probes.small_defects(hosts, defects, rng, probes.SHALLOW_DB)
        mild = cohort[np.flatnonzero(cohort.fields.mean(axis=1) >= scores.SEVERITIES["mild"][0])]
        self._retested = probes.retested(hosts, mild, -(-defects // _DEFECTS_PER_RETEST), rng)
        self._probes = self.defects, self._shallow, self._retested, *self.patterns.values()
        ranked = np.argsort(cohort.fields.mean(axis=1), kind="stable")
        self.examples = list(dict.fromkeys(int(ranked[int(share * len(cohort))]) for share in _EXAMPLES))
        """Rows of the cohort."""
        self.notices = [DISCLAIMER]
        """What a reader must know."""
        self._own_norms: dict[str, str] = {}
        if cohort.synthetic:
            self.notices.append("These eyes are synthetic: drawn from a statistical model, not measured in patients.")
        if cohort.stimulus != STANDARD_STIMULUS:
            self.notices.append(f"These are {cohort.stimulus} tests, but priors and norms are for {STANDARD_STIMULUS}.")
        if cohort.left_out:
            why = "they are unfinished, or have gaps, another grid or another stimulus"
            self.notices.append(f"{cohort.left_out:,} of the fields are left out: {why}.")
        if defects and not self.defects.planted.any():
            self.notices.append("No eye has a point healthy enough to hold a defect. Are these thresholds in dB?")

    @property
    def observer_name(self) -> str:
        own = getattr(self.observer, "__name__", type(self.observer).__name__)
        return str(self.observer) if isinstance(self.observer, Responding) else own

    @property
    def scenario(self) -> Scenario:
        return Scenario(
            self.observer, self.assume, self.seed, self.options.budget_on(self.cohort.grid), self.options.whole_range()
        )

    @property
    def exams(self) -> int:
        """How many exams each strategy gives."""
        return len(self.cohort) + sum(len(probe.eyes) for probe in self._probes)

    def find(self, strategies: Mapping[str, AnyStrategy] | None, path: Path | None) -> dict[str, BatchStrategy]:
        """These strategies, or all that fit the grid, with notices about them. `path` is the cohort's file."""
        grid, found = self.cohort.grid, {}
        names = names_for(grid) if self.options.minutes is None else PRESETS
        for name, strategy in (strategies or {name: name for name in names}).items():
            found[name] = find_strategy(strategy)
            budget_for(found[name], self.options, grid_for(found[name], grid, name), name)
            self._own_norms[name] = canonical(strategy) if isinstance(strategy, str) else ""
            if path and isinstance(strategy, str | PathLike) and trained_on(str(strategy), path):
                self.notices.append(f"{name} was trained or chosen on these very eyes, which flatters its figures.")
        if not self.assume.sd and any(isinstance(strategy, RLPeri) for strategy in found.values()):
            self.notices.append("RLPeri allows for no lapses; the ideal observer shows it as published.")
        return found

    def run(
        self,
        strategies: Mapping[str, BatchStrategy],
        advance: Callable[[int], object] | None = None,
        workers: Workers = HERE,
        keep_exams: bool = False,
    ) -> list[Result]:
        """`advance` is told of exams as they finish. A job is one strategy on one batch of eyes."""
        # The probes share their batches, as small batches are slow.
        probed, grid = Cohort.joined([probe.eyes for probe in self._probes]), self.cohort.grid
        cohorts = (self.cohort, _CHECKPOINTS, 0), (probed, (), len(self.cohort))
        jobs = (
            (name, counts, eyes)
            for name in strategies
            for cohort, counts, first in cohorts
            for eyes in batches(cohort, first=first)
        )
        finished = workers.map(partial(_examine, strategies, grid, self.scenario), jobs)

        def gather(cohort: Cohort) -> list[Simulated]:
            parts = []
            for part in islice(finished, batch_count(cohort)):
                parts.append(part)
                if advance:
                    advance(len(part.presentations))
            return parts

        results = []
        for name, strategy in strategies.items():
            exams, norms = Simulated.joined(gather(self.cohort)), self._norms(name, strategy)
            on_probes = Simulated.joined(gather(probed) or exams.split([0, len(self.cohort)])[:1])
            results.append(self._measure(name, exams, on_probes, norms, keep_exams))
        return results

    def as_json(self, results: list[Result]) -> dict[str, object]:
        return {
            "cohort": self.cohort.name,
            "fields": len(self.cohort),
            "synthetic": self.cohort.synthetic,
            "healthy": self.healthy.name if self.healthy else None,
            "defects": len(self.defects.eyes),
            "observer": self.observer_name,
            "assume": str(self.assume),
            "seed": self.seed,
            "minutes": self.options.minutes,
            "outside_limits": flatten({"truth": self.outside_limits})["truth"],
            "notices": self.notices,
            "results": [result.as_json() for result in results],
        }

    @property
    def outside_limits(self) -> Interval:
        """The share of the true fields that are outside normal limits."""
        return scores.outside_limits(self.cohort.fields, self.cohort, bundled_norms(self.cohort.grid))

    def _norms(self, name: str, strategy: BatchStrategy) -> Norms | None:
        return bundled_norms(self.cohort.grid, self._own_norms.get(name, name), getattr(strategy, "sha256", None))

    def _measure(self, name: str, exams: Simulated, probed: Simulated, norms: Norms | None, keep_exams: bool) -> Result:
        defects, shallow, retested, *patterns = probed.split([len(probe.eyes) for probe in self._probes])
        figures = scores.overall(exams, self.cohort) | scores.small_defects(defects, self.defects)
        figures |= scores.shallow_defects(shallow, self._shallow) | scores.retest(retested, self._retested, norms)
        figures["outside_limits"] = scores.outside_limits(exams.threshold, self.cohort, norms)
        if cut := (~exams.complete).sum():
            cause = f"cut short by the cap of {CAP:,} flashes, or by a patient who stopped answering"
            self.notices.append(f"{name} did not finish {cut:,} of its exams, which were {cause}.")
        if unknown := np.isnan(exams.threshold).sum():
            self.notices.append(f"{name} gave no threshold for {unknown:,} points, which are scored as typical ones.")
        shown = np.minimum(exams.presentations[:, None], _CHECKPOINTS)
        curve = np.column_stack([shown.mean(axis=0), exams.mse_after.mean(axis=0)])
        curve = curve[np.less(_CHECKPOINTS, exams.presentations.max())]
        return Result(
            name,
            figures,
            float(np.quantile(exams.presentations, 0.95)),
            scores.by_severity(exams, self.cohort),
            scores.by_threshold(exams, self.cohort),
            dict(zip(self.patterns, map(scores.pattern, patterns, self.patterns.values()), strict=True)),
            np.vstack([curve, [figures["presentations"].value, figures["mse"].value]]),
            exams.threshold[self.examples],
            exams.first_flash[self.examples],
            exams if keep_exams else None,
        )


def _examine(
    strategies: Mapping[str, BatchStrategy], grid: Grid, scenario: Scenario, job: tuple[str, Sequence[int], Eyes]
) -> Simulated:
    name, checkpoints, eyes = job
    return simulate_batch(strategies[name], grid, scenario, checkpoints, eyes)

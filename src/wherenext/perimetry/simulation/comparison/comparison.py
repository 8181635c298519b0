"""Running a comparison."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import LIKELIHOODS, Likelihood
from wherenext.perimetry.core.strategy import CAP, BatchStrategy
from wherenext.perimetry.simulation.comparison import probes, scores
from wherenext.perimetry.simulation.comparison.scores import Figures
from wherenext.perimetry.simulation.observers import OBSERVERS, AnyObserver, Observer
from wherenext.perimetry.simulation.simulate import Eyes, Simulated, batch_count, batches, simulate_batch
from wherenext.perimetry.strategies.registry import AnyStrategy, find_strategy, grid_for, names_for, trained_on
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri
from wherenext.study.cluster import HERE, Workers
from wherenext.study.disclaimer import DISCLAIMER
from wherenext.study.intervals import flatten

_CHECKPOINTS = (10, 20, 30, 45, 60, 80, 100, 125, 150, 175, 200, 230, 260, 300, 350, 400, 500)
_EXAMPLES = (0.8, 0.3, 0.08)
"""The example eyes lie at these quantiles of mean threshold, so that no strategy's result has a say in the choice."""
_DEFECTS_PER_PATTERN = 10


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

    `defects` small defects are planted in `healthy`, or else in the cohort's healthiest eyes. By default
    there are as many as the cohort has fields, up to a thousand.
    """

    def __init__(
        self,
        cohort: Cohort,
        *,
        observer: AnyObserver = OBSERVERS["clinic"],
        assume: Likelihood | None = None,
        healthy: Cohort | None = None,
        defects: int | None = None,
        seed: int = 0,
    ) -> None:
        self.cohort, self.observer, self.healthy, self.seed = cohort, observer, healthy, seed
        self.assume = assume or LIKELIHOODS["ideal" if observer == OBSERVERS["ideal"] else "clinic"]
        hosts, rng = healthy or probes.healthiest(cohort), np.random.default_rng(seed)
        defects = defects or min(len(cohort), 1000)
        self.defects = probes.small_defects(hosts, defects, rng)
        self.patterns = probes.patterns(hosts, -(-defects // _DEFECTS_PER_PATTERN), rng)
        ranked = np.argsort(cohort.fields.mean(axis=1), kind="stable")
        self.examples = list(dict.fromkeys(int(ranked[int(share * len(cohort))]) for share in _EXAMPLES))
        """Rows of the cohort."""
        self.notices = [DISCLAIMER]
        """What a reader must know."""
        if cohort.synthetic:
            self.notices.append("These eyes are synthetic: drawn from a statistical model, not measured in patients.")
        if not self.defects.planted.any():
            self.notices.append("No eye has a point healthy enough to hold a defect. Are these thresholds in dB?")

    @property
    def observer_name(self) -> str:
        own = getattr(self.observer, "__name__", type(self.observer).__name__)
        return str(self.observer) if isinstance(self.observer, Observer) else own

    @property
    def exams(self) -> int:
        """How many exams each strategy gives."""
        return len(self.cohort) + sum(len(probe.eyes) for probe in (self.defects, *self.patterns.values()))

    def find(self, strategies: Mapping[str, AnyStrategy] | None, path: Path | None) -> dict[str, BatchStrategy]:
        """These strategies, or all that fit the grid, with notices about them. `path` is the cohort's file."""
        grid, found = self.cohort.grid, {}
        for name, strategy in (strategies or {name: name for name in names_for(grid)}).items():
            found[name] = find_strategy(strategy)
            grid_for(found[name], grid, name)
            if path and isinstance(strategy, str | PathLike) and trained_on(str(strategy), path):
                self.notices.append(f"{name} was trained or chosen on these very eyes, which flatters its figures.")
        if not strategies and "standard" not in found:
            self.notices.append("Our strategy is left out, as it needs training on this grid: see `perimetry train`.")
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
        probed = Cohort.joined([probe.eyes for probe in (self.defects, *self.patterns.values())])
        cohorts = (self.cohort, _CHECKPOINTS), (probed, ())
        jobs = ((name, counts, eyes) for name in strategies for cohort, counts in cohorts for eyes in batches(cohort))
        work = partial(_examine, strategies, self.cohort.grid, self.observer, self.assume, self.seed)
        finished = workers.map(work, jobs)

        def gather(cohort: Cohort) -> Simulated:
            parts = []
            for part in islice(finished, batch_count(cohort)):
                parts.append(part)
                if advance:
                    advance(len(part.presentations))
            return Simulated.joined(parts)

        return [self._measure(name, gather(self.cohort), gather(probed), keep_exams) for name in strategies]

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
            "notices": self.notices,
            "results": [result.as_json() for result in results],
        }

    def _measure(self, name: str, exams: Simulated, probed: Simulated, keep_exams: bool) -> Result:
        defects, *patterns = probed.split([len(probe.eyes) for probe in (self.defects, *self.patterns.values())])
        figures = scores.overall(exams, self.cohort) | scores.small_defects(defects, self.defects)
        if capped := exams.capped.sum():
            self.notices.append(f"{name} did not stop {capped:,} of its exams, which were cut at {CAP:,} flashes.")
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
    strategies: Mapping[str, BatchStrategy],
    grid: Grid,
    observer: AnyObserver,
    assume: Likelihood,
    seed: int,
    job: tuple[str, Sequence[int], Eyes],
) -> Simulated:
    name, checkpoints, eyes = job
    return simulate_batch(strategies[name], grid, observer, assume, seed, checkpoints, eyes)

"""Presentations, error and small defects on the test eyes and on another clinic's. Also draws the README's picture."""

from operator import attrgetter

import numpy as np
from common import PERIMETRY, ROOT, print_markdown

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.comparison import pictures, probes, scores, tables
from wherenext.perimetry.simulation.comparison.comparison import Conditions, Result
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.registry import NAMES, find_strategy
from wherenext.study.charts import png

MAIN = ("fast", "standard", "precise", "zest")


def run(conditions: Conditions, names: tuple[str, ...], *keys: str) -> list[Result]:
    print(*tables.described(conditions), end="\n\n")
    results = conditions.run({name: find_strategy(name) for name in names})
    print_markdown(*tables.figures(results, "presentations", "mse", *keys))
    return results


def found_at(name: str, healthy: Cohort, depth: int) -> str:
    probe = probes.small_defects(healthy, 2 * len(healthy), np.random.default_rng(0), depth)
    exams = simulate(find_strategy(name), probe.eyes, OBSERVERS["clinic"])
    return f"{scores.small_defects(exams, probe)['small_defects']:.0%}"


def main() -> None:
    test, halifax, healthy = (
        read_cohort(PERIMETRY / f"{name}.csv") for name in ("uwhvf-test", "halifax-retest", "sunyiu-healthy")
    )
    conditions = Conditions(test, healthy=healthy, defects=4 * len(healthy))
    results = run(conditions, NAMES, "small_defects", "coverage")
    write_atomically(ROOT / "docs/pictures/perimetry.png", png(pictures.trade_off(conditions, results)))
    results = results[: len(MAIN)]
    print_markdown(*tables.across(results, attrgetter("by_severity"), "mse"))
    print_markdown(*tables.figures(results, "small_defect_presentations", "wrongly_found"))
    depths = (10, 20)
    print_markdown(
        ["found, by depth", *(f"{depth} dB" for depth in depths)],
        [[name, *(found_at(name, healthy, depth) for depth in depths)] for name in MAIN],
    )
    for key in ("loss_found", "mse"):
        print_markdown(*tables.across(results, attrgetter("by_pattern"), key))
    run(Conditions(halifax, defects=1), MAIN, "coverage")


if __name__ == "__main__":
    main()

"""The headline: real people replayed on the test eyes, with Henson's observer beside them. Draws the README's picture.

python benchmarks/perimetry_accuracy.py [--validation]
"""

import sys
from operator import attrgetter

import numpy as np
from common import PERIMETRY, ROOT, judges, print_markdown

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.comparison import pictures, tables
from wherenext.perimetry.simulation.comparison.comparison import Conditions, Result
from wherenext.perimetry.strategies.registry import NAMES
from wherenext.study.charts import png

MAIN = ("fast", "standard", "precise", "zest")


def run(conditions: Conditions, names: tuple[str, ...], *keys: str) -> list[Result]:
    print(*tables.described(conditions), end="\n\n")
    results = conditions.run(conditions.find({name: name for name in names}, None))
    header, rows = tables.figures(results, "presentations", "mse", *keys)
    longest = [f"{result.presentations_p95:.0f}" for result in results]
    print_markdown([*header[:2], "95th percentile", *header[2:]], np.insert(rows, 2, longest, axis=1))
    return results


def main() -> None:
    eyes, people = judges()
    halifax, healthy = (read_cohort(PERIMETRY / f"{name}.csv") for name in ("halifax-retest", "sunyiu-healthy"))
    conditions = Conditions(eyes, observer=people, healthy=healthy, defects=3 * len(healthy))
    results = run(conditions, NAMES, "shallow_defects", "small_defects", "bias", "coverage")
    if "--validation" not in sys.argv:
        write_atomically(ROOT / "docs/pictures/perimetry.png", png(pictures.trade_off(conditions, results)))
    results = results[: len(MAIN)]
    print_markdown(*tables.figures(results, "retest_sd", "outside_limits", "reliable", "flagged", "wrongly_found"))
    print(f"Of the true fields, {conditions.outside_limits:.0%} are outside normal limits.\n")
    print_markdown(*tables.across(results, attrgetter("by_severity"), "mse"))
    for key in ("loss_found", "mse"):
        print_markdown(*tables.across(results, attrgetter("by_pattern"), key))
    run(Conditions(eyes, healthy=healthy, defects=len(healthy)), MAIN, "shallow_defects", "bias", "coverage")
    run(Conditions(halifax, observer=people, defects=0), MAIN, "bias", "coverage")


if __name__ == "__main__":
    main()

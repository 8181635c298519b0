"""The greedy rule against the learned policy. The choice between them is made here, so it uses validation eyes."""

from common import PERIMETRY, VALIDATION_PEOPLE, print_markdown

from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.comparison import tables
from wherenext.perimetry.simulation.comparison.comparison import Conditions
from wherenext.perimetry.simulation.replay import Replay
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.perimetry.strategies.wholefield.presets import PRESETS


def main() -> None:
    cohort = read_cohort(PERIMETRY / "uwhvf-validation.csv")
    conditions = Conditions(cohort, observer=Replay(PERIMETRY / "human-trials.csv", VALIDATION_PEOPLE), defects=300)
    names = [f"{preset}:{policy}" for preset in PRESETS for policy in ("greedy", "learned")]
    results = conditions.run({name: find_strategy(name) for name in names})
    header, rows = tables.figures(results, "presentations", "mse", "shallow_defects")
    for row, result in zip(rows, results, strict=True):
        cost, figures = PRESETS[result.name.partition(":")[0]].cost, result.figures
        row.append(f"{figures['mse'].value + cost * figures['presentations'].value / cohort.grid.size:.2f}")
    print_markdown([*header, "MSE + cost of the flashes"], rows)


if __name__ == "__main__":
    main()

"""`wherenext perimetry`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, progress
from wherenext.cli.options import Device, Json, PageOut, Scheduler, Seed, Workers, output_file

app = Typer(help="Visual-field exams. Research software, not a medical device.", no_args_is_help=True)

GridFile = Annotated[
    Path | None, Option("--grid", metavar="CSV", help="The points' x and y, for a grid other than the 24-2 or 10-2.")
]


@app.command()
def compare(
    cohort: Annotated[Path | None, Argument(help="A CSV file of true fields.  [default: synthetic eyes]")] = None,
    strategy: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="fast, standard, precise, zest, full-threshold, four-two, rlperi, rlperi-random, "
            "or a run's folder. Repeatable.  "
            "[default: all that fit the grid]",
        ),
    ] = None,
    observer: Annotated[str, Option(metavar="NAME", help="Who answers: clinic, unreliable or ideal.")] = "clinic",
    false_positive: Annotated[float | None, Option(metavar="RATE", help="Replaces the observer's, as 0.05.")] = None,
    false_negative: Annotated[float | None, Option(metavar="RATE", help="Likewise.")] = None,
    healthy: Annotated[
        Path | None, Option(metavar="CSV", help="Eyes to plant defects in.  [default: the cohort's healthiest]")
    ] = None,
    defects: Annotated[
        int | None,
        Option(min=1, max=100_000, metavar="N", help="Small defects to plant.  [default: one a field, up to 1000]"),
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Use only the cohort's first N fields.")] = None,
    grid_file: GridFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    out: PageOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Simulate strategies on the same eyes, and write a report."""
    from wherenext.perimetry.core.psychometric import find_likelihood
    from wherenext.perimetry.io.grids import read_grid
    from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort
    from wherenext.perimetry.simulation.comparison import tables
    from wherenext.perimetry.simulation.comparison.comparison import Conditions
    from wherenext.perimetry.simulation.comparison.report import report
    from wherenext.perimetry.simulation.observers import find_observer
    from wherenext.study.cluster import open_workers

    rates = {"false_positive": false_positive, "false_negative": false_negative}
    answers = replace(find_observer(observer), **{key: rate for key, rate in rates.items() if rate is not None})
    grid = read_grid(grid_file) if grid_file else None
    eyes = (read_cohort(cohort, grid) if cohort else synthetic_cohort(grid))[:limit]
    conditions = Conditions(
        eyes,
        observer=answers,
        assume=find_likelihood("ideal" if answers.sd else "clinic"),
        healthy=read_cohort(healthy, eyes.grid) if healthy else None,
        defects=defects,
        seed=seed,
    )
    strategies = conditions.find({name: name for name in strategy or []}, cohort)
    page = output_file(out or Path("reports"), "perimetry-compare.html")

    total = conditions.exams * len(strategies)
    with open_workers(workers, scheduler) as pool, progress("Simulating exams", total) as update:
        update()
        results = conditions.run(strategies, lambda exams: update(advance=exams), pool)
    report(conditions, results).write(page)

    if as_json:
        print_json(conditions.as_json(results) | {"report": page})
    else:
        print_lines(*tables.headline(conditions, results), f"Report: {page}")


@app.command()
def train(
    cohort: Annotated[Path, Argument(help="A CSV file of fields to learn from.")],
    validation: Annotated[
        Path | None, Option(metavar="CSV", help="Other patients to choose on.  [default: 15% of the cohort's]")
    ] = None,
    grid_file: GridFile = None,
    method: Annotated[
        str, Option(metavar="NAME", help="belief (ours), policy (a learned choice of flash on top of it) or rlperi.")
    ] = "belief",
    preset: Annotated[
        str, Option(metavar="NAME", help="default or tiny; also shipped for belief, and published for rlperi.")
    ] = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    steps: training.Steps = None,
    seed: training.RunSeed = None,
    warm_start: training.WarmStart = None,
    out: training.RunOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train a strategy on your own eyes. The run's folder then works as a strategy's name."""
    from wherenext.perimetry.training.runs import find_method, start

    layers = [
        training.preset_layer(find_method(method).presets, preset),
        *training.user_layers(config, assignments, steps=steps, seed=seed),
    ]
    files = {"cohort": cohort, "validation": validation, "grid": grid_file}
    data = {role: path for role, path in files.items() if path}
    training.train(start(method, data, layers, out=out, warm_start=warm_start), as_json)

"""`wherenext perimetry`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, progress
from wherenext.cli.options import Columns, Device, Encoding, Force, Json, PageOut, Scheduler, Seed, Workers, output_file
from wherenext.files.errors import InputError

if TYPE_CHECKING:
    from wherenext.perimetry.simulation.observers import Responding

app = Typer(help="Visual-field exams. Research software, not a medical device.", no_args_is_help=True)

GridFile = Annotated[
    Path | None,
    Option("--grid", metavar="NAME|CSV", help="24-2, 10-2, 30-2, 24-2C, G, or a table of the points' x and y."),
]
Scale = Annotated[int | None, Option(metavar="ASB", help="The 0 dB of tables that state none, as 4000 or 10000.")]
Minutes = Annotated[float | None, Option(metavar="M", help="A time budget, which the exam never overruns.")]
Pace = Annotated[float | None, Option(metavar="SECONDS", help="What a flash takes, for that budget.  [default: 1.4]")]


@app.command()
def compare(
    cohort: Annotated[Path | None, Argument(help="A CSV file of true fields.  [default: synthetic eyes]")] = None,
    strategy: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="fast, standard, precise, monitor, zest, full-threshold, four-two, rlperi, rlperi-random, "
            "or a run's folder. Repeatable.  "
            "[default: all that fit the grid]",
        ),
    ] = None,
    observer: Annotated[
        str | None, Option(metavar="NAME", help="Who answers: clinic, people, unreliable or ideal.  [default: clinic]")
    ] = None,
    trials: Annotated[
        Path | None, Option(metavar="CSV", help="Real people's trials, to replay in place of an observer.")
    ] = None,
    person: Annotated[list[str] | None, Option(metavar="ID", help="Replay only this one of them. Repeatable.")] = None,
    false_positive: Annotated[float | None, Option(metavar="RATE", help="Replaces the observer's, as 0.05.")] = None,
    false_negative: Annotated[float | None, Option(metavar="RATE", help="Likewise.")] = None,
    healthy: Annotated[
        Path | None, Option(metavar="CSV", help="Eyes to plant defects in.  [default: the cohort's healthiest]")
    ] = None,
    defects: Annotated[
        int | None,
        Option(min=0, max=100_000, metavar="N", help="Small defects to plant.  [default: one a field, up to 1000]"),
    ] = None,
    visits: Annotated[
        int | None, Option(metavar="N", help="Judge series of N visits, by the worsening that they show.")
    ] = None,
    eyes_per_course: Annotated[
        int, Option("--eyes", metavar="N", help="With --visits: the eyes of each course.")
    ] = 150,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Use only the cohort's first N fields.")] = None,
    grid_file: GridFile = None,
    scale: Scale = None,
    column: Columns = None,
    encoding: Encoding = None,
    minutes: Minutes = None,
    pace: Pace = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    out: PageOut = None,
    force: Force = False,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Simulate strategies on the same eyes, and write a report."""
    from wherenext.files.atomic import write_atomically
    from wherenext.perimetry.core.options import PACE, ExamOptions
    from wherenext.perimetry.core.psychometric import find_likelihood
    from wherenext.perimetry.io.grids import read_grid
    from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort
    from wherenext.perimetry.simulation.comparison import tables
    from wherenext.perimetry.simulation.comparison.comparison import Conditions
    from wherenext.perimetry.simulation.comparison.report import report
    from wherenext.perimetry.simulation.comparison.series import DEFAULT_STRATEGIES, SeriesComparison
    from wherenext.perimetry.simulation.series import COURSES
    from wherenext.study.cluster import open_workers

    answers = _observer(observer, trials, person, false_positive=false_positive, false_negative=false_negative)
    grid = read_grid(grid_file) if grid_file else None
    eyes = (read_cohort(cohort, grid, scale) if cohort else synthetic_cohort(grid))[:limit]
    conditions = Conditions(
        eyes,
        observer=answers,
        assume=find_likelihood("ideal" if observer == "ideal" else "clinic"),
        healthy=read_cohort(healthy, eyes.grid, scale) if healthy else None,
        defects=defects,
        options=ExamOptions.of(seed=seed, minutes=minutes, pace=PACE if pace is None else pace),
    )
    strategies = conditions.find({name: name for name in strategy or DEFAULT_STRATEGIES * (visits is not None)}, cohort)
    page = output_file(out, "reports/perimetry-compare.html", force)
    if visits is not None:
        total = len(COURSES) * eyes_per_course * visits * len(strategies)
        with open_workers(workers, scheduler) as pool, progress("Simulating exams", total) as update:
            found = SeriesComparison(
                conditions, strategies, eyes_per_course, visits, lambda exams: update(advance=exams), pool
            )
        write_atomically(page, found.html())
        if as_json:
            print_json(found.as_json() | {"report": page})
        else:
            print_lines(*repr(found).splitlines(), f"Report: {page}")
        return

    total = conditions.exams * len(strategies)
    with open_workers(workers, scheduler) as pool, progress("Simulating exams", total) as update:
        update()
        results = conditions.run(strategies, lambda exams: update(advance=exams), pool)
    report(conditions, results).write(page)

    if as_json:
        print_json(conditions.as_json(results) | {"report": page})
    else:
        print_lines(*tables.headline(conditions, results), f"Report: {page}")


def _observer(name: str | None, trials: Path | None, people: list[str] | None, **rates: float | None) -> "Responding":
    from wherenext.perimetry.simulation.observers import Observer
    from wherenext.perimetry.simulation.people import observer_named
    from wherenext.perimetry.simulation.replay import Replay

    if (trials and name) or (people and not trials):
        raise InputError("give either --observer, or --trials with perhaps --person")
    observer = Replay(trials, people) if trials else observer_named(name or "clinic")
    if not (given := {key: rate for key, rate in rates.items() if rate is not None}):
        return observer
    if not isinstance(observer, Observer):
        raise InputError("real people's rates can't be replaced; use --observer clinic")
    return replace(observer, **given)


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

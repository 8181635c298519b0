"""`wherenext tuning`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, print_table, track
from wherenext.cli.options import Columns, Device, Encoding, Force, Json, PageOut, Scheduler, Seed, Workers, output_file
from wherenext.files.errors import InputError

app = Typer(help="Find good hyperparameters, and a good network, in few trials.", no_args_is_help=True)

_TABLE = "A CSV file of past trials: task, the parameters, and score."
Direction = Annotated[str, Option(metavar="NAME", help="Whether to maximize or minimize the score.")]


@app.command()
def compare(
    table: Annotated[Path, Argument(help=_TABLE)],
    trials: Annotated[int, Option(min=1, max=1000, metavar="N", help="Trials in each search.")] = 10,
    history: Annotated[bool, Option(help="Whether a search may use the table's other tasks.")] = True,
    direction: Direction = "maximize",
    policy: Annotated[
        list[str] | None, Option(metavar="RUN", help="Add ours with another policy: shipped, ei or a run. Repeatable.")
    ] = None,
    gpsampler: Annotated[
        bool, Option("--gpsampler", help="Add Optuna's GPSampler, with 10 start-up trials and with 3. It is slow.")
    ] = False,
    seeds: Annotated[int, Option(min=1, max=1000, metavar="N", help="Searches of each task.")] = 20,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    out: PageOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Search each task of a table with ours and the baselines, and write a report."""
    from wherenext.study.cluster import open_workers
    from wherenext.tuning.comparison.compare import compare
    from wherenext.tuning.comparison.report import report
    from wherenext.tuning.history import read_table_history

    past, page = read_table_history(table, direction), output_file(out, "reports/tuning-compare.html", force)
    with open_workers(workers, scheduler) as pool:
        results = compare(
            past,
            trials=trials,
            seeds=seeds,
            seed=seed,
            with_history=history,
            policies=policy or (),
            gpsampler=gpsampler,
            track=track,
            workers=pool,
        )
    report(results).write(page)
    if as_json:
        print_json(results.as_json() | {"report": page})
    else:
        print_lines(results.conditions(), "")
        print_table(*results.summary())
        print_lines("", "Brackets are 95% intervals, from resampling tasks.", *results.notices, f"Report: {page}")


@app.command()
def search(
    data: Annotated[
        str, Argument(help="A .npz file, the folder of MNIST's or CIFAR's binary files, class folders, or digits.")
    ] = "digits",
    trials: Annotated[
        int | None, Option(metavar="N", help="Stop after this many.  [default: 10, or no limit with --minutes]")
    ] = None,
    minutes: Annotated[float | None, Option(metavar="N", help="Stop after this long.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Of each trial.  [default: 8]")] = None,
    history: Annotated[str | None, Option(metavar="CSV", help="Earlier searches, such as a run's trials.csv.")] = None,
    sampler: Annotated[
        str | None, Option(metavar="NAME", help="wherenext, random or tpe.  [default: wherenext]")
    ] = None,
    config: training.Config = None,
    assignments: training.Assignments = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: training.RunSeed = None,
    out: training.RunOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Find a convolutional network for your images. `runs resume` goes on with it."""
    from wherenext.runs.settings import merged
    from wherenext.study.cluster import open_workers
    from wherenext.tuning.networks import run as searching

    flags = {"minutes": minutes, "epochs": epochs, "history": history, "sampler": sampler, "seed": seed}
    layers = [("DATA", {"data": data}), *training.user_layers(config, assignments, **flags)]
    layers += [] if trials is None else [("--trials", {"steps": trials})]
    unlimited = [("--minutes", {"steps": 100_000})] if merged(layers).get("minutes") else []
    with open_workers(workers, scheduler) as pool:
        run = searching.start([*unlimited, *layers], out, pool)
        try:
            training.train(run, as_json)
        except Exit:  # Ctrl-C
            searching.write_history(run.run)
            raise


@app.command()
def train(
    table: Annotated[list[Path] | None, Argument(help=f"{_TABLE} Repeatable.  [default: synthetic tasks]")] = None,
    live: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="First fill TABLE by playing CNNTraining-v0 on these images. Repeatable."),
    ] = None,
    episodes: Annotated[int, Option(min=2, max=10_000, metavar="N", help="How many --live is to have played.")] = 10,
    epochs: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Of each --live trial.")] = 10,
    direction: Annotated[str | None, Option(metavar="NAME", help="maximize or minimize.  [default: maximize]")] = None,
    preset: Annotated[str, Option(metavar="NAME", help="default, tiny or shipped.")] = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    steps: training.Steps = None,
    seed: training.RunSeed = None,
    warm_start: training.WarmStart = None,
    out: training.RunOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train the policy. The run's folder then works as `Sampler(policy=...)`."""
    from wherenext.runs.folder import Run
    from wherenext.tuning.networks.environment import CNNTrainingEnv
    from wherenext.tuning.teaching.live import play
    from wherenext.tuning.teaching.task import PolicySettings
    from wherenext.tuning.training import PRESETS, start

    layers = [
        training.preset_layer(PRESETS, preset),
        *training.user_layers(config, assignments, direction=direction, steps=steps, seed=seed),
    ]
    if live:
        if not table or table[1:]:
            raise InputError(
                "name the one TABLE that is to keep the episodes, as in: tuning train played.csv --live digits"
            )
        if (settings := PolicySettings.layered(*layers)).direction != "maximize":
            raise InputError("the live environment's score is an accuracy, which is maximised", "--direction")
        Run.require_room(out)
        play(CNNTrainingEnv(live, epochs), episodes, settings.seed, table[0], track)
    training.train(start(table or [], layers, out=out, warm_start=warm_start), as_json)

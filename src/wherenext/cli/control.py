"""`wherenext control`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, print_table, track
from wherenext.cli.options import (
    Device,
    Force,
    Json,
    RunFolder,
    Scheduler,
    Seed,
    Workers,
    output_file,
)
from wherenext.files.errors import InputError, printable

app = Typer(help="Pong, Taxi, a maze and any Gymnasium environment.", no_args_is_help=True)


@app.command()
def train(
    env: Annotated[str, Argument(help="pong, taxi, maze, a Gymnasium id, module:Name-v0 or module:factory.")],
    learner: Annotated[
        str | None,
        Option(
            "--learner",
            "--method",
            metavar="NAME",
            help="ppo, dqn, recurrent-dqn or reinforce.  [default: ppo; dqn for taxi]",
        ),
    ] = None,
    preset: Annotated[str, Option(metavar="NAME", help="default, or tiny to see that everything runs.")] = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    steps: training.Steps = None,
    seed: training.RunSeed = None,
    seeds: Annotated[
        int | None, Option(min=2, max=1000, metavar="N", help="Train N runs, from --seed upwards, and sum them up.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    warm_start: training.WarmStart = None,
    out: training.RunOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train an agent, then score it on new episodes."""
    from wherenext.control.evaluation import cut_off_note
    from wherenext.control.sweep import complete_seeds, start_seeds
    from wherenext.control.training import PRESETS, start
    from wherenext.study.cluster import open_workers

    layers = [
        training.preset_layer(PRESETS, preset),
        *training.user_layers(config, assignments, steps=steps, seed=seed),
    ]
    if seeds is None:
        if workers is not None or scheduler is not None:
            raise InputError("one run can't be spread over workers; add --seeds N to train several")
        training.train(start(env, learner, layers, out=out, warm_start=warm_start), as_json)
        return

    with open_workers(workers, scheduler) as pool:
        folders = start_seeds(env, learner, layers, seeds, out=out, warm_start=warm_start)
        try:
            sweep = complete_seeds(folders, pool, track, env)
        except KeyboardInterrupt:
            again = f"To go on, give the same command with --out {folders[0].parent}"
            print(printable(f"Each seed keeps its latest checkpoint. {again}"), file=sys.stderr)
            raise Exit(130) from None
    if as_json:
        print_json(sweep.as_json())
    else:
        print_table(*sweep.table())
        note = cut_off_note(sweep.cut_off)
        print_lines("", f"Mean of {seeds:,} seeds, with a 95% interval: score {sweep.score:.4g}.{note}")


@app.command()
def evaluate(
    run: RunFolder,
    episodes: Annotated[
        int | None,
        Option(min=1, max=100_000, metavar="N", help="How many to play.  [default: the run's test_episodes]"),
    ] = None,
    env: training.Env = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="env.KEY=VALUE", help="An argument for the environment to test in. Repeatable."),
    ] = None,
    gif: Annotated[Path | None, Option("--gif", "--out", metavar="PATH", help="Film the first episode.")] = None,
    force: Force = False,
    seed: Seed = 0,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Score a run's best checkpoint on new episodes."""
    from wherenext.control.evaluation import score, write_gif
    from wherenext.control.plan import open_run
    from wherenext.runs.settings import merged

    changes = merged(training.user_layers(None, assignments))
    options = changes.pop("env", {})
    if changes or not isinstance(options, dict):
        raise InputError(f"only env.KEY=VALUE can change in a test, not {min(changes, default='env')}", "--set")
    opened = open_run(run, env)
    film = {"gif": output_file(gif, "episode.gif", force)} if gif else {}
    if film:
        write_gif(opened, film["gif"], seed, options)
    evaluation = score(opened, episodes, seed, options)
    if as_json:
        print_json({"run": run, **evaluation.as_json(), **film})
    else:
        print_lines(str(evaluation), *(f"GIF: {path}" for path in film.values()))

"""`wherenext demos`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, print_notices, print_table, track
from wherenext.cli.options import Columns, Device, Encoding, Force, Json, PageOut, RunFolder, Seed, output_file
from wherenext.files.errors import InputError
from wherenext.files.folders import new_folder

if TYPE_CHECKING:
    from wherenext.demos.dataset import Dataset

app = Typer(help="Learn from recordings when a robot should prompt, reward or end.", no_args_is_help=True)

DatasetFolder = Annotated[Path, Argument(metavar="FOLDER", help="A dataset, from `demos import` or `demos assemble`.")]
DatasetOut = Annotated[Path, Option("--out", metavar="FOLDER", help="A new folder for the dataset.")]
Preset = Annotated[str, Option(metavar="NAME", help="default or tiny; also published for drqn and its streams.")]


@app.command()
def assemble(
    out: DatasetOut,
    clips: Annotated[
        Path | None, Argument(help="A folder with video, speech and noise.  [default: drawn clips]")
    ] = None,
    episodes: Annotated[
        int | None, Option(min=10, max=100_000, metavar="N", help="How many.  [default: 450, or 100 of drawn clips]")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Splice clips into episodes with scripted labels."""
    import numpy as np

    from wherenext.demos.assembly.clips import read_clips
    from wherenext.demos.assembly.script import assemble
    from wherenext.demos.assembly.synthetic import synthetic_clips

    skipped: list[InputError] = []
    new_folder(out)
    own = read_clips(clips, skipped) if clips else synthetic_clips(np.random.default_rng(seed))
    _describe(assemble(own, out, episodes or (450 if clips else 100), seed, track), skipped, as_json)


@app.command("import")
def import_(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Bags, TFRecords, videos with CSV files, or folders.")
    ],
    out: DatasetOut,
    participant: Annotated[
        str | None, Option(metavar="ID", help="Whose they all are.  [default: each one's folder]")
    ] = None,
    column: Columns = None,
    encoding: Encoding = None,
    config: training.Config = None,
    assignments: training.Assignments = None,
    as_json: Json = False,
) -> None:
    """Decode recordings once, into a dataset."""
    from wherenext.demos.importing.importer import Importer
    from wherenext.demos.importing.settings import ImportSettings

    importer = Importer(
        new_folder(out), ImportSettings.layered(*training.user_layers(config, assignments, participant=participant))
    )
    _describe(importer.run(paths, track), importer.failures, as_json)


@app.command()
def compare(
    folder: DatasetFolder,
    folds: Annotated[int, Option(min=2, max=100, metavar="N", help="Folds of the cross-validation, at most.")] = 5,
    preset: Preset = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    seed: training.RunSeed = None,
    out: PageOut = None,
    force: Force = False,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Cross-validate ours, the published method, each of its streams and behaviour cloning, and write a report."""
    from wherenext.demos.comparison.compare import compare
    from wherenext.demos.comparison.report import report

    page = output_file(out, "reports/demos-compare.html", force)
    results = compare(folder, training.user_layers(config, assignments, seed=seed), preset, folds, track)
    report(results).write(page)
    if as_json:
        print_json(results.as_json() | {"report": page})
        return
    print_lines(results.conditions())
    for table in results.tables().values():
        print_lines("")
        print_table(*table)
    print_lines("", "Brackets are 95% intervals, from resampling groups.", *results.notices, f"Report: {page}")


@app.command()
def train(
    folder: DatasetFolder,
    method: Annotated[str, Option(metavar="NAME", help="wherenext, drqn, rgb, flow, audio or cloning.")] = "wherenext",
    preset: Preset = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    steps: training.Steps = None,
    seed: training.RunSeed = None,
    warm_start: Annotated[
        list[Path] | None,
        Option(metavar="RUN", help="Start each stream that this run has from its weights. Repeatable."),
    ] = None,
    out: training.RunOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train an agent, then score it on the people who were held out."""
    from wherenext.demos.methods.catalogue import find_method
    from wherenext.demos.training import score_on_test, start

    chosen, defining = find_method(method).layers(preset)
    layers = [chosen, *training.user_layers(config, assignments, steps=steps, seed=seed), defining]
    training.train(start(method, folder, layers, out=out, warm_starts=warm_start or ()), as_json, score_on_test)


@app.command()
def run(
    run: RunFolder,
    recording: Annotated[Path, Argument(help="A video, a bag, a TFRecord or a dataset.")],
    episode: Annotated[int, Option(min=1, metavar="N", help="Which, of a dataset's.")] = 1,
    deadline: Annotated[float | None, Option(metavar="SECONDS", help="How long to wait for a response.")] = None,
    prompts: Annotated[int | None, Option(metavar="N", help="How often to prompt before ending.")] = None,
    voice: Annotated[
        float | None, Option(metavar="SECONDS", help="How long the robot's greeting and prompts last.")
    ] = None,
    config: training.Config = None,
    assignments: training.Assignments = None,
    out: PageOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Play a recording through an agent, and write its decisions and a timeline. Defaults are the demonstrations'."""
    from wherenext.demos.agent import Agent
    from wherenext.demos.importing.settings import ImportSettings
    from wherenext.demos.playback import play, ticks_in, voice_in
    from wherenext.files.tables import write_table

    agent = Agent(
        run, deadline=deadline, prompts=prompts, voice=voice_in(recording, episode) if voice is None else voice
    )
    settings = ImportSettings.layered(*training.user_layers(config, assignments, side=agent.side))
    page = output_file(out, "reports/demos-run.html", force, beside=[".decisions.csv"])
    played = play(agent, ticks_in(recording, episode, settings), f"{recording}{f', episode {episode}' * (episode > 1)}")
    played.page().write(page)
    table = page.with_suffix(".decisions.csv")  # never the name of a video's own table of actions
    write_table(table, ["seconds", "decision"], [(decision.seconds, decision.action) for decision in played.decisions])
    if as_json:
        decisions = [decision._asdict() for decision in played.decisions]
        print_json({"decisions": decisions, "notices": played.notices, "report": page, "csv": table})
    else:
        print_table(*played.table())
        print_lines("", *played.notices, f"Report: {page}", f"Decisions: {table}")


def _describe(dataset: "Dataset", skipped: list[InputError], as_json: bool) -> None:
    from wherenext.demos.dataset import SCRIPTED

    print_notices(f"skipped {error}" for error in skipped)
    people, notices = (
        sorted({episode.participant for episode in dataset.index.episodes}),
        [SCRIPTED] * dataset.index.scripted,
    )
    episodes, decisions = len(dataset.index.episodes), len(dataset.cases)
    if as_json:
        counts = {"episodes": episodes, "decisions": decisions, "participants": people}
        print_json({"dataset": dataset.path, **counts, "errors": list(map(str, skipped)), "notices": notices})
    else:
        listed = ", ".join(people)
        print_lines(
            f"Episodes: {episodes:,}. Decisions: {decisions:,}. Participants: {listed}.",
            *notices,
            f"Dataset: {dataset.path}",
        )

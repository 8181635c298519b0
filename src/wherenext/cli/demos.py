"""`wherenext demos`."""

import math
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, print_notices, print_table, track
from wherenext.cli.options import Columns, Device, Encoding, Force, Json, PageOut, RunFolder, Seed, output_file
from wherenext.files.errors import InputError
from wherenext.files.folders import new_folder

if TYPE_CHECKING:
    from wherenext.demos.agent import Agent
    from wherenext.demos.dataset import Dataset
    from wherenext.demos.live.sources import LiveSource

app = Typer(help="Learn from recordings what a robot should do next, and when.", no_args_is_help=True)

DatasetFolder = Annotated[Path, Argument(metavar="FOLDER", help="A dataset, from `demos import` or `demos assemble`.")]
DatasetOut = Annotated[Path, Option("--out", metavar="FOLDER", help="A new folder for the dataset.")]
Preset = Annotated[str, Option(metavar="NAME", help="default or tiny; also published for drqn and its streams.")]
Region = Annotated[
    str | None,
    Option(metavar="L,T,R,B", help="The part of the frame to watch, in shares of it: 0,0,0.5,1 is the left half."),
]


@app.command()
def assemble(
    out: DatasetOut,
    clips: Annotated[
        Path | None, Argument(help="A folder with video, speech and noise.  [default: drawn clips]")
    ] = None,
    task: Annotated[str, Option(metavar="NAME", help="greeting, or play, which has four actions.")] = "greeting",
    wide: Annotated[bool, Option("--wide", help="Put the person anywhere in a wide frame, at any size.")] = False,
    episodes: Annotated[
        int | None,
        Option(min=10, max=100_000, metavar="N", help="How many.  [default: 450, or 160 of play; 100 of drawn clips]"),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Splice clips into episodes with scripted labels."""
    import numpy as np

    from wherenext.demos.assembly.clips import read_clips
    from wherenext.demos.assembly.script import assemble
    from wherenext.demos.assembly.synthetic import synthetic_clips
    from wherenext.demos.assembly.tasks import TASKS
    from wherenext.files.suggest import look_up

    chosen, skipped = look_up("task", task, TASKS), list[InputError]()
    new_folder(out)
    own = read_clips(clips, skipped, chosen.moves) if clips else synthetic_clips(np.random.default_rng(seed))
    count = episodes or (chosen.episodes if clips else 100)
    _describe(assemble(own, chosen, out, count, seed, wide, track), skipped, as_json)


@app.command("import")
def import_(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Bags, TFRecords, videos with CSV files, or folders.")
    ],
    out: DatasetOut,
    participant: Annotated[
        str | None, Option(metavar="ID", help="Whose they all are.  [default: each one's folder]")
    ] = None,
    actions: Annotated[
        str | None, Option(metavar="A,B,...", help="The robot's own actions.  [default: prompt,reward,end]")
    ] = None,
    ending: Annotated[str | None, Option(metavar="A,...", help="Those of them that end an episode.")] = None,
    needs_response: Annotated[
        str | None, Option(metavar="A,...", help="Those that must never be taken when there is no response.")
    ] = None,
    ignore: Annotated[
        str | None, Option(metavar="LABEL,...", help="Labels that are not the robot's decisions.")
    ] = None,
    region: Region = None,
    column: Columns = None,
    encoding: Encoding = None,
    config: training.Config = None,
    assignments: training.Assignments = None,
    as_json: Json = False,
) -> None:
    """Decode recordings once, into a dataset."""
    from wherenext.demos.importing.importer import Importer
    from wherenext.demos.importing.settings import ImportSettings

    labels = {"actions": actions, "ending": ending, "needs_response": needs_response, "ignore": ignore}
    layers = training.user_layers(config, assignments, participant=participant, region=region, **labels)
    importer = Importer(new_folder(out), ImportSettings.layered(*layers))
    _describe(importer.run(paths, track), importer.failures, as_json)


@app.command()
def compare(
    folder: DatasetFolder,
    folds: Annotated[int, Option(min=2, max=100, metavar="N", help="Folds of the cross-validation, at most.")] = 5,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="What to compare ours with. Repeatable.  [default: every baseline]"),
    ] = None,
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
    results = compare(folder, method or (), training.user_layers(config, assignments, seed=seed), preset, folds, track)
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
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="wherenext, drqn, cloning, cloning-same, or one stream: rgb, flow, audio, motion or speech.",
        ),
    ] = "wherenext",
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
    from wherenext.demos.training import start

    chosen, defining = find_method(method).layers(preset)
    layers = [chosen, *training.user_layers(config, assignments, steps=steps, seed=seed), defining]
    training.train(start(method, folder, layers, out=out, warm_starts=warm_start or ()), as_json)


@app.command()
def run(
    run: RunFolder,
    recording: Annotated[
        str | None,
        Argument(help="A video, a bag, a TFRecord or a dataset; or a live stream, such as rtsp://robot/cam."),
    ] = None,
    camera: Annotated[str | None, Option(metavar="DEVICE", help="Run live on this, such as /dev/video0.")] = None,
    microphone: Annotated[str | None, Option(metavar="DEVICE", help="Run live on this, such as default.")] = None,
    once: Annotated[bool, Option("--once", help="Stop a live run after one episode.")] = False,
    episode: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Play only this one.  [default: all of a recording's; a dataset's first]"),
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="FILE", help="A video's table of actions.  [default: the one with its name]")
    ] = None,
    column: Columns = None,
    encoding: Encoding = None,
    pause: Annotated[
        float, Option(min=0, max=3600, metavar="SECONDS", help="The time between episodes that no one has marked.")
    ] = 3,
    region: Region = None,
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
    """Play a recording through an agent and write a timeline, or run live and print each decision as a line of JSON.

    Defaults are the demonstrations'.
    """
    from wherenext.demos.agent import Agent
    from wherenext.demos.importing.settings import ImportSettings
    from wherenext.demos.live.sources import LiveSource
    from wherenext.demos.playback import timeline
    from wherenext.demos.playback.report import play_back
    from wherenext.demos.playback.sources import is_dataset, voice_in
    from wherenext.files.tables import write_table

    sources = [LiveSource(device, kind) for device, kind in ((camera, "video"), (microphone, "audio")) if device]
    if math.isnan(pause):
        raise InputError("should be a number of seconds", "--pause")
    if bool(sources) == bool(recording):
        raise InputError("name a recording or a stream, or else give --camera, --microphone or both")
    if not recording or "://" in recording:
        if episode or table or out or config or assignments:
            raise InputError("--episode, --table, --out, --config and --set are for recordings, and this is live")
        agent = Agent(run, deadline=deadline, prompts=prompts, voice=voice, region=region)
        _run_live(agent, sources or [LiveSource(str(recording))], pause, once)
        return
    path = Path(recording)
    if region and is_dataset(path):
        raise InputError("a dataset's frames are already cut; give --region to `demos import`", path)
    voice = voice_in(path, episode or 1) if voice is None else voice
    agent = Agent(run, deadline=deadline, prompts=prompts, voice=voice, region=region)
    learned = {
        "actions": agent.actions.names,
        "ending": agent.actions.ending,
        "needs_response": agent.actions.needs_response,
    }
    layers = training.user_layers(config, assignments, side=agent.side, region=region)
    settings = ImportSettings.layered((run, learned | agent.labels | {"region": agent.region}), *layers)
    page = output_file(out, "reports/demos-run.html", force, beside=[".decisions.csv"])
    played = play_back(agent, path, episode, table, pause, settings)
    timeline.page(recording, *played, agent.actions, agent.voice).write(page)
    listing = page.with_suffix(".decisions.csv")  # never the name of a video's own table of actions
    rows = [
        (own.seconds, own.action or "", each.number, " ".join(own.streams), own.reason or "", agent.scripted)
        for each in played.episodes
        for own in each.decisions
    ]
    write_table(listing, ["seconds", "decision", "episode", "streams", "reason", "scripted"], rows)
    if as_json:
        print_json(played.as_json() | {"report": page, "csv": listing})
    else:
        print_table(*timeline.decisions_table(played.episodes))
        print_lines("", *played.notices, f"Report: {page}", f"Decisions: {listing}")


def _run_live(agent: "Agent", sources: "list[LiveSource]", pause: float, once: bool) -> None:
    from wherenext.demos.live.episodes import run_live
    from wherenext.demos.playback.report import FROM_A_SCRIPT

    opened = [(source, source.open()) for source in sources]
    print_notices([FROM_A_SCRIPT] * agent.scripted + ["The sources are open, and the first episode starts now."])
    for episode, time, lag, decision in run_live(agent, opened, pause):
        print_json({**decision._asdict(), "episode": episode, "time": time, "lag": lag, "scripted": agent.scripted})
        sys.stdout.flush()
        if once and agent.over:
            break


def _describe(dataset: "Dataset", skipped: list[InputError], as_json: bool) -> None:
    from wherenext.demos.dataset import NO_SPEECH, SCRIPTED

    print_notices(f"skipped {error}" for error in skipped)
    people, notices = (
        sorted({episode.participant for episode in dataset.index.episodes}),
        [SCRIPTED] * dataset.index.scripted + [NO_SPEECH] * (not dataset.index.speech),
    )
    episodes, decisions = len(dataset.index.episodes), len(dataset.cases)
    shown = Counter(case.observation.action for case in dataset.cases)
    taken = {action: shown[action] for action in dataset.index.actions.names}
    if as_json:
        counts = {"episodes": episodes, "decisions": decisions, "participants": people, "actions": taken}
        notices += dataset.index.notices
        print_json({"dataset": dataset.path, **counts, "errors": list(map(str, skipped)), "notices": notices})
    else:
        listed = ", ".join(people)
        print_lines(
            f"Episodes: {episodes:,}. Decisions: {decisions:,}. Participants: {listed}.",
            f"Actions: {', '.join(f'{action} {count:,}' for action, count in taken.items())}.",
            *notices,
            f"Dataset: {dataset.path}",
        )

"""`wherenext histology`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_json, print_lines, print_notices, print_table, track
from wherenext.cli.options import (
    Columns,
    Device,
    Encoding,
    Force,
    Json,
    PageOut,
    RunFolder,
    Scheduler,
    Seed,
    Workers,
    make_folder,
    output_file,
)
from wherenext.files.folders import new_folder
from wherenext.files.outputs import new_name, spare

app = Typer(help="Classify tissue from a few glimpses. Research software, not a medical device.", no_args_is_help=True)

_MOST_ROWS = 20
Source = Annotated[
    Path,
    Argument(metavar="FOLDER", help="BreakHis, a folder for each class, a CSV manifest, CLAM's table, or TFRecords."),
]
Task = Annotated[
    str | None, Option(metavar="NAME", help="binary or subtype.  [default: binary for BreakHis, or your own labels]")
]
Group = Annotated[str | None, Option(metavar="NAME", help="What no two parts share: case or slide.  [default: case]")]
Magnification = Annotated[int | None, Option(metavar="N", help="Use only images at this magnification, as 100.")]
Encoder = Annotated[
    str | None, Option(metavar="NAME", help="A model on the Hugging Face hub, or its folder.  [default: ResNet-18]")
]
Budget = Annotated[float | None, Option(metavar="SHARE", help="The most of an image's pixels to use.  [default: 0.15]")]
Mpp = Annotated[float | None, Option(metavar="MICRONS", help="The microns per pixel to read slides at.  [default: 1]")]
ScannedMpp = Annotated[
    float | None, Option(metavar="MICRONS", help="What the images were scanned at, whatever their files say.")
]
CasePattern = Annotated[
    str | None, Option(metavar="REGEX", help="Finds the case in a file's name, as '^(TCGA-..-....)'.")
]
Features = Annotated[
    Path | None, Option(metavar="FOLDER", help="The bags or slides of a table of slide_ids.  [default: beside it]")
]
Preset = Annotated[str, Option(metavar="NAME", help="default or tiny; also published for sanet-denet.")]


@app.command()
def compare(
    source: Source,
    task: Task = None,
    group: Group = None,
    magnification: Magnification = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Add a slower method: abmil, sanet-denet, resnet18, backbone or cnn. Repeatable."),
    ] = None,
    encoder: Encoder = None,
    budget: Budget = None,
    mpp: Mpp = None,
    scanned_mpp: ScannedMpp = None,
    case_pattern: CasePattern = None,
    features: Features = None,
    folds: Annotated[int, Option(min=2, max=100, metavar="N", help="Folds of the cross-validation.")] = 5,
    shuffles: Annotated[int, Option(min=1, max=100, metavar="N", help="Times to repeat it, on new folds.")] = 1,
    fold_file: Annotated[
        list[Path] | None, Option(metavar="TXT", help="An official BreakHis split to use instead. Repeatable.")
    ] = None,
    preset: Preset = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: training.RunSeed = None,
    out: PageOut = None,
    force: Force = False,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Cross-validate ours against random glimpses, the overview and the whole image, and write a report."""
    from wherenext.histology.comparison.compare import Comparison
    from wherenext.histology.comparison.report import report
    from wherenext.histology.comparison.summary import Summary
    from wherenext.study.cluster import open_workers

    data = {"task": task, "group": group, "magnification": magnification, "mpp": mpp, "scanned_mpp": scanned_mpp}
    data |= {"case_pattern": case_pattern, "features": str(features) if features else None}
    layers = training.user_layers(config, assignments, **data, encoder=encoder, budget=budget, seed=seed)
    page = output_file(out, "reports/histology-compare.html", force)
    with open_workers(workers, scheduler) as pool:
        comparison = Comparison(
            source,
            method or (),
            layers,
            preset=preset,
            folds=folds,
            shuffles=shuffles,
            fold_files=fold_file or (),
            track=track,
            workers=pool,
        )
        summary = Summary(comparison, comparison.run())
    report(summary).write(page)

    if as_json:
        print_notices(comparison.notices)
        print_json(summary.as_json() | {"report": page})
        return
    print_lines(summary.conditions(), "")
    print_table(*summary.table())
    print_lines("")
    print_table(*summary.paired(), text_columns=2)
    print_lines("", "Brackets are 95% intervals, from resampling groups.", *comparison.notices, f"Report: {page}")


@app.command()
def train(
    source: Source,
    task: Task = None,
    group: Group = None,
    magnification: Magnification = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME", help="wherenext, abmil, sanet-denet, overview-only, whole-image, resnet18, backbone or cnn."
        ),
    ] = "wherenext",
    encoder: Encoder = None,
    budget: Budget = None,
    mpp: Mpp = None,
    scanned_mpp: ScannedMpp = None,
    case_pattern: CasePattern = None,
    features: Features = None,
    fold_file: Annotated[Path | None, Option(metavar="TXT", help="An official BreakHis split to use.")] = None,
    preset: Preset = "default",
    config: training.Config = None,
    assignments: training.Assignments = None,
    steps: training.Steps = None,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: training.RunSeed = None,
    warm_start: training.WarmStart = None,
    out: training.RunOut = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train a classifier, then score it on the cases that were held out."""
    from wherenext.histology.catalogue import find_method
    from wherenext.histology.training import start
    from wherenext.study.cluster import open_workers

    data = {"task": task, "group": group, "magnification": magnification, "mpp": mpp, "scanned_mpp": scanned_mpp}
    data |= {"case_pattern": case_pattern, "features": str(features) if features else None}
    layers = [
        training.preset_layer(find_method(method).presets, preset),
        *training.user_layers(config, assignments, **data, encoder=encoder, budget=budget, steps=steps, seed=seed),
    ]
    with open_workers(workers, scheduler) as pool:
        run, notices = start(
            method, source, layers, fold_file=fold_file, out=out, warm_start=warm_start, track=track, workers=pool
        )
    print_notices(notices)
    training.train(run, as_json)


@app.command()
def predict(
    run: RunFolder,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Images, slides, feature bags, folders, manifests or TFRecords.")
    ],
    budget: Annotated[float | None, Option(metavar="SHARE", help="Replaces the run's share of pixels.")] = None,
    abstain_below: Annotated[
        float | None, Option(metavar="P", help="Name no class whose probability is under this, as 0.8.")
    ] = None,
    mpp: Annotated[float | None, Option(metavar="MICRONS", help="Replaces the run's microns per pixel.")] = None,
    scanned_mpp: ScannedMpp = None,
    region: Annotated[
        Path | None, Option(metavar="GEOJSON", help="Read only inside QuPath's outlines; or a folder of NAME.geojson.")
    ] = None,
    case_pattern: CasePattern = None,
    features: Features = None,
    slides: Annotated[Path | None, Option(metavar="FOLDER", help="The slides to draw bags' heatmaps on.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Another setting, as doubt=0. Repeatable.")
    ] = None,
    pictures: Annotated[bool, Option(help="Write each image's glimpses, heatmap, mask and GeoJSON.")] = True,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Where to write.  [default: a new predictions/]")] = None,
    force: Force = False,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Classify images and show where the agent looked. Labelled images are also scored."""
    from wherenext.histology.data.finding import PICTURE_FOLDERS
    from wherenext.histology.prediction.cohort import Companions, predict_cohort
    from wherenext.histology.prediction.marks import Album
    from wherenext.histology.prediction.outputs import earlier_output, write_outputs
    from wherenext.histology.prediction.scoring import Scores
    from wherenext.runs.folder import Run
    from wherenext.runs.settings import merged
    from wherenext.study.cluster import open_workers

    flags = {"budget": budget, "abstain_below": abstain_below, "mpp": mpp, "scanned_mpp": scanned_mpp}
    changes = merged(training.user_layers(None, assignments, **flags))
    companions = Companions(features, slides, region, case_pattern)
    Run.open(run, "histology")
    out = out or new_name(Path("predictions"), lambda folder: not force and earlier_output(folder))
    spare(earlier_output(out), force)
    make_folder(out)
    with open_workers(workers, scheduler) as pool:
        cohort = predict_cohort(run, changes, images, Album(out, pictures), companions, track, pool)
    scores = Scores.of(cohort)
    drawn = {
        f"{kind}s": out / PICTURE_FOLDERS[kind] for prediction in cohort.predictions for kind in prediction.pictures
    }
    files = write_outputs(run, cohort, scores, out) | drawn
    print_notices([*(f"skipped {error}" for error in cohort.failures), *cohort.notices])
    if as_json:
        print_json(cohort.as_json() | {"scores": scores and scores.as_json(), **files})
        return
    rows = []
    for specimen, own, *_ in cohort.predictions:
        verdict = own.label or (f"(unfamiliar: {own.reasons[0]})" if own.unfamiliar else "(abstained)")
        probability = "" if own.unfamiliar else f"{own.probabilities[own.best_guess]:.1%}"
        rows.append([specimen.name, verdict, probability, str(len(own.glimpses))])
    print_table(["image", "prediction", "probability", "glimpses"], rows[:_MOST_ROWS], text_columns=2)
    print_lines(*([f"... and {len(rows) - _MOST_ROWS:,} more"] if rows[_MOST_ROWS:] else []), "")
    for table in scores.tables() if scores else []:
        print_table(*table)
        print_lines("")
    print_lines(*(f"Wrote {path}" for path in files.values()))


@app.command()
def export(
    source: Source,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the bags and their table.")],
    task: Task = None,
    encoder: Encoder = None,
    mpp: Mpp = None,
    scanned_mpp: ScannedMpp = None,
    case_pattern: CasePattern = None,
    features: Features = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Another setting, as glimpse=224. Repeatable.")
    ] = None,
    column: Columns = None,
    encoding: Encoding = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Encode all the tissue of each image, as feature bags for CLAM, TRIDENT or `train`."""
    from wherenext.histology.export import export_bags

    flags = {"task": task, "encoder": encoder, "mpp": mpp, "scanned_mpp": scanned_mpp, "case_pattern": case_pattern}
    flags |= {"features": str(features) if features else None}
    table, bags, failures, notices = export_bags(source, training.user_layers(None, assignments, **flags), out, track)
    print_notices([*(f"skipped {error}" for error in failures), *notices])
    if as_json:
        errors = [{"path": error.path, "error": str(error)} for error in failures]
        print_json({"table": table, "bags": bags, "errors": errors, "notices": notices})
    else:
        print_lines(f"Wrote {bags:,} bags, and {table}")


@app.command()
def plant(
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the images and their manifest.")],
    source: Annotated[
        Path | None, Argument(metavar="[FOLDER]", help="Real images to plant in.  [default: synthetic tissue]")
    ] = None,
    count: Annotated[int, Option(min=10, max=100_000, metavar="N", help="How many synthetic images.")] = 120,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a practice set, in which one small planted region decides each image's class."""
    from wherenext.histology.data.planted import real_cases, synthetic_cases, write_planted

    tissues = real_cases(source, track) if source else synthetic_cases(count, seed)
    manifest = write_planted(tissues, new_folder(out), seed)
    if as_json:
        print_json({"manifest": manifest})
    else:
        print_lines(f"Wrote {manifest}")

"""Accuracy on the BreakHis sample: `python benchmarks/histology_accuracy.py [slide case subtype planted slow]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import HISTOLOGY, interval, print_markdown, wherenext

SLOW = ["sanet-denet", "backbone", "cnn", "resnet18"]
OFFICIAL = ["--group=slide", f"--fold-file={HISTOLOGY / 'folds/dsfold1.txt'}", "--set=threads=1"]
STUDIES = {
    "slide": ["--group=slide"],
    "case": [],
    "subtype": ["--task=subtype"],
    "planted": [],
    **{name: [*OFFICIAL, f"--method={name}"] for name in SLOW},
}
COLUMNS = {"accuracy": ".1%", "patient_accuracy": ".1%", "auc": ".2f", "calibration_error": ".2f"}

for study in [name for asked in sys.argv[1:] or STUDIES for name in (SLOW if asked == "slow" else [asked])]:
    with TemporaryDirectory() as scratch:
        images = HISTOLOGY / "breakhis"
        if study == "planted":
            images = Path(wherenext("histology", "plant", images, "--out", scratch)["manifest"])
        page = f"reports/histology-{study}.html"
        results = wherenext("histology", "compare", images, *STUDIES[study], "--out", page)["results"]
    print(f"{study}\n")
    print_markdown(
        ["Method", "Pixels", "Accuracy", "By patient", "AUC", "Calibration error", "Our lead"],
        (
            [
                f"`{result['name']}`",
                f"{result['pixels']:.1%}",
                interval(result, "accuracy", ".1%"),
                *(format(result[key], spec) for key, spec in list(COLUMNS.items())[1:]),
                interval(result, "wherenext_lead", "+.1%"),
            ]
            for result in results
        ),
    )
    sure, right = results[0]["sure"], interval(results[0], "accuracy_when_sure", ".1%") or "none"
    print(f"Ours gave {sure:.1%} of its answers 95% or more. The share of those that is right: {right}.\n")

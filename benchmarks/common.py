"""What the benchmarks share. They print Markdown, which goes into the docs as it is."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wherenext.perimetry import Replay
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.study.intervals import Interval

ROOT = Path(__file__).resolve().parents[1]
PERIMETRY = ROOT.parent / "shared/data/perimetry"
HISTOLOGY = ROOT.parent / "shared/data/histology"
TUNING = ROOT.parent / "shared/data/tuning"
DEMOS = ROOT.parent / "shared/data/demos"
TRAINING_PEOPLE, VALIDATION_PEOPLE, TEST_PEOPLE = (1, 5, 6), (8,), (9, 11)
"""Of `human-trials.csv`."""
COMMAND = [sys.executable, "-m", "wherenext"]


def judges() -> tuple[Cohort, Replay]:
    """The test eyes and the test people. With `--validation`, it is those on whom choices are made."""
    part, people = ("validation", VALIDATION_PEOPLE) if "--validation" in sys.argv else ("test", TEST_PEOPLE)
    return read_cohort(PERIMETRY / f"uwhvf-{part}.csv"), Replay(PERIMETRY / "human-trials.csv", people)


def wherenext(*arguments: object) -> dict[str, Any]:
    """Run a command in a process of its own, and return its JSON."""
    done = subprocess.run([*COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def measured(*arguments: object) -> tuple[dict[str, Any], float, float]:
    """As `wherenext`, with the seconds that it took and its peak memory in GB."""
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return json.loads(printed), time.perf_counter() - began, peak / 2**20


def interval(result: dict[str, Any], key: str, spec: str) -> str:
    """A figure of a command's JSON, with its interval."""
    return "" if result.get(key) is None else format(Interval(result[key], *result[f"{key}_interval"]), spec)


def train(out: Path, *flags: object) -> None:
    """A perimetry run on the training eyes, chosen on the validation eyes."""
    files = PERIMETRY / "uwhvf-train.csv", "--validation", PERIMETRY / "uwhvf-validation.csv"
    wherenext("perimetry", "train", *files, "--out", out, *flags)


def print_markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()

"""The exam's engine beside release 0.1.0, in one run: its start, its speed, its export and a plain install's size.

python benchmarks/perimetry_engine.py [start] [exam] [batch] [export] [install]

The release is taken from git. The two take turns on one core, so that a change in the machine's load hits both.
The release's export needs `pip install onnxscript`, and `install` needs a package index.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from common import PERIMETRY, ROOT, print_markdown

RELEASE = "18b747a"

START = """
from wherenext.perimetry import Exam
Exam("standard").ask()
"""
# A worker runs in either tree, so it takes what isn't public from that tree's own `perimetry_speed`.
WORKER = """
import sys, time
import numpy as np
from perimetry_speed import CLINIC, Exam, find_strategy, plain_zest, read_cohort, simulate

cohort = read_cohort(sys.argv[1])
curves = CLINIC.p_seen(cohort.grid.to_points(cohort.fields)[:100, :, None], np.arange(41)).tolist()

def exam(row):
    rng, exam = np.random.default_rng(row), Exam("standard", seed=row, age=cohort.age[row])
    while (stimulus := exam.ask()) is not None:
        exam.tell(rng.random() < curves[row][stimulus.point][stimulus.db])
    exam.result()

jobs = {
    "exam": exam,
    "standard": lambda _: simulate(find_strategy("standard"), cohort, CLINIC),
    "zest": lambda _: simulate(find_strategy("zest"), cohort, CLINIC),
    "plain": lambda _: plain_zest(cohort, CLINIC, np.random.default_rng(0)),
}
for line in sys.stdin:
    name, row = line.split()
    began = time.perf_counter()
    jobs[name](int(row))
    print(time.perf_counter() - began, flush=True)
"""
Row = tuple[str, str, str, str]


def variables(tree: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return kept | {"PYTHONPATH": f"{tree / 'src'}{os.pathsep}{tree / 'benchmarks'}", "OMP_NUM_THREADS": "1"}


def cost(tree: Path, *arguments: object) -> tuple[float, float]:
    """The seconds and the peak MB of a new Python process."""
    began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=variables(tree), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def row(name: str, released: float, now: float, spec: str) -> Row:
    return name, format(released, spec), format(now, spec), f"{now / released:.2f}"


def worker(tree: Path, stack: ExitStack) -> Callable[..., float]:
    """A function from a job's name to the seconds that it takes in this tree."""
    command = [sys.executable, "-c", WORKER, PERIMETRY / "uwhvf-validation.csv"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = stack.enter_context(subprocess.Popen(command, env=variables(tree), text=True, **pipes))

    def seconds(job: str, number: int = 0) -> float:
        print(job, number, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    seconds("exam")
    return seconds


def start(trees: list[Path], _: Path) -> Iterator[Row]:
    seconds, megabytes = np.median([[cost(tree, "-c", START) for tree in trees] for _ in range(10)][1:], axis=0).T
    yield row("From a new process to the first flash (s)", *seconds, ".2f")
    yield row("Its peak memory (MB)", *megabytes, ".0f")


def exam(trees: list[Path], _: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        workers = [worker(tree, stack) for tree in trees]
        seconds = np.mean([[run("exam", number) for run in workers] for number in range(100)], axis=0)
    yield row("Whole `standard` exams through `Exam`, a second", *(1 / seconds), ".1f")


def batch(trees: list[Path], _: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        workers = [worker(tree, stack) for tree in trees]
        for name, rounds in (("standard", 3), ("zest", 7)):
            seconds = np.array([[run(job) for job in (name, "plain") for run in workers] for _ in range(rounds)])
            ratios = np.median(seconds[:, 2:]) / np.median(seconds[:, :2], axis=0)
            yield row(f"Batched `{name}`, as a multiple of `plain_zest.py`", *ratios, ".2f")


def export(trees: list[Path], scratch: Path) -> Iterator[Row]:
    command = "-m", "wherenext", "perimetry", "export", "--out"
    folders = ([(tree, tempfile.mkdtemp(dir=scratch)) for tree in trees] for _ in range(3))
    seconds = np.median([[cost(tree, *command, folder)[0] for tree, folder in turn] for turn in folders], axis=0)
    yield row("`perimetry export` (s)", *seconds, ".1f")


def install(trees: list[Path], scratch: Path) -> Iterator[Row]:
    """Both get the CPU build of torch, if they ask for torch at all."""
    sizes = []
    for number, tree in enumerate(trees):
        venv.create(folder := scratch / f"install-{number}", with_pip=True)
        command = [folder / "bin/pip", "install", "--quiet", "--constraint", tree / "constraints.txt", tree]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        sizes.append(sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6)
    yield row("A new environment after `pip install .` (MB)", *sizes, ".0f")


def main() -> None:
    parts = {part.__name__: part for part in (start, exam, batch, export, install)}
    with tempfile.TemporaryDirectory() as folder:
        (released := Path(folder, "released")).mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
        rows = (row for name in sys.argv[1:] or parts for row in parts[name]([released, ROOT], Path(folder)))
        print_markdown(["", "0.1.0", "now", "now / 0.1.0"], rows)


if __name__ == "__main__":
    main()

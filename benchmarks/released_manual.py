"""Runs every example of the released manual with that release and with this code, each page in an empty folder.

An example holds if it succeeds, and still gives all that it gave: every file, CSV column and JSON key, and something on
standard output. Figures are not compared, since the models have changed.

Training and comparing are cut short unless `--full` is given. Nothing else changes, apart from the server's port.
The release's export needs `pip install onnxscript`.
"""

import argparse
import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

from wherenext.cli import main  # in a reader's process, this is the release's or ours

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "18b747a"
SHORTER = {
    "perimetry compare": "--limit=4",
    "perimetry train": "--preset=tiny --steps=2",
    "histology plant": "--count=16",
    "histology train": "--steps=100",
    "histology compare": "--preset=tiny --folds=2",
    "demos assemble": "--episodes=10",
    "demos train": "--steps=5",
    "control train": "--preset=tiny",
}
COHORTS = (
    *("eyes.csv", "other-eyes.csv", "controls.csv"),
    *(f"../shared/data/perimetry/uwhvf-{part}.csv" for part in ("train", "validation")),
)
"""Files that the manual expects its reader to have. Each gets other synthetic eyes."""
GONE = re.compile(r"reports/printout-.*-OS\.\w+|the column mean_q\w* of runs/pole/.*|.*\.sqlite-(wal|shm)")
"""A simulated test's printout has a new name, and the default learner no Q-values: the changelog has their upgrade
steps. The server no longer leaves SQLite's working files behind."""


class Failure(Exception):
    pass


class Outcome(NamedTuple):
    code: str
    error: str
    gave: list[str] | None
    """None if it was not run."""


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=True).stdout


def examples(page: str) -> Iterator[tuple[str, str]]:
    """Each program whole, and each command by itself. Settings come with a command that reads them."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", git("show", f"{RELEASE}:{page}").decode(), re.DOTALL):
        if language in ("sh", "text"):
            lines = code.replace("\\\n", "").splitlines()
            yield from (("sh", line) for line in lines if language == "sh" or line.startswith(("wherenext", "dask")))
        elif language in ("python", "toml"):
            yield language, code


def write_cohorts() -> None:
    header, *eyes = (
        git("show", f"{RELEASE}:src/wherenext/perimetry/data/synthetic-cohort.csv").decode().splitlines(keepends=True)
    )
    for number, path in enumerate(map(Path, COHORTS)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join([header, *eyes[12 * number : 12 * (number + 1)]]))


class Reader:
    """Follows one page from its top."""

    def __init__(self, servers: ExitStack, full: bool) -> None:
        self._servers, self._shorter, self._url = servers, {} if full else SHORTER, ""

    def follow(self, language: str, code: str) -> str | None:
        """What it printed. None for another program's command, or one for a cluster of several machines."""
        if language == "python":
            return self._python(code)
        if language == "toml":
            Path("settings.toml").write_text(code)
            return self._wherenext(["control", "train", "maze", "--config=settings.toml"])
        program, *arguments = shlex.split(code, comments=True)
        if program != "wherenext" or "--scheduler" in arguments:
            return None
        return (self._serve if "serve" in arguments else self._wherenext)(arguments)

    def _python(self, code: str) -> str:
        if "http://127.0.0.1:8000" in code and not self._url:
            raise Failure("the server didn't start")
        command = [sys.executable, "-c", code.replace("http://127.0.0.1:8000", self._url)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise Failure(done.stderr)
        return done.stdout

    def _wherenext(self, arguments: list[str]) -> str:
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as errors:
            status = main([*arguments, *self._shorter.get(" ".join(arguments[:2]), "").split()])
        if status:
            raise Failure(errors.getvalue())
        return printed.getvalue()

    def _serve(self, arguments: list[str]) -> str:
        command = [sys.executable, "-m", "wherenext", *arguments, "--port=0", "--json"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
        self._servers.enter_context(server)
        self._servers.callback(server.terminate)
        self._url = json.loads(printed := server.stdout.readline().decode())["url"]
        return printed


def keys_of(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (f"{path}.{key}", *keys_of(inner, f"{path}.{key}"))
    elif isinstance(value, list):
        yield from (key for inner in value for key in keys_of(inner, path))


def given(printed: str, files: set[Path]) -> Iterator[str]:
    """What a later step could depend on. Numbers in a file's name, such as a time or an id, are left out."""
    if printed.strip():
        yield "printed text"
    with suppress(ValueError):
        yield from (f"the key {key}" for key in keys_of(json.loads(printed)))
    for path in files:
        yield (name := re.sub(r"\d+", "N", str(path)))
        if path.suffix == ".csv":
            with path.open(encoding="utf-8", newline="") as file:
                yield from (f"the column {column} of {name}" for column in next(csv.reader(file), []))


def files_here() -> set[Path]:
    return {path for path in Path().rglob("*") if path.is_file()}


def read(page: str, full: bool) -> Iterator[Outcome]:
    """Follow a page with the wherenext that this process has imported."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wherenext-manual-")))
        (scratch / "project").mkdir()
        stack.enter_context(chdir(scratch / "project"))
        os.environ["WHERENEXT_CACHE"] = str(scratch / "cache")
        write_cohorts()
        reader = Reader(stack, full)
        for language, code in examples(page):
            before = files_here()
            try:
                printed = reader.follow(language, code)
            except Exception as error:
                yield Outcome(code, str(error) if isinstance(error, Failure) else traceback.format_exc(), [])
            else:
                yield Outcome(code, "", None if printed is None else sorted({*given(printed, files_here() - before)}))


def read_with(tree: Path, pages: list[str], full: bool, out: Path) -> dict[str, list[Outcome]]:
    command = [sys.executable, __file__, *pages, f"--record={out}", *["--full"] * full]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tree / "src")}, check=True)
    return {page: [Outcome(*each) for each in outcomes] for page, outcomes in json.loads(out.read_text()).items()}


def fault(then: Outcome, now: Outcome) -> str:
    if then.error:
        return now.error or f"the release itself fails, so there is nothing to compare with: {then.error}"
    lost = sorted(each for each in set(then.gave or ()) - set(now.gave or ()) if not GONE.fullmatch(each))
    return now.error or (f"it no longer gives {', '.join(lost)}" if lost else "")


def compare(pages: list[str], full: bool) -> bool:
    with tempfile.TemporaryDirectory(prefix="wherenext-release-") as folder:
        with tarfile.open(fileobj=io.BytesIO(git("archive", RELEASE, "src"))) as archive:
            archive.extractall(folder, filter="data")
        then, now = (read_with(tree, pages, full, Path(folder, "outcomes.json")) for tree in (Path(folder), ROOT))
    print("| page | hold | fail | not run |\n| --- | --- | --- | --- |")
    passed = True
    for page in (page for page in pages if now[page]):
        others = [" ".join(each.code.split()[:2]) for each in now[page] if each.gave is None]
        faults = [
            (new.code, cause) for old, new in zip(then[page], now[page], strict=True) if (cause := fault(old, new))
        ]
        print(f"| {page} | {len(now[page]) - len(faults) - len(others)} | {len(faults)} | {', '.join(others)} |")
        for code, cause in faults:
            passed = False
            print(f"{page}: {code}\n{cause}", file=sys.stderr)
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help="such as docs/runs.md (default: all)")
    parser.add_argument("--full", action="store_true", help="train for as long as the manual does")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    listed = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").decode().split()
    every = [name for name in listed if name.endswith(".md") and name != "docs/commands.md"]  # it has only usage lines
    if options.record:
        options.record.write_text(json.dumps({page: list(read(page, options.full)) for page in options.pages}))
    else:
        sys.exit(not compare(options.pages or every, options.full))

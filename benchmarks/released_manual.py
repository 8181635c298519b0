"""Runs every example of the released manual against this code, each page in an empty folder of its own.

Training and comparing are cut short unless `--full` is given. Nothing else changes, apart from the server's port.
"""

import argparse
import io
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from common import COMMAND, ROOT

from wherenext.cli import main
from wherenext.perimetry.core.population import BUNDLED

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


class Failure(Exception):
    pass


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=True).stdout.decode()


def examples(page: str) -> Iterator[tuple[str, str]]:
    """Each program whole, and each command by itself. Settings come with a command that reads them."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", git("show", f"{RELEASE}:{page}"), re.DOTALL):
        if language in ("sh", "text"):
            lines = code.replace("\\\n", "").splitlines()
            yield from (("sh", line) for line in lines if language == "sh" or line.startswith(("wherenext", "dask")))
        elif language in ("python", "toml"):
            yield language, code


def write_cohorts() -> None:
    header, *eyes = (BUNDLED / "synthetic-cohort.csv").read_text().splitlines(keepends=True)
    for number, path in enumerate(map(Path, COHORTS)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join([header, *eyes[12 * number : 12 * (number + 1)]]))


class Reader:
    """Follows one page from its top."""

    def __init__(self, servers: ExitStack, full: bool) -> None:
        self._servers, self._shorter, self._url = servers, {} if full else SHORTER, ""

    def follow(self, language: str, code: str) -> bool:
        """False for what isn't ours to run: another program's command, or one for a cluster of several machines."""
        if language == "python":
            self._python(code)
        elif language == "toml":
            Path("settings.toml").write_text(code)
            self._wherenext(["control", "train", "maze", "--config=settings.toml"])
        else:
            program, *arguments = shlex.split(code, comments=True)
            if program != "wherenext" or "--scheduler" in arguments:
                return False
            (self._serve if "serve" in arguments else self._wherenext)(arguments)
        return True

    def _python(self, code: str) -> None:
        if "http://127.0.0.1:8000" in code and not self._url:
            raise Failure("the server didn't start")
        command = [sys.executable, "-c", code.replace("http://127.0.0.1:8000", self._url)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise Failure(done.stderr)

    def _wherenext(self, arguments: list[str]) -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = main([*arguments, *self._shorter.get(" ".join(arguments[:2]), "").split()])
        if status:
            raise Failure(errors.getvalue())

    def _serve(self, arguments: list[str]) -> None:
        server = subprocess.Popen([*COMMAND, *arguments, "--port=0", "--json"], stdout=subprocess.PIPE)
        self._servers.enter_context(server)
        self._servers.callback(server.terminate)
        self._url = json.loads(server.stdout.readline())["url"]


def check(page: str, full: bool) -> tuple[int, int, list[str]]:
    """How many of a page's examples work, how many fail, and which were not run."""
    worked, failed, others = 0, 0, []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wherenext-manual-")))
        (scratch / "project").mkdir()
        stack.enter_context(chdir(scratch / "project"))
        os.environ["WHERENEXT_CACHE"] = str(scratch / "cache")
        write_cohorts()
        reader = Reader(stack, full)
        for language, code in examples(page):
            try:
                if reader.follow(language, code):
                    worked += 1
                else:
                    others.append(" ".join(code.split()[:2]))
            except Exception as error:
                failed += 1
                print(
                    f"{page}: {code}", error if isinstance(error, Failure) else traceback.format_exc(), file=sys.stderr
                )
    return worked, failed, others


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help="such as docs/runs.md (default: all)")
    parser.add_argument("--full", action="store_true", help="train for as long as the manual does")
    options = parser.parse_args()
    every = [
        name for name in git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").split() if ".md" in name
    ]
    every.remove("docs/commands.md")  # its blocks are usage lines
    failures = 0
    print("| page | work | fail | not run |\n| --- | --- | --- | --- |")
    for page in options.pages or every:
        worked, failed, others = check(page, options.full)
        failures += failed
        if worked or failed or others:
            print(f"| {page} | {worked} | {failed} | {', '.join(others)} |", flush=True)
    sys.exit(bool(failures))

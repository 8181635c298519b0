"""Installs the committed tree as a user would, outside the checkout, and runs each part's first example.

The core is installed from a wheel and from a git URL. Each extra is then added to its own copy of the core.
With --quick, nothing is downloaded but the build's tools: the working tree's wheel goes into an environment that
links to the core dependencies of this one, and to nothing else.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
import zipfile
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = Path(sysconfig.get_path("purelib", "venv", {"base": "."}))
"""Where an environment keeps its packages."""
EXAMPLES = {
    "clinic": "wherenext perimetry convert eyes.csv --out field.dcm\nwherenext perimetry export",
    "train": "wherenext perimetry train eyes.csv --preset tiny",
    "cluster": "wherenext perimetry compare --workers 2 --limit 8",
}
"""Every other extra has the first example of the page of its name."""
SHORTER = {
    "histology plant": "--count=16",
    "histology train": "--steps=100",
    "histology compare": "--preset=tiny --folds=2",
    "demos assemble": "--episodes=10",
    "demos train": "--steps=5",
    "control train": "--preset=tiny",
}
BESIDES = {
    "control": [
        "wherenext control train pong --steps=8 --set=test_episodes=1",
        "wherenext control train CartPole-v1 --out=pole",
        "wherenext control evaluate pole --gif=pole.gif",
    ]
}
"""What an extra is for, if its first example doesn't need all of it."""
_VARIABLES = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


class Failure(Exception):
    pass


def call(*command: object, cwd: Path) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=_VARIABLES, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"{shlex.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def pip(environment: Path, *arguments: object) -> None:
    """This environment's pip, working on another that has none."""
    call(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments, cwd=environment)


def install(environment: Path, *requirements: object) -> None:
    pip(environment, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *requirements)


def files_of(tree: Path) -> list[str]:
    """Every file that git doesn't ignore."""
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=tree)
    return [name for name in listed.split("\0") if (tree / name).is_file()]


def build(tree: Path, scratch: Path) -> Path:
    """The wheel of a clean copy, since setuptools would also pack what an earlier build left behind."""
    copy = scratch / "source"
    for name in files_of(tree):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(tree / name, copy / name)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, copy, cwd=scratch)
    (wheel,) = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        if strays := [name for name in archive.namelist() if not re.match(r"wherenext(/|-.*\.dist-info/)", name)]:
            raise Failure(f"the wheel should not hold {', '.join(strays)}")
    return wheel


def dependencies(requirements: list[str]) -> Iterator[metadata.Distribution]:
    """What this environment has of these, and of all that they need."""
    waiting, seen = [(text, "") for text in requirements], set()
    while waiting:
        text, asked = waiting.pop()
        needed = Requirement(text)
        if needed.marker and not needed.marker.evaluate({"extra": asked}):
            continue
        found = metadata.distribution(needed.name)
        for extra in ("", *needed.extras):
            if (found.name, extra) not in seen:
                seen.add((found.name, extra))
                waiting += [(inner, extra) for inner in found.requires or ()]
                yield found


def borrow(environment: Path, requirements: list[str]) -> None:
    tops = {
        Path(str(found.locate_file(file.parts[0])))
        for found in dependencies(requirements)
        for file in found.files or ()
        if file.parts[0] not in ("..", "__pycache__")
    }
    for top in tops:
        (environment / PACKAGES / top.name).symlink_to(top)


def linked_copy(core: Path, environment: Path) -> Path:
    """Another environment with the same packages. pip replaces files and never rewrites one, so they can be shared."""
    venv.create(environment, symlinks=True)
    shutil.copytree(core / PACKAGES, environment / PACKAGES, copy_function=os.link, dirs_exist_ok=True)
    pip(environment, "uninstall", "--yes", "wherenext")
    return environment


def check_core(environment: Path, tree: Path, version: str) -> None:
    expected = {"wherenext/py.typed", *(name[4:] for name in files_of(tree) if name.startswith("src/wherenext/"))}
    if missing := sorted(name for name in expected if not (environment / PACKAGES / name).is_file()):
        raise Failure(f"not installed, so perhaps not under package-data in pyproject.toml: {', '.join(missing)}")
    wherenext = partial(call, environment / "bin/wherenext", cwd=Path(tempfile.mkdtemp(dir=environment.parent)))
    if (printed := wherenext("--version")) != f"wherenext {version}\n":
        raise Failure(f"--version printed {printed!r}")
    if "standard" not in (printed := wherenext("perimetry", "compare", "--limit=4")):
        raise Failure(f"perimetry compare printed {printed!r}")
    if brought := [name for name in ("torch", "tensorboard") if (environment / PACKAGES / name).exists()]:
        raise Failure(f"a plain install brought {' and '.join(brought)}")
    wherenext("perimetry", "exam", "--strategy=standard:learned", "--out=exam.jsonl")
    wherenext("perimetry", "report", "exam.jsonl")
    wherenext("perimetry", "convert", "exam.jsonl", "--out=fields.csv")


def check_git(core: Path, tree: Path, version: str) -> None:
    environment = linked_copy(core, core.with_name("git"))
    install(environment, f"git+{tree.as_uri()}")
    check_core(environment, tree, version)


def check_extra(core: Path, tree: Path, wheel: Path, extra: str) -> None:
    environment, folder = linked_copy(core, core.with_name(extra)), Path(tempfile.mkdtemp(dir=core.parent))
    install(environment, f"{wheel}[{extra}]")
    cohort = (tree / "src/wherenext/perimetry/data/synthetic-cohort.csv").read_text()
    (folder / "eyes.csv").write_text("".join(cohort.splitlines(keepends=True)[:9]))
    language, code = "sh", EXAMPLES.get(extra)
    if code is None:
        page = (tree / "docs" / f"{extra}.md").read_text(encoding="utf-8")
        language, code = re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL)[0]
    if language == "python":
        call(environment / "bin/python", "-c", code, cwd=folder)
        return
    for line in [*code.splitlines(), *BESIDES.get(extra, [])]:
        program, *arguments = shlex.split(line, comments=True)
        call(environment / "bin" / program, *arguments, *SHORTER.get(" ".join(arguments[:2]), "").split(), cwd=folder)


def check(scratch: Path, quick: bool, only: list[str]) -> bool:
    tree, core = ROOT if quick else scratch / "clone", scratch / "core"
    if not quick:
        call("git", "clone", "--quiet", ROOT, tree, cwd=scratch)
    project = tomllib.loads((tree / "pyproject.toml").read_text())["project"]
    checks = {"wheel": partial(check_core, core, tree, project["version"])}
    wheel = build(tree, scratch)
    venv.create(core, symlinks=True)
    if quick:
        borrow(core, project["dependencies"])
        install(core, "--no-deps", wheel)
    else:
        install(core, wheel)
        checks["git"] = partial(check_git, core, tree, project["version"])
        extras = [extra for extra in project["optional-dependencies"] if extra != "dev"]
        checks |= {extra: partial(check_extra, core, tree, wheel, extra) for extra in extras}
    if unknown := [name for name in only if name not in checks]:
        raise Failure(f"there is no check called {unknown[0]}; choose from {', '.join(checks)}")

    passed = True
    print("| install | result |\n| --- | --- |")
    for name in only or checks:
        try:
            checks[name]()
            print(f"| {name} | works |", flush=True)
        except Failure as failure:
            passed = False
            print(f"| {name} | FAILS |", flush=True)
            print(failure, file=sys.stderr)
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="CHECK", help="wheel, git or an extra (default: all)")
    parser.add_argument("--quick", action="store_true", help="only the wheel, as `make test` does")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="wherenext-install-") as folder:
        try:
            sys.exit(0 if check(Path(folder), options.quick, options.only) else 1)
        except Failure as failure:
            sys.exit(str(failure))

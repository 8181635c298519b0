"""Installs every dependency at the floor that pyproject.toml declares, and runs the tests there.

Other arguments go to pytest, as in `python benchmarks/floors.py tests/study -k loopback`. On Linux, torch's floor is a
CUDA build of several GB, which uv keeps in its cache. Use the oldest Python that wherenext supports, as old releases
have no wheels for new ones.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def uv(*arguments: str | Path) -> bytes:
    return subprocess.run([sys.executable, "-m", "uv", *arguments], stdout=subprocess.PIPE, check=True).stdout


def floors() -> dict[str, Version]:
    extras = PROJECT["optional-dependencies"].values()
    needed = map(Requirement, [*PROJECT["dependencies"], *(text for extra in extras for text in extra)])
    return {
        canonicalize_name(each.name): Version(bound.version)
        for each in needed
        for bound in each.specifier
        if bound.operator in (">=", "==") and (not each.marker or each.marker.evaluate())
    }


def install(environment: Path) -> dict[str, Version]:
    """The lowest releases of our own dependencies that fit together. What they depend on is as new as they allow."""
    uv("venv", "--quiet", "--python", sys.executable, environment)
    ours = f"{ROOT}[{','.join(PROJECT['optional-dependencies'])}]"
    uv("pip", "install", "--quiet", "--python", environment, "--resolution=lowest-direct", "--editable", ours)
    listed = json.loads(uv("pip", "list", "--quiet", "--python", environment, "--format=json"))
    return {canonicalize_name(package["name"]): Version(package["version"]) for package in listed}


def reaches(installed: Version, floor: Version) -> bool:
    """A floor of 4.10 is reached by 4.10.0.82, if that is the first of its series."""
    parts = max(2, len(floor.release))
    return (*installed.release, 0, 0)[:parts] == (*floor.release, 0)[:parts]


def check(environment: Path, pytest_arguments: list[str]) -> int:
    installed = install(environment)
    missed = {name: floor for name, floor in floors().items() if not reaches(installed[name], floor)}
    for name, floor in missed.items():
        print(f"{name} {floor} can't be installed beside the others; raise its floor to {installed[name]}")
    print(f"{len(floors()) - len(missed)} of {len(floors())} packages are at their floors.", flush=True)
    tested = subprocess.run([environment / "bin/python", "-m", "pytest", *pytest_arguments], cwd=ROOT)
    return tested.returncode or bool(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which to keep the environment")
    options, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="wherenext-floors-") as folder:
        sys.exit(check((options.keep or Path(folder, "floors")).absolute(), rest))

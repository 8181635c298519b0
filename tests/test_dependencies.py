"""Every package that is imported is declared where its importer will have it, with a floor and a pin."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [extra for extra in EXTRAS if extra != "dev"]
STANDARD = {*sys.stdlib_module_names, "compression", "wherenext"}  # Python has `compression` from 3.14
MAY_USE = {
    "src/wherenext/perimetry": ["clinic", "train"],
    **{f"src/wherenext/{part}": [part] for part in ("histology", "tuning", "demos", "control")},
    "src": FOR_USERS,
    "tests": list(EXTRAS),
    "benchmarks": list(EXTRAS),
}
distributions = cache(packages_distributions)


def requirements(extras):
    """Those of a plain install and of these extras, by name."""
    found = {}
    for text in [*PROJECT["dependencies"], *(text for extra in extras for text in EXTRAS[extra])]:
        needed = Requirement(text)
        found |= requirements(needed.extras) if needed.name == "wherenext" else {canonicalize_name(needed.name): needed}
    return found


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import(names=names):
                yield from (name.name for name in names)
            case ast.ImportFrom(module=module, level=0) | ast.Call(ast.Name("require"), [ast.Constant(module), *_]):
                yield module
            case ast.Attribute(attr="importorskip"):
                pytest.fail(f"{path} would skip for want of a package; declare it and import it")


@pytest.mark.parametrize("folder", MAY_USE)
def test_every_imported_package_is_declared(folder):
    files = list((ROOT / folder).rglob("*.py"))
    neighbours = {path.stem for path in files if path.parent.name in ("tests", "benchmarks")}
    modules = {module.partition(".")[0] for path in files for module in imported(path)} - STANDARD - neighbours
    declared = requirements(MAY_USE[folder]).keys()
    assert "numpy" in modules
    assert {name for name in modules if not declared & map(canonicalize_name, distributions().get(name, []))} == set()


def test_every_package_has_one_floor_and_a_pin_in_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    assert pins.keys() == requirements(EXTRAS).keys()
    for extra in EXTRAS:
        for name, needed in requirements([extra]).items():
            assert any(bound.operator in (">=", "==") for bound in needed.specifier), name
            assert needed.specifier == requirements(EXTRAS)[name].specifier
            assert pins[name] in needed.specifier, name

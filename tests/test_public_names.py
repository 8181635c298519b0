"""What outside scripts depend on is listed, and so is neither lost nor added by accident."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="module")
def surface():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("surface.py"))))


def test_the_public_names_are_those_listed(surface):
    listed, found = set(surface.NAMES.read_text(encoding="utf-8").splitlines()), set(surface.public_names())
    assert not listed - found, "these are public, and must keep working"
    assert not found - listed, "if these are meant to be public, list them: python tests/surface.py"


def test_the_reference_of_commands_is_current(surface):
    assert surface.REFERENCE.read_text(encoding="utf-8") == surface.reference(), "run python tests/surface.py"

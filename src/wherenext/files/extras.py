"""Packages that only some parts need."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from wherenext.files.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra provides, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing(module, extra) from error


def missing(module: str, extra: str) -> InputError:
    return InputError(f"this needs {module}: pip install 'wherenext[{extra}]', or '.[{extra}]' in a clone")


def require_extra(extra: str, *modules: str) -> None:
    """Check that all of an extra is there, without the time that importing it takes."""
    for module in modules:
        if find_spec(module) is None:
            require(module, extra)

"""Train an agent on any Gymnasium environment, and use it anywhere."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wherenext.control.api import Policy, Progress, evaluate, make_env, resume, train

__all__ = ["Policy", "Progress", "evaluate", "make_env", "resume", "train"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # these need torch, which the maze alone does not
        return getattr(import_module("wherenext.control.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

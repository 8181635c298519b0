"""An agent that finds good hyperparameters in ten trials."""

from typing import Any

from wherenext.files.extras import require_extra

require_extra("tuning", "optuna", "sklearn", "PIL")

from wherenext.tuning.sampler import Sampler  # noqa: E402
from wherenext.tuning.search import Search  # noqa: E402

__all__ = ["Sampler", "Search", "load_network"]


def __getattr__(name: str) -> Any:
    if name == "load_network":  # it alone needs torch, which takes seconds to import
        from wherenext.tuning.networks.run import load_network

        return load_network
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Learn from recordings when a robot should prompt, reward or end."""

from typing import Any

from wherenext.files.extras import require_extra

require_extra("demos", "av", "cv2", "rosbags", "tfrecord", "PIL", "transformers")

__all__ = ["Agent"]


def __getattr__(name: str) -> Any:
    if name == "Agent":  # importing and assembling need no torch
        from wherenext.demos.agent import Agent

        return Agent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

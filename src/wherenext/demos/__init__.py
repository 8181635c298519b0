"""Learn from recordings what a robot should do next, and when."""

from typing import Any

from wherenext.files.extras import require_extra

require_extra("demos", "av", "cv2", "onnxruntime", "rosbags", "silero_vad", "tfrecord", "PIL", "transformers")

__all__ = ["Agent"]


def __getattr__(name: str) -> Any:
    if name == "Agent":  # importing and assembling need no torch
        from wherenext.demos.agent import Agent

        return Agent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

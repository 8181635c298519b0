"""Accuracy and speed on episodes assembled from the public clips: `python benchmarks/demos_accuracy.py [speed]`."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import DEMOS, interval, print_markdown, wherenext

KINDS = ("none", "wave", "speech", "both")


def times_real_time(run):
    """A minute of 640 x 480 frames at 30 a second, and sound at 16 kHz, on one core."""
    import cv2

    from wherenext.demos import Agent

    cv2.setNumThreads(1)
    rng, agent = np.random.default_rng(0), Agent(run)
    frames = [cv2.resize(rng.integers(256, size=(12, 16, 3), dtype=np.uint8), (640, 480)) for _ in range(30)]
    began = time.perf_counter()
    for number in range(60 * 30):
        agent.tell(number / 30, frames[number % 30], rng.normal(0, 0.1 ** (1 + number // 12 % 2), 533))
        if agent.ask() is None:
            agent.reset()
    return 60 / (time.perf_counter() - began)


with TemporaryDirectory() as folder:
    dataset = Path(wherenext("demos", "assemble", DEMOS, "--out", f"{folder}/dataset")["dataset"])
    if "speed" in sys.argv:
        trained = wherenext("demos", "train", dataset, "--out", f"{folder}/run")
        rows = [["Training, on one core", f"{trained['seconds'] / 60:.1f} minutes"]]
        print_markdown(
            ["What", "Measured"], [*rows, ["Streaming", f"{times_real_time(trained['run']):.0f} times real time"]]
        )
    else:
        print_markdown(
            ["Method", "Accuracy", "Our lead", *(kind.capitalize() for kind in KINDS), "Delay (s)", "Too soon"],
            (
                [
                    *(
                        f"`{result['name']}`",
                        interval(result, "accuracy", ".1%"),
                        interval(result, "wherenext_lead", "+.1%"),
                    ),
                    *(f"{result[f'accuracy_{kind}']:.0%}" for kind in KINDS),
                    interval(result, "delay", ".1f"),
                    f"{result['premature'] or 0:.1%}",
                ]
                for result in wherenext("demos", "compare", dataset)["results"]
            ),
        )

"""Training and streaming, in the time of one core: `python benchmarks/demos_speed.py [DATASET]`."""

import resource
import sys
import time
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from common import DEMOS, print_markdown, wherenext

from wherenext.demos import Agent

SECONDS, FPS = 60, 30


def times_real_time(run, width, height):
    """Frames that never stop moving, and sound at 16 kHz."""
    cv2.setNumThreads(1)
    rng, agent = np.random.default_rng(0), Agent(run)
    frames = [cv2.resize(rng.integers(256, size=(12, 16, 3), dtype=np.uint8), (width, height)) for _ in range(FPS)]
    began = time.process_time()
    for number in range(SECONDS * FPS):
        agent.tell(number / FPS, frames[number % FPS], rng.normal(0, 0.1 ** (1 + number // 12 % 2), 533))
        if agent.ask() is None:
            agent.reset()
    return SECONDS / (time.process_time() - began)


def spent():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


with TemporaryDirectory() as folder:
    dataset = (
        sys.argv[1] if sys.argv[1:] else wherenext("demos", "assemble", DEMOS, "--out", f"{folder}/set")["dataset"]
    )
    before = spent()
    run = wherenext("demos", "train", dataset, "--out", f"{folder}/run")["run"]
    rows = [["Training", f"{(spent() - before) / 60:.1f} minutes"]]
    for size in (640, 480), (1920, 1080):
        rows.append(["Streaming, {} x {}".format(*size), f"{times_real_time(run, *size):.0f} times real time"])
    print_markdown(["What", "Measured"], rows)

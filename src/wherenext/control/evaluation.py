"""A trained agent on episodes that neither training nor the choice of checkpoint has seen."""

from __future__ import annotations

import io
import os
from itertools import chain
from pathlib import Path

import gymnasium
from PIL import Image

from wherenext.control.plan import Plan
from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.outputs import MARK
from wherenext.learn.agent import evaluate, perform
from wherenext.learn.learner import EVALUATION_WIDTH, episode_seeds
from wherenext.runs.folder import Run
from wherenext.runs.trainer import torch_threads
from wherenext.study.intervals import Interval, bootstrap_mean

_MOST_FRAMES = 600
_LARGEST_SIDE = 480


def score(run: Run, episodes: int | None = None, seed: int = 0) -> tuple[int, dict[str, Interval]]:
    """The number of episodes played with the run's best weights, and their mean `score` and `length`."""
    plan = Plan.stored(run)
    seeds = episode_seeds(seed, "test", episodes or plan.settings.test_episodes)
    with torch_threads(plan.settings.threads):
        returns, lengths = evaluate(*plan.on_test(run, min(len(seeds), EVALUATION_WIDTH)), seeds)
    return len(seeds), {"score": bootstrap_mean(returns), "length": bootstrap_mean(lengths)}


def write_gif(run: Run, path: Path, seed: int = 0) -> None:
    """Film the first episode that `score` plays, or the first 600 steps of a longer one."""
    plan = Plan.stored(run)
    for device in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame needs neither, and complains if they are absent
        os.environ.setdefault(device, "dummy")
    with plan.task.make() as env:
        drawing = env.metadata
    if "rgb_array" not in drawing.get("render_modes", ()):
        raise InputError("this environment can't draw itself, so there is nothing to put in a GIF", plan.task.name)
    agent, environments = plan.on_test(run, render_mode="rgb_array")
    steps = perform(agent, environments, episode_seeds(seed, "test", 1))
    frames = []
    try:
        for _ in zip(range(_MOST_FRAMES), chain(steps, ["the last state"]), strict=False):
            frame = Image.fromarray(environments.render(0))
            frame.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError("drawing it needs pygame: pip install 'wherenext[control]'", plan.task.name) from error

    # Browsers slow down anything under 20 ms. The last frame lingers, to show how the episode ended.
    durations = [max(1000 / drawing.get("render_fps", 30), 20)] * (len(frames) - 1) + [1000]
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0, comment=MARK)
    write_atomically(path, gif.getvalue())

"""A trained agent on episodes that neither training nor the choice of checkpoint has seen."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium
from PIL import Image

from wherenext.control.plan import Plan, best_agent
from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.extras import missing
from wherenext.files.outputs import MARK
from wherenext.learn.agent import Agent, evaluate, play
from wherenext.learn.environments import Environments
from wherenext.learn.learner import EVALUATION_WIDTH, episode_seeds
from wherenext.runs.folder import Run
from wherenext.runs.trainer import torch_threads
from wherenext.study.intervals import Interval, bootstrap_mean, flatten

_MOST_FRAMES = 600
_LARGEST_SIDE = 480


@dataclass(frozen=True)
class Evaluation:
    """Means over test episodes. Each has its `value`, and a 95% interval from `low` to `high`."""

    episodes: int
    score: Interval
    """The return."""
    length: Interval
    cut_off: int
    """How many episodes wherenext ended early, as the environment has no time limit. Their returns are partial."""
    env: str
    env_kwargs: Mapping[str, Any]

    def as_json(self) -> dict[str, object]:
        figures = flatten({"score": self.score, "length": self.length})
        return {
            "episodes": self.episodes,
            **figures,
            "cut_off": self.cut_off,
            "env": self.env,
            "env_kwargs": self.env_kwargs,
        }

    def __str__(self) -> str:
        heading = (
            f"Mean of {self.episodes:,} new episodes, with 95% intervals" if self.episodes > 1 else "One new episode"
        )
        return f"{heading}: score {self.score:.4g}, length {self.length:.1f}.{cut_off_note(self.cut_off)}"


def cut_off_note(count: int) -> str:
    """What follows a score if some of its episodes were cut off."""
    advice = "Give the environment its own limit with max_episode_steps."
    return f" Episodes that were cut off, and count only in part: {count:,}. {advice}" if count else ""


def on_test(run: Run, plan: Plan, count: int = 1, render_mode: str | None = None) -> tuple[Agent, Environments]:
    """The run's best agent, and test environments that are known to fit it."""
    agent, trained = best_agent(run)
    with plan.task.naming_errors():
        trained.require_fit(plan.task.interface())
    return agent, Environments(partial(plan.task.make, "test", render_mode), count, plan.settings.masks)


def score(run: Run, episodes: int | None = None, seed: int = 0, options: Mapping[str, Any] | None = None) -> Evaluation:
    """Play new episodes with the run's best weights. `options` change the environment's arguments."""
    plan = Plan.stored(run, options=options)
    seeds = episode_seeds(seed, "test", episodes or plan.settings.test_episodes)
    with torch_threads(plan.settings.threads), plan.task.naming_errors():
        agent, environments = on_test(run, plan, min(len(seeds), EVALUATION_WIDTH))
        returns, lengths = map(bootstrap_mean, evaluate(agent, environments, seeds))
    return Evaluation(len(seeds), returns, lengths, environments.cut_off, plan.task.name, plan.task.options)


def write_gif(run: Run, path: Path, seed: int = 0, options: Mapping[str, Any] | None = None) -> None:
    """Film the first episode that `score` plays, or the first 600 steps of a longer one."""
    plan = Plan.stored(run, options=options)
    for device in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame needs neither, and complains if they are absent
        os.environ.setdefault(device, "dummy")
    with closing(plan.task.make()) as env:
        drawing = env.metadata
    if "rgb_array" not in drawing.get("render_modes", ()):
        raise InputError("this environment can't draw itself, so there is nothing to put in a GIF", plan.task.name)
    agent, environments = on_test(run, plan, render_mode="rgb_array")
    steps = play(agent, environments, episode_seeds(seed, "test", 1))
    frames = []
    try:
        for _ in zip(range(_MOST_FRAMES), chain(steps, ["the last state"]), strict=False):
            frame = Image.fromarray(environments.render(0))
            frame.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))
    except gymnasium.error.DependencyNotInstalled as error:
        raise missing("pygame", "control") from error

    # Browsers slow down anything under 20 ms. The last frame lingers, to show how the episode ended.
    durations = [max(1000 / drawing.get("render_fps", 30), 20)] * (len(frames) - 1) + [1000]
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0, comment=MARK)
    write_atomically(path, gif.getvalue())

"""Test scores on one task in different units, after 30,000 steps with default settings."""

import argparse
import tempfile

import gymnasium
import numpy as np
from common import print_markdown
from gymnasium.wrappers import TransformObservation, TransformReward

from wherenext.control import evaluate, train


def pendulum(scale: float = 1, shift: float = 0) -> gymnasium.Env:
    """Its observations are unbounded, multiplied by `scale` and moved by `shift`. Its rewards are multiplied too."""
    env = TransformReward(gymnasium.make("Pendulum-v1"), lambda reward: reward * scale)
    return TransformObservation(env, lambda values: values * scale + shift, gymnasium.spaces.Box(-np.inf, np.inf, (3,)))


def score(seed: int, scale: float, shift: float, normalise: bool) -> float:
    """In the task's usual units."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"seed": seed, "steps": 30_000, "normalise_observations": normalise}
        run = train(pendulum, folder, env_kwargs={"scale": scale, "shift": shift}, **settings)
        return evaluate(run, pendulum).score.value / scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    cases = {
        "as it is": (1, 0, True),
        "observations x 1,000 + 50,000, rewards x 1,000": (1000, 50_000, True),
        "the same, `normalise_observations=false`": (1000, 50_000, False),
    }
    rows = [[name, ", ".join(f"{score(seed, *case):.0f}" for seed in seeds)] for name, case in cases.items()]
    print_markdown(["`Pendulum-v1`", "score by seed"], rows)


if __name__ == "__main__":
    main()

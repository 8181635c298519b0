"""The settings that a task starts from. They lie over the learner's own defaults."""

from __future__ import annotations

from typing import Any

from gymnasium import Env, spaces

from wherenext.control.observations import has_pictures
from wherenext.control.wrappers import reward_threshold

Values = dict[str, Any]

_ANY_ENVIRONMENT: Values = {"normalise_observations": True, "scale_rewards": True, "target_margin": 2}
"""Pong, Taxi and the maze don't get these, as the scales of their observations and rewards are known."""

_VECTORS: Values = {"evaluate_every": 4096, "evaluation_episodes": 10, "noise_correlation": 0.95}
_CONTINUOUS: Values = {
    "environments": 32,
    "batch_size": 512,
    "activation": "relu",
    "layer_norm": True,
    "learning_rate": 3e-3,
    "decay_steps": 100_000,  # the first rate is quick, but kept up it wrecks a policy that has little noise left
    "decay_to": 0.1,
    "discount": 0.97,
    "noise_correlation": 0.98,
    "trace": 0.8,
    "evaluate_every": 8192,
}
_DISCRETE_STATES: Values = {
    "environments": 64,
    "rollout": 64,
    "batch_size": 1024,
    "epochs": 4,
    "learning_rate": 5e-3,
    "trace": 0.8,
    "noise_correlation": 0,
    "evaluate_every": 16_384,
    "evaluation_episodes": 100,
    "confirmation_episodes": 1000,
    "test_episodes": 1000,
}
"""A table of states is cheap to step and often ruled by chance, so batches and evaluations are large."""

_PICTURES: Values = {
    "convolutions": [(16, 4, 4), (32, 3, 2)],
    "hidden": [128],
    "activation": "relu",
    "layer_norm": True,
    "discount": 0.98,
    "learning_rate": 5e-4,
    "evaluate_every": 100_000,
    "evaluation_episodes": 5,
    "confirmation_episodes": 10,
    "test_episodes": 20,
    "log_every": 10_000,
    "histogram_every": 200_000,
    "steps": 2_000_000,
}
_PICTURES_FOR: dict[str, Values] = {
    "dqn": {"replay_size": 50_000, "batch_size": 64, "epsilon_steps": 100_000},
    "recurrent-dqn": {"replay_size": 50_000, "batch_size": 8, "epsilon_steps": 100_000},
    "ppo": {"shared_encoder": True, "rollout": 64, "epochs": 3, "entropy_weight": 0.02, "trace": 0.95},
    "reinforce": {"shared_encoder": True, "environments": 4},
}

_TASKS: dict[str, Values] = {
    "pong": {"steps": 600_000, "evaluate_every": 50_000},
    "taxi": {"steps": 120_000, "evaluate_every": 20_000, "evaluation_episodes": 300, "test_episodes": 1000},
    "maze": {
        "steps": 1_500_000,
        "target_score": 0.985,
        "discount": 0.95,
        "hidden": [128, 128],
        "activation": "relu",
        "evaluate_every": 50_000,
        "histogram_every": 200_000,
        "evaluation_episodes": 100,
        "confirmation_episodes": 1000,
        "test_episodes": 1000,
    },
}
_TASKS_FOR: dict[tuple[str, str], Values] = {
    ("taxi", "dqn"): {"epsilon_steps": 50_000, "epsilon_end": 0.1, "n_step": 3},
    ("maze", "ppo"): {"environments": 64, "epochs": 2, "learning_rate": 1e-3, "shared_encoder": True},
}

TINY: Values = {
    "steps": 2000,
    "evaluation_episodes": 2,
    "confirmation_episodes": 0,
    "test_episodes": 2,
    "environments": 4,
}
"""Enough to see that everything runs."""


def default_learner(task: str) -> str:
    """PPO is the quickest to learn most tasks. Taxi keeps its published method."""
    return "dqn" if task == "taxi" else "ppo"


def defaults(task: str, learner: str, env: Env[Any, Any]) -> Values:
    """They depend on the kinds of an environment's spaces, and never on its id."""
    pictures = _PICTURES | _PICTURES_FOR[learner] if has_pictures(env.observation_space) else {}
    if task in _TASKS:
        return pictures | _TASKS[task] | _TASKS_FOR.get((task, learner), {})
    own = _ppo_without_pictures(env) if learner == "ppo" and not pictures else {}
    return _ANY_ENVIRONMENT | {"target_score": reward_threshold(env)} | pictures | own


def _ppo_without_pictures(env: Env[Any, Any]) -> Values:
    if isinstance(env.action_space, spaces.Box):
        return _VECTORS | _CONTINUOUS
    return _VECTORS | (_DISCRETE_STATES if isinstance(env.unwrapped.observation_space, spaces.Discrete) else {})

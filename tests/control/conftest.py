"""Small environments of a user's own."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces


class Aim(gymnasium.Env):
    """One step, which pays `prize` for saying whether the hidden number is above zero, and costs as much otherwise."""

    action_space = spaces.Discrete(2)

    def __init__(self, scale=1.0, shift=0.0, prize=1.0, bounds=(-np.inf, np.inf), dtype="float32"):
        self.scale, self.shift, self.prize = scale, shift, prize
        self.observation_space = spaces.Box(*bounds, (3,), np.dtype(dtype).type)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hidden = np.array([*self.np_random.normal(size=2), 0])  # the last never varies
        return self.look(), {}

    def step(self, action):
        return self.look(), self.prize * (1 if action == (self.hidden[0] > 0) else -1), True, False, {}

    def look(self):
        return (self.hidden * self.scale + self.shift).astype(self.observation_space.dtype)


class Echo(gymnasium.Env):
    """Any spaces. It keeps what it showed and what it was told, for three steps."""

    def __init__(self, observations, actions, log):
        self.observation_space, self.action_space, self.log = observations, actions, log

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.shown, self.clock = self.observation_space.sample(), 0
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.log.append((self.shown, action))
        self.shown, self.clock = self.observation_space.sample(), self.clock + 1
        return self.shown, 0, self.clock == 3, False, {}


@pytest.fixture
def mine():
    return SimpleNamespace(Aim=Aim, Echo=Echo)

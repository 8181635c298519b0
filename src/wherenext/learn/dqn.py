"""Deep Q-learning (Mnih et al., 2015)."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Literal, TypeVar

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.learn import schedules
from wherenext.learn.agent import Agent
from wherenext.learn.encoders import Encoder
from wherenext.learn.heads import QHead
from wherenext.learn.learner import AgentT, Learner, LearnerSettings, Problem
from wherenext.learn.losses import q_loss
from wherenext.learn.replay import Replay
from wherenext.learn.spaces import Array, ContinuousActions, DiscreteActions
from wherenext.learn.targets import best_allowed, chosen, q_target
from wherenext.runs.metrics import Row


class QSettings(LearnerSettings):
    fixed = LearnerSettings.fixed | {"dueling", "replay_size", "update_every", "learning_starts"}

    steps: PositiveInt = 300_000
    evaluate_every: PositiveInt = 2000
    layer_norm: bool = True
    learning_rate: PositiveFloat = 1e-3
    max_gradient_norm: PositiveFloat = 10.0

    double: bool = True
    """Pick the next action with the online network, and value it with the target network."""
    dueling: bool = True
    """Learn a state's value apart from its actions' advantages."""
    branch_targets: Literal["mean", "max"] = "mean"
    """How the branches' next values become one."""
    huber: PositiveFloat = 100.0
    """Errors past this count less than their square. A small value hides rare, costly outcomes."""

    replay_size: PositiveInt = 100_000
    """Steps. Replay is allocated once, and keeps frames as bytes."""
    batch_size: int = Field(128, ge=1, le=2**16)
    learning_starts: NonNegativeInt = 1000
    """Steps before the first update. A shorter run makes none."""
    update_every: PositiveInt = 16
    """Steps between updates."""
    target_every: PositiveInt = 10
    """Updates between copies into the target network."""

    epsilon_start: float = Field(1.0, gt=0, le=1)
    epsilon_end: float = Field(0.03, gt=0, le=1)
    epsilon_steps: NonNegativeInt = 10_000
    """Steps over which the chance of a random action goes from `epsilon_start` to `epsilon_end`."""
    epsilon_schedule: Literal["linear", "exponential"] = "linear"

    def epsilon(self, step: int) -> float:
        schedule = schedules.linear if self.epsilon_schedule == "linear" else schedules.exponential
        return schedule(step, self.epsilon_start, self.epsilon_end, self.epsilon_steps)


class DQNSettings(QSettings):
    n_step: int = Field(5, ge=1, le=1000)
    """The most rewards that a target sums before it bootstraps."""


class QNetwork(Agent):
    def __init__(self, encoder: Encoder, actions: DiscreteActions, dueling: bool) -> None:
        super().__init__()
        self.encoder, self.head = encoder, QHead(encoder.features, actions, dueling)

    def forward(self, observation: Tensor) -> Tensor:
        """[batch, ...] -> [batch, branches, choices]."""
        q: Tensor = self.head(self.encoder(observation))
        return q

    def act(self, observation: Tensor, mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return best_allowed(self(observation), mask), memory


QSettingsT = TypeVar("QSettingsT", bound=QSettings)


class QLearner(Learner[QSettingsT, AgentT]):
    """Epsilon-greedy exploration, a replay buffer and a target network. A subclass supplies the loss."""

    saved = (*Learner.saved, "_target", "_replay", "_memory", "_updates")

    def __init__(self, problem: Problem, settings: QSettingsT) -> None:
        super().__init__(problem, settings)
        self._target = deepcopy(self.network).requires_grad_(False)
        self._replay = Replay(self._environments, settings.replay_size)
        self._memory = torch.zeros(settings.environments, self.network.memory_size)
        self._updates = 0
        self._restart()
        self._observe(self._environments.observation)

    @abstractmethod
    def _loss(self, scale: float) -> tuple[Tensor, Tensor]:
        """The loss on a batch from replay, with rewards divided by `scale`, and the mean value of its actions."""

    def _learn(self) -> list[Row]:
        settings = self._settings
        epsilon = settings.epsilon(self.step)
        action = self._explore(epsilon)
        running = self._environments.running.copy()
        outcome = self._environments.step(action)
        self._replay.add(action, outcome)
        if settings.scale_rewards:
            self._scale.update(outcome.reward, running, ~self._environments.running)
        self._restart()
        self._observe(self._environments.observation)

        rows, scale = [], self._scale.value
        while self._updates < (self.step - settings.learning_starts) // settings.update_every:
            if self._updates % settings.target_every == 0:  # the first too, as the weights may be a warm start
                self._target.load_state_dict(self.network.state_dict())
            self.network.train()
            loss, mean_q = self._loss(scale)
            self.network.eval()
            self._optimiser.descend(loss, self.step)
            self._updates += 1
            rows.append({"loss": loss.item(), "mean_q": scale * mean_q.item(), "epsilon": epsilon})
        return rows

    @torch.no_grad()
    def _explore(self, epsilon: float) -> Array:
        observation, mask = self._environments.observation, self._environments.mask
        best, self._memory = self.network.act(torch.as_tensor(observation), torch.as_tensor(mask), self._memory)
        random = (self._rng.random(mask.shape) + mask).argmax(-1)
        return np.where(self._rng.random((len(mask), 1)) < epsilon, random, best.numpy(force=True))

    def _restart(self) -> None:
        if len(ended := np.flatnonzero(~self._environments.running)):
            self._environments.restart(self._seeds())
            self._replay.begin(ended)
            self._memory[ended] = 0


class DQN(QLearner[DQNSettings, QNetwork]):
    settings_type = DQNSettings

    @staticmethod
    def _agent(
        encoder: Callable[[], Encoder], actions: DiscreteActions | ContinuousActions, settings: DQNSettings
    ) -> QNetwork:
        return QNetwork(encoder(), discrete(actions), settings.dueling)

    def _loss(self, scale: float) -> tuple[Tensor, Tensor]:
        settings = self._settings
        batch = self._replay.transitions(settings.batch_size, settings.n_step, settings.discount, self._rng)
        with torch.no_grad():
            q_next = self._target(batch.observation_next)
            target_t = q_target(
                reward_t=batch.reward / scale,
                discount_t=batch.discount,
                q_next=q_next,
                selector_next=self.network(batch.observation_next) if settings.double else q_next,
                mask_next=batch.mask_next,
                branches=settings.branch_targets,
            )
        q_t = chosen(self.network(batch.observation), batch.action)
        return q_loss(q_t=q_t, target_t=target_t, huber=settings.huber).mean(), q_t.detach().mean()


def discrete(actions: DiscreteActions | ContinuousActions) -> DiscreteActions:
    if isinstance(actions, ContinuousActions):
        raise InputError(f"its actions are continuous, {actions.space}; Q-learning needs discrete ones, so use ppo")
    return actions

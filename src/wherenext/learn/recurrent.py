"""Recurrent DQN (Hausknecht and Stone, 2015)."""

from __future__ import annotations

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn

from wherenext.learn.agent import Agent
from wherenext.learn.dqn import QLearner, QSettings, discrete
from wherenext.learn.encoders import Encoder
from wherenext.learn.heads import QHead
from wherenext.learn.learner import Width
from wherenext.learn.losses import q_loss
from wherenext.learn.spaces import ContinuousActions, DiscreteActions
from wherenext.learn.targets import best_allowed, chosen, q_target


class RecurrentSettings(QSettings):
    fixed = QSettings.fixed | {"memory"}

    hidden: tuple[Width, ...] = Field((64,), max_length=32)
    memory: Width = 64
    """The width of the LSTM."""
    batch_size: int = Field(16, ge=1, le=2**16)
    """Sequences in a batch."""
    sequence_length: int = Field(16, ge=1, le=10_000)
    """The most steps in a sequence from replay, and so about how far back the agent can learn to look."""


class RecurrentQNetwork(Agent):
    def __init__(self, encoder: Encoder, actions: DiscreteActions, memory: int, dueling: bool) -> None:
        super().__init__()
        self.encoder, self.memory_size = encoder, 2 * memory
        self.lstm = nn.LSTM(encoder.features, memory, batch_first=True)
        self.head = QHead(encoder.features + memory, actions, dueling)

    def forward(self, observation: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """[batch, time, ...] -> values, [batch, time, branches, choices], and the memory after the last step."""
        features = self.encoder(observation.flatten(0, 1)).unflatten(0, observation.shape[:2])
        state = None if memory is None else tuple(half.contiguous() for half in memory[None].chunk(2, dim=-1))
        recalled, state = self.lstm(features, state)
        return self.head(torch.cat([features, recalled], dim=-1)), torch.cat(state, dim=-1)[0]

    def act(self, observation: Tensor, mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        q, memory = self(observation[:, None], memory)
        return best_allowed(q[:, 0], mask), memory

    def arguments(self, observation: Tensor) -> tuple[Tensor, ...]:
        return (observation[:, None],)


class RecurrentDQN(QLearner[RecurrentSettings, RecurrentQNetwork]):
    settings_type = RecurrentSettings

    @staticmethod
    def _agent(
        encoder: Callable[[], Encoder], actions: DiscreteActions | ContinuousActions, settings: RecurrentSettings
    ) -> RecurrentQNetwork:
        return RecurrentQNetwork(encoder(), discrete(actions), settings.memory, settings.dueling)

    def _loss(self, scale: float) -> tuple[Tensor, Tensor]:
        """Targets look one step ahead, and padding is left out."""
        settings = self._settings
        batch = self._replay.sequences(settings.batch_size, settings.sequence_length, self._rng)
        q, target_q = self.network(batch.observation)[0], self._target(batch.observation)[0]
        target_t = q_target(
            reward_t=batch.reward / scale,
            discount_t=settings.discount * ~batch.terminated,
            q_next=target_q[:, 1:],
            selector_next=(q if settings.double else target_q)[:, 1:],
            mask_next=batch.mask[:, 1:],
            branches=settings.branch_targets,
        )
        q_t = chosen(q[:, :-1], batch.action)[batch.taken]
        return q_loss(q_t=q_t, target_t=target_t[batch.taken], huber=settings.huber).mean(), q_t.detach().mean()

"""Proximal policy optimisation (Schulman et al., 2017), for discrete and continuous actions."""

from __future__ import annotations

from statistics import fmean

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.learn.actor_critic import Experience, PolicyLearner, PolicySettings
from wherenext.learn.losses import clipped_loss
from wherenext.runs.metrics import Row


class PPOSettings(PolicySettings):
    learning_rate: PositiveFloat = 2e-3
    rollout: int = Field(32, ge=1, le=2**16)
    """Steps of each environment between rounds of updates."""
    epochs: PositiveInt = 8
    batch_size: PositiveInt = 256
    clip: float = Field(0.2, gt=0, le=1)
    trace: float = Field(0.9, ge=0, le=1)
    """The lambda of generalised advantage estimation."""


class PPO(PolicyLearner[PPOSettings]):
    settings_type = PPOSettings

    def _learn(self) -> list[Row]:
        settings, steps, noises = self._settings, [], self._noises()
        for _ in range(settings.rollout):
            steps.append(self._follow_policy(noises))
            self._environments.restart(self._seeds())
        experience, mean_value = self._estimate_advantages(steps, settings.trace)

        updates = []
        for _ in range(settings.epochs):
            for rows in torch.as_tensor(self._rng.permutation(len(experience.action))).split(settings.batch_size):
                batch = Experience(*(part.index_select(0, rows) for part in experience))
                updates.append(self._update(batch, self._surrogate))
        return [{key: fmean(update[key] for update in updates) for key in updates[0]} | {"mean_value": mean_value}]

    def _surrogate(self, log_p: Tensor, batch: Experience) -> Tensor:
        return clipped_loss(
            log_p_t=log_p, old_log_p_t=batch.log_p, advantage_t=batch.advantage, clip=self._settings.clip
        )

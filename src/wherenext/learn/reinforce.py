"""REINFORCE (Williams, 1992), with a learned value as its baseline."""

from __future__ import annotations

from pydantic import PositiveFloat, PositiveInt

from wherenext.learn.actor_critic import PolicyLearner, PolicySettings
from wherenext.learn.losses import reinforce_loss
from wherenext.runs.metrics import Row


class ReinforceSettings(PolicySettings):
    """An update learns from one whole episode of each environment."""

    steps: PositiveInt = 2_000_000
    evaluate_every: PositiveInt = 20_000
    learning_rate: PositiveFloat = 5e-3


class Reinforce(PolicyLearner[ReinforceSettings]):
    settings_type = ReinforceSettings

    def _learn(self) -> list[Row]:
        steps, noises = [], self._noises()
        while self._environments.running.any():
            steps.append(self._follow_policy(noises))
        experience, mean_value = self._estimate_advantages(steps, trace=1)
        self._environments.restart(self._seeds())
        measured = self._update(
            experience, lambda log_p, batch: reinforce_loss(log_p_t=log_p, advantage_t=batch.advantage)
        )
        return [measured | {"mean_value": mean_value}]

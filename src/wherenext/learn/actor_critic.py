"""What REINFORCE and PPO share: a policy with a value function, and experience gathered by following it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wherenext.learn.agent import Agent
from wherenext.learn.encoders import Encoder, orthogonal
from wherenext.learn.heads import CategoricalHead, GaussianHead
from wherenext.learn.learner import Learner, LearnerSettings, Problem
from wherenext.learn.losses import value_loss
from wherenext.learn.spaces import Array, ContinuousActions, DiscreteActions
from wherenext.learn.targets import advantages
from wherenext.runs.metrics import Row


class PolicySettings(LearnerSettings):
    fixed = LearnerSettings.fixed | {"shared_encoder"}

    steps: PositiveInt = 500_000
    evaluate_every: PositiveInt = 2048
    activation: Literal["relu", "tanh"] = "tanh"
    max_gradient_norm: PositiveFloat = 0.5
    shared_encoder: bool = False
    """One encoder for the policy and the value. It halves the cost of a large one."""
    value_weight: NonNegativeFloat = 1.0
    entropy_weight: NonNegativeFloat = 0.005
    scale_rewards: bool = True
    noise_correlation: float = Field(0.0, ge=0, lt=1)
    """How much of an action's noise carries over to the next step. Noise that lasts explores further."""


class ActorCritic(Agent):
    def __init__(
        self, encoder: Callable[[], Encoder], actions: DiscreteActions | ContinuousActions, shared: bool
    ) -> None:
        super().__init__()
        self.encoder, self.value_encoder = encoder(), None if shared else encoder()
        features = self.encoder.features
        self.policy: CategoricalHead | GaussianHead = (
            CategoricalHead(features, actions)
            if isinstance(actions, DiscreteActions)
            else GaussianHead(features, actions)
        )
        self.value = orthogonal(nn.Linear(features, 1), gain=1)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's logits or means, and the value, [batch]."""
        features = self.encoder(observation)
        value = self.value(features if self.value_encoder is None else self.value_encoder(observation))
        return self.policy(features), value.squeeze(-1)

    def act(self, observation: Tensor, mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy.mode(self.policy(self.encoder(observation)), mask), memory


class Step(NamedTuple):
    """One step of every environment, each [environments, ...]."""

    running: Array
    observation: Array
    mask: Array
    action: Array
    reward: Array
    terminated: Array
    ended: Array
    value_if_cut: Array
    """The value of the state that the step led to, where a time limit ended the episode there."""


class Experience(NamedTuple):
    """Steps to learn from, each [steps, ...]."""

    observation: Tensor
    mask: Tensor
    action: Tensor
    log_p: Tensor
    advantage: Tensor
    """Standardised."""
    returned: Tensor


PolicySettingsT = TypeVar("PolicySettingsT", bound=PolicySettings)


class PolicyLearner(Learner[PolicySettingsT, ActorCritic]):
    def __init__(self, problem: Problem, settings: PolicySettingsT) -> None:
        super().__init__(problem, settings)
        self._environments.restart(self._seeds())
        self._observe(self._environments.observation)

    @staticmethod
    def _agent(
        encoder: Callable[[], Encoder], actions: DiscreteActions | ContinuousActions, settings: PolicySettingsT
    ) -> ActorCritic:
        return ActorCritic(encoder, actions, settings.shared_encoder)

    def _noises(self) -> Iterator[Array]:
        """The noise for each step of one rollout. The next rollout starts afresh, so there is none to save."""
        return self.network.policy.noises(len(self._environments), self._settings.noise_correlation, self._rng)

    @torch.no_grad()
    def _follow_policy(self, noises: Iterator[Array]) -> Step:
        """Take a step, and leave the environments that it ends as they are."""
        environments, network = self._environments, self.network
        running, observation, mask = (
            environments.running.copy(),
            environments.observation.copy(),
            environments.mask.copy(),
        )
        output = network.policy(network.encoder(torch.as_tensor(observation)))
        action = network.policy.sample(output.numpy(force=True), mask, next(noises))
        reward, terminated = environments.step(action)

        ended, value_if_cut = ~environments.running, np.zeros_like(reward)
        if (cut := running & ended & ~terminated).any():
            value_if_cut[cut] = network(torch.as_tensor(environments.observation[cut]))[1].numpy(force=True)
        return Step(running, observation, mask, action, reward, terminated, ended, value_if_cut)

    @torch.no_grad()
    def _estimate_advantages(self, steps: list[Step], trace: float) -> tuple[Experience, float]:
        """Consecutive steps as experience, and the mean value of their states in units of reward."""
        run = Step(*map(np.stack, zip(*steps, strict=True)))
        if self._settings.scale_rewards:
            for step in steps:
                self._scale.update(step.reward, step.running, step.ended)
        scale = self._scale.value
        self._observe(run.observation[run.running])
        observation, mask, action = (
            torch.as_tensor(part[run.running]) for part in (run.observation, run.mask, run.action)
        )
        output, value = map(torch.cat, zip(*map(self.network, observation.split(512)), strict=True))

        values = np.zeros((len(steps) + 1, len(self._environments)), dtype=np.float32)
        values[:-1][run.running] = value.numpy(force=True)
        values[-1] = self.network(torch.as_tensor(self._environments.observation))[1].numpy(force=True)
        estimates = advantages(
            reward_t=run.reward / scale,
            discount_t=np.float32(self._settings.discount) * ~run.terminated,
            value_t=values[:-1],
            value_next=np.where(run.ended, run.value_if_cut, values[1:]),
            ended_t=run.ended,
            trace=trace,
        )
        advantage = torch.as_tensor(estimates[run.running])
        standardised = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        log_p, _ = self.network.policy.log_prob_and_entropy(output, mask, action)
        return Experience(
            observation, mask, action, log_p, standardised, advantage + value
        ), scale * value.mean().item()

    def _update(self, batch: Experience, policy_loss: Callable[[Tensor, Experience], Tensor]) -> Row:
        """One gradient step. `policy_loss` is given the log probabilities that the batch's actions have now."""
        output, value = self.network(batch.observation)
        log_p, entropy = self.network.policy.log_prob_and_entropy(output, batch.mask, batch.action)
        critic = self._settings.value_weight * value_loss(value_t=value, return_t=batch.returned)
        loss = (policy_loss(log_p, batch) + critic - self._settings.entropy_weight * entropy).mean()
        self._optimiser.descend(loss, self.step)
        return {"loss": loss.item(), "entropy": entropy.mean().item()}

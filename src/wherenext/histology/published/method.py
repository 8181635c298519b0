"""SaNet and DeNet, trained together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss
from torch.nn.utils import parameters_to_vector

from wherenext.histology.calibration import believe, calibrate
from wherenext.histology.data.balance import balance
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.lens import PLAIN, Variant, draw_stains
from wherenext.histology.data.splits import Split
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Finding
from wherenext.histology.method import Method
from wherenext.histology.published.networks import SaNetDeNet
from wherenext.histology.published.proposing import Cutter, Proposals, draw_chances, propose
from wherenext.histology.published.rules import PublishedSettings, mean_log_probability, reward, vote
from wherenext.learn.losses import reinforce_loss
from wherenext.learn.optimiser import Optimiser, OptimiserSettings
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import Trainer, seeded
from wherenext.study.tracking import Track

_SMOOTHING = 0.1
"""How far each step moves the running loss and the reward's baseline."""


class Published(Method[PublishedSettings]):
    settings_type = PublishedSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "tiny": {"steps": 4, "evaluate_every": 100, "width": 2, "patch": 32, "reward_batches": 1},
        "published": {"width": 64, "epochs": 30, "reward_batches": 4, "threads": 2},
    }
    network: SaNetDeNet

    def __init__(self, settings: PublishedSettings, classes: Sequence[str], encoder: nn.Module | None = None) -> None:
        super().__init__(settings, classes)
        with seeded(settings.seed):
            self.network = SaNetDeNet(len(classes), settings.width)

    @classmethod
    def settle(cls, settings: PublishedSettings, collection: Collection) -> tuple[PublishedSettings, Collection]:
        share = 1 - settings.validation_share - settings.test_share
        epoch = math.ceil(share * len(collection.entries) / settings.batch_size)
        due = {"steps": settings.epochs * epoch, "evaluate_every": epoch}
        settled = {key: getattr(settings, key) if key in settings.model_fields_set else due[key] for key in due}
        settled["horizon"] = settings.horizon or settled["steps"]
        return settings.model_copy(update=settled), collection.at_least(settings.patch)

    def trainer(self, collection: Collection, split: Split, track: Track) -> Trainer:
        return _Together(self, collection, split)

    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        cutters = [Cutter(tissue, self.settings) for tissue in tissues]
        proposals = self.propose_alike(cutters)
        beliefs = believe(mean_log_probability(proposals.logits), self.network.temperature, self.ceiling)
        equal = [1 / self.settings.patches] * self.settings.patches
        found = zip(beliefs, vote(proposals.logits), cutters, proposals.rounds, proposals.glimpses, strict=True)
        return [Finding(p, int(choice), n * cutter.cost, glimpses, equal) for p, choice, cutter, n, glimpses in found]

    def propose_alike(self, cutters: Sequence[Cutter]) -> Proposals:
        """With the same draws for every image, so that no answer depends on its batch."""
        chances = draw_chances(1, self.settings, np.random.default_rng(self.settings.seed))
        return propose(self.network, cutters, chances.repeat(len(cutters), axis=1), self.settings)

    def sample(self) -> tuple[Tensor, ...]:
        patches = np.random.default_rng(0).random((2, 3, self.settings.patch, self.settings.patch), np.float32)
        return torch.as_tensor(patches), torch.full((2, 2), 0.5)


class _Together(Stateful):
    """SaNet takes a step on each batch. DeNet gathers each step's REINFORCE gradient, and follows it once an epoch."""

    saved = ("step", "network", "_rng", "_optimiser", "_policy_optimiser", "_gradient", "_baseline", "_accuracies")

    def __init__(self, method: Published, collection: Collection, split: Split) -> None:
        settings = method.settings
        self.network, self.sample, self.step = method.network, method.sample, 0
        self._method, self._settings, self._collection = method, settings, collection
        self._examples, self._validation = balance(collection, split.training, settings), split.validation
        self._epoch = math.ceil(len(self._examples.rows) / settings.batch_size)
        self._rng = np.random.default_rng(settings.seed)
        self._optimiser = Optimiser(self.network.sanet, settings)
        self._policy = list(self.network.denet.parameters())
        rate = OptimiserSettings.model_validate({"learning_rate": settings.policy_learning_rate})
        self._policy_optimiser = Optimiser(self.network.denet, rate)
        self._gradient = torch.zeros_like(parameters_to_vector(self._policy))
        self._baseline: float | None = None
        self._accuracies: list[float] = []

    def advance(self) -> list[Row]:
        settings, examples = self._settings, self._examples
        drawn = examples.draw(settings.batch_size, self._rng)
        variants = [Variant(int(turn), draw_stains(settings.stain, self._rng)) for turn in examples.turns[drawn]]
        proposals = self._propose(examples.rows[drawn], variants)

        logits = self.network.sanet.train()(proposals.patches.flatten(0, 1))[0].unflatten(0, (len(drawn), -1))
        losses = nll_loss(mean_log_probability(logits), self._labels(examples.rows[drawn]), reduction="none")
        loss = (losses * examples.weights[drawn]).mean()
        self._optimiser.descend(loss, self.step)
        self.step += 1

        progress = min(1.0, self.step / (settings.horizon or settings.steps))
        earned = self._reward(progress)
        self._credit(proposals.log_probability, earned)
        history = self.network.denet.history
        history[0], history[1] = progress, history[1].lerp(loss.detach(), _SMOOTHING)
        if self.step % self._epoch == 0:
            self._end_epoch()
        return [{"loss": loss.item(), "policy_reward": earned, "proposals": float(np.mean(proposals.rounds))}]

    @torch.no_grad()
    def evaluate(self) -> Row:
        batches = np.array_split(self._validation, math.ceil(len(self._validation) / 8))
        logits = torch.cat([self._propose(rows, alike=True).logits for rows in batches])
        figures = calibrate(mean_log_probability(logits), self.network.temperature, self._collection, self._validation)
        return figures | {"accuracy": (vote(logits) == self._labels(self._validation)).float().mean().item()}

    @torch.no_grad()
    def _reward(self, progress: float) -> float:
        rows = self._rng.choice(self._validation, self._settings.reward_batches * self._settings.batch_size)
        logits, labels = self._propose(rows).logits, self._labels(rows)
        self._accuracies.append((vote(logits) == labels).float().mean().item())
        loss = nll_loss(mean_log_probability(logits), labels).item()
        return reward(accuracy=self._accuracies[-1], loss=loss, progress=progress)

    def _credit(self, log_probability: Tensor, earned: float) -> None:
        baseline = earned if self._baseline is None else self._baseline
        if log_probability.requires_grad:  # with one patch and no free round, there was no choice
            loss = reinforce_loss(log_p_t=log_probability, advantage_t=torch.tensor(earned - baseline))
            self._gradient += parameters_to_vector(torch.autograd.grad(loss, self._policy, materialize_grads=True))
        self._baseline = baseline + _SMOOTHING * (earned - baseline)

    def _end_epoch(self) -> None:
        # This has the gathered gradient as its own.
        self._policy_optimiser.descend(parameters_to_vector(self._policy) @ self._gradient / self._epoch, self.step)
        history = self.network.denet.history
        history[2] = max(history[2].item(), float(np.mean(self._accuracies)))
        self._gradient, self._accuracies = torch.zeros_like(self._gradient), []

    def _propose(self, rows: Rows, variants: Sequence[Variant] = (), alike: bool = False) -> Proposals:
        with ExitStack() as stack:
            tissues = [stack.enter_context(self._method.open(self._collection.specimens[row])) for row in rows]
            shown = zip(tissues, variants or [PLAIN] * len(rows), strict=True)
            cutters = [Cutter(tissue, self._settings, variant) for tissue, variant in shown]
            if alike:
                return self._method.propose_alike(cutters)
            return propose(self.network, cutters, draw_chances(len(rows), self._settings, self._rng), self._settings)

    def _labels(self, rows: Rows) -> Tensor:
        return torch.as_tensor(self._collection.labels[rows])

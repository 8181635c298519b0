"""A method with its data, for the supervised loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from wherenext.demos.dataset import Case, Dataset
from wherenext.demos.methods.method import Method
from wherenext.runs.metrics import Row


class DemoTask:
    def __init__(
        self, method: Method[Any], dataset: Dataset, training: Sequence[Case], validation: Sequence[Case], prompts: int
    ) -> None:
        self.network, self.sample = method.network, method.sample
        self.state_dict, self.load_state_dict = method.state_dict, method.load_state_dict
        self._method, self._dataset, self._prompts = method, dataset, prompts
        self._training, self._validation = training, validation
        actions = method.demonstrated(training).numpy(force=True)
        chances = 1 / np.bincount(actions)[actions] if method.settings.balance else np.ones(len(actions))
        self._chances = chances / chances.sum()

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        self._method.before_step(step)
        drawn = rng.choice(len(self._training), self._method.settings.batch_size, p=self._chances)
        return self._method.loss(self._dataset, [self._training[index] for index in drawn], rng), {}

    def evaluate(self) -> Row:
        self._method.before_evaluation(self._dataset, self._training)
        verdicts = self._method.judge(self._dataset, self._validation, self._prompts)
        right = [verdict.matches(case.observation) for verdict, case in zip(verdicts, self._validation, strict=True)]
        return {"score": float(np.mean(right))}

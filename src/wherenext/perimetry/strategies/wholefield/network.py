"""The network that turns the evidence at all locations into a prior for each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Array, Namespace, float32, softmax
from wherenext.perimetry.core.scale import LEVELS, MAX_DB

LEAST_WEIGHT = 1e-20
"""The floor on a likelihood whose largest value is about 1. It keeps float32 clear of subnormal numbers."""

Weights = Mapping[str, Array]
"""By the names that a checkpoint gives them."""
Watch = Callable[[str, Array], object]
"""A function that is called with each layer's name and output."""


def rescale(xp: Namespace, weight: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Scale to a sum of 1, with a floor so that no run of answers can underflow to nothing."""
    return xp.maximum(weight / xp.sum(weight, axis=axis, keepdims=True), LEAST_WEIGHT)


class _Block(NamedTuple):
    name: str
    mixing: Array
    """How each of the first channels is passed between locations, [channels, sender, receiver]."""
    expand: Array
    """From a location's own channels and then those that it hears."""
    bias: Array
    update: Array


class _Stage(NamedTuple):
    name: str
    summaries: Array
    read: Array
    blocks: list[_Block]
    write: Array


class Network:
    """Learned message passing over a visual field.

    A location's posterior is its own exact likelihood times a prior that the rest of the field implies, and this
    network supplies the prior. It works in stages. Each one summarises the current posteriors, passes the summaries
    between locations and revises the priors, so that the next starts from better posteriors.

    Only three of the weights belong to a grid: `place` embeds each location, `kernels` average over the others, and
    `population` is the prior before anything is known.

    Inside, arrays are [channels or levels, exams x locations]. In that order a mix of channels and a mix of locations
    are both plain matrix products, and sums over levels run along whole rows.
    """

    def __init__(self, xp: Namespace, weights: Weights, stages: int, blocks: int) -> None:
        self.xp = xp
        self._population, self._floor = weights["population"], weights["floor"][:, None]
        self._place, self._age = xp.squeeze(weights["place"], axis=1).mT, weights["age"].mT
        self._history = xp.matmul(weights["history"], weights["last_exam"]).mT

        def block(name: str) -> _Block:
            blend, expand, *rest = (weights[f"{name}.{part}"] for part in ("blend", "expand", "bias", "update"))
            hearing = float32(xp, np.eye(expand.shape[0], blend.shape[0]))
            mixing = xp.tensordot(blend, weights["kernels"], axes=1)
            return _Block(name, mixing, xp.concat([expand, hearing], axis=1), *rest)

        def stage(name: str) -> _Stage:
            write = xp.matmul(weights[f"{name}.curves"].mT, weights[f"{name}.write"])
            inner = [block(f"{name}.blocks.{number}") for number in range(blocks)]
            return _Stage(name, weights[f"{name}.summaries"], weights[f"{name}.read"], inner, write)

        self._stages = [stage(f"stages.{number}") for number in range(stages)]

    def context(self, age: Array, previous: Array) -> Array:
        """What is known before any answer, [exams, locations, channels].

        `age` is years, [exams], and `previous` is the last exam in dB, [exams, locations]. Either may be NaN.
        """
        xp, unknown = self.xp, self.xp.isnan(age)
        years = xp.where(unknown, 0.0, xp.clip((age - 60) / 30, -2.0, 2.0))
        patient = xp.matmul(xp.stack([years, xp.astype(unknown, age.dtype)], axis=1), self._age)
        level = xp.where(xp.isnan(previous), float(len(LEVELS)), xp.round(xp.clip(previous, 0.0, float(MAX_DB))))
        history = xp.take(self._history, xp.reshape(xp.astype(level, xp.int64), (-1,)), axis=0)
        return self._place + patient[:, None, :] + xp.reshape(history, (*previous.shape, -1))

    def prior(self, likelihood: Array, context: Array, watch: Watch | None = None) -> Array:
        """What the context and the rest of the field imply at each location. Both are [exams, locations, levels]."""
        xp, (exams, size, levels) = self.xp, likelihood.shape
        hidden = xp.reshape(context, (exams * size, -1)).mT
        prior = self._population
        for stage in self._stages:
            weight = xp.reshape(prior * likelihood, (-1, levels)).mT
            hidden = xp.matmul(stage.read, self._summarise(stage, weight)) + hidden
            for block in stage.blocks:
                hidden = self._pass_messages(block, hidden, size)
                if watch:
                    watch(block.name, xp.reshape(hidden, (-1, exams, size)))
            revised = softmax(xp, xp.matmul(stage.write, hidden), axis=0) + self._floor
            prior = xp.reshape(revised.mT, likelihood.shape)
            if watch:
                watch(stage.name, prior)
        return prior

    def _summarise(self, stage: _Stage, weight: Array) -> Array:
        """The log of each posterior's spread, its first two moments, and its tail masses. It needn't sum to 1."""
        xp = self.xp
        totals = xp.matmul(stage.summaries, weight)
        means = totals[1:, :] / totals[:1, :]
        first, second = means[:1, :], means[1:2, :]
        return xp.concat([0.5 * xp.log(second - first * first + 0.01) + 1, means])

    def _pass_messages(self, block: _Block, hidden: Array, size: int) -> Array:
        """A residual step. Half of the channels also hear from other locations, each by its own blend of kernels."""
        xp, half = self.xp, block.mixing.shape[0]
        heard = xp.matmul(xp.reshape(hidden[:half, :], (half, -1, size)), block.mixing)
        inner = xp.matmul(block.expand, xp.concat([hidden, xp.reshape(heard, (half, -1))])) + block.bias
        return xp.matmul(block.update, xp.maximum(inner, 0.0)) + hidden

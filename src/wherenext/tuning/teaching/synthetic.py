"""Made-up families of tuning tasks, with the shapes that real ones have: bowls, ridges, cliffs, plateaus and noise."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.special import expit

from wherenext.tuning.agent.candidates import every_point, scattered
from wherenext.tuning.history import History
from wherenext.tuning.space import Floats, Space, stated_space

_WAVES, _RIDGES = 32, 4
_MOST_ROWS = 500


@dataclass(frozen=True)
class Landscape:
    """A score for each point of a space. `genes` are standard normal, and all that differs within a family."""

    space: Space
    style: int
    """The seed of what a family shares."""
    genes: Floats

    @classmethod
    def draw(cls, space: Space, rng: np.random.Generator) -> Landscape:
        return cls(space, int(rng.integers(2**63)), rng.standard_normal((3, len(space.owners) + _WAVES + _RIDGES)))

    def relative(self, kinship: float, rng: np.random.Generator) -> Landscape:
        """Another whose genes have this correlation with ours."""
        return replace(
            self, genes=kinship * self.genes + np.sqrt(1 - kinship**2) * rng.standard_normal(self.genes.shape)
        )

    def __call__(self, points: Floats, rng: np.random.Generator) -> Floats:
        space, style = self.space, np.random.default_rng(self.style)
        reference = space.deactivate(scattered(space, 64, style))
        x = space.embed(np.concatenate([reference, points]))
        x -= x[:64].mean(0)
        columns = x.shape[1]
        own, waves, ridges = np.split(self.genes, [columns, columns + _WAVES], axis=1)
        relevance = np.exp(
            style.normal(0, style.uniform(0.3, 1.2), len(space.names)) + 0.3 * own[1, : len(space.names)]
        )
        relevance = (relevance / np.sqrt(np.square(relevance).sum()))[space.owners]

        bowl = -(abs((x - style.uniform(0.15, 0.4) * own[0]) * relevance) ** style.uniform(1.2, 2.5)).sum(1)
        phases = (x * relevance) @ style.standard_normal((columns, _WAVES)) * style.uniform(3, 12)
        bumps = np.cos(phases) @ waves[0] + np.sin(phases) @ waves[1]
        directions = (
            style.standard_normal((columns, _RIDGES)) * (style.random((columns, _RIDGES)) < 0.6) * relevance[:, None]
        )
        along = x @ (directions / (1e-9 + np.linalg.norm(directions, axis=0))) + 0.15 * ridges[0]
        cliffs = -expit((along - style.uniform(0, 0.35, _RIDGES)) * style.uniform(5, 30, _RIDGES)) @ np.exp(
            0.5 * ridges[1]
        )
        valley = -(abs(along[:, 0] - 0.1 * ridges[2, 0]) ** 1.5)

        def standard(values: Floats) -> Floats:
            return (values - float(values[:64].mean())) / float(
                values[:64].std() + 1e-3 * abs(values[:64]).max() + 1e-9
            )

        parts = np.stack([standard(part) for part in (bowl, bumps, cliffs, valley)], axis=1)
        height = standard(parts @ (style.dirichlet([1.5, 1, 1, 0.7]) * np.exp(0.3 * ridges[2])))
        match style.integers(4):
            case 0:  # chance accuracy below, and diminishing returns above
                height = standard(expit(style.uniform(1, 4) * (height + 0.5 * own[2, 0])) + 0.02 * height)
            case 1:  # a loss that can explode
                height = standard(-np.exp(-style.uniform(0.3, 1.2) * height.clip(min=-6)))
        return np.asarray(height[64:] + 10 ** style.uniform(-2.5, -0.6) * rng.standard_normal(len(points)))


def random_space(rng: np.random.Generator) -> Space:
    distributions: dict[str, BaseDistribution] = {}
    when, gridded = {}, rng.random() < 0.35
    for index in range(int(rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 10]))):
        name, kind = f"p{index}", rng.random()
        choices = [key for key, each in distributions.items() if isinstance(each, CategoricalDistribution)]
        if choices and rng.random() < 0.4:
            when[name] = {choices[-1]: [0] if rng.random() < 0.5 else [1]}
        if kind < 0.2 and index < 4:
            distributions[name] = CategoricalDistribution(range(rng.integers(2, 5)))
        elif gridded or kind < 0.35:
            distributions[name] = IntDistribution(0, int(rng.integers(3, 15)))
        else:
            distributions[name] = FloatDistribution(0, 1)
    return stated_space(distributions, when)


def random_family(rng: np.random.Generator, tasks: int) -> tuple[History, dict[str, Landscape]]:
    """A table of tasks, tried on one grid or on points of their own. In some families, none is like another."""
    space = random_space(rng)
    while (grid := every_point(space, np.full(len(space.names), np.nan), _MOST_ROWS)) is not None and len(grid) < 40:
        space = random_space(rng)
    ancestor, kinship = Landscape.draw(space, rng), rng.choice([0, 0.5, 0.7, 0.85, 0.93, 0.98])
    landscapes, names, trials, scores = {}, [], [], []
    for task in (f"task {number}" for number in range(tasks)):
        points = space.deactivate(scattered(space, _MOST_ROWS, rng)) if grid is None else grid
        landscapes[task] = ancestor.relative(kinship, rng) if kinship else Landscape.draw(space, rng)
        names += [task] * len(points)
        trials += space.decode_all(points)
        scores.append(landscapes[task](points, rng))
    return History("synthetic", np.array(names), trials, np.concatenate(scores), space), landscapes

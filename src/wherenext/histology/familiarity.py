"""Whether an image is one that a run can judge, and if not, why."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.histology.data.appearance import Appearance, is_grey

Floats = NDArray[np.float64]

_UNCHECKED = (
    "This run was stored without a record of its training images, so it can't tell an image that is unlike them. "
    "Only focus, strong noise and ink are checked. Train it again for the rest."
)
_FOLDS, _COMPONENTS, _RIDGE = 10, 32, 0.3
_MARGIN = 1.2
"""How far past nearly all of the held-out training cases an image must lie."""
_STRAY = 3
"""A training case is a stray if it lies this many times as far out as the median one."""


class Cloud(NamedTuple):
    """Where the training images lie, by a shrunken Mahalanobis distance (Lee et al., 2018)."""

    mean: Floats
    scale: Floats
    axes: Floats
    """[components, width], each as long as the share of the squared distance along it that is forgiven."""
    reach: float = math.inf

    @classmethod
    def of(cls, points: Floats, groups: NDArray[np.intp], least_sd: float) -> Cloud:
        """The reach comes from cases that are held out in turn, as a new patient differs more than a new image."""
        reach = _MARGIN * (1 + 2 / len(set(groups))) * np.quantile(cls._held_out(points, groups, least_sd), 0.97)
        return cls._around(points, least_sd)._replace(reach=float(reach))

    @classmethod
    def without_strays(cls, points: Floats, groups: NDArray[np.intp], least_sd: float) -> Cloud:
        """For feature bags, which have no other check: one stray among them would stretch the reach over anything."""
        distances = cls._held_out(points, groups, least_sd)
        usual = distances <= _STRAY * np.median(distances)
        return cls.of(*((points[usual], groups[usual]) if len(set(groups[usual])) > 1 else (points, groups)), least_sd)

    def distance(self, points: Floats) -> Floats:
        offsets = (points - self.mean) / self.scale
        return np.sqrt((np.square(offsets).sum(-1) - np.square(offsets @ self.axes.T).sum(-1)).clip(min=0))  # type: ignore[no-any-return]

    @classmethod
    def _held_out(cls, points: Floats, groups: NDArray[np.intp], least_sd: float) -> Floats:
        folds, distances = np.unique(groups, return_inverse=True)[1] % _FOLDS, np.zeros(len(points))
        for fold in np.unique(folds):
            distances[folds == fold] = cls._around(points[folds != fold], least_sd).distance(points[folds == fold])
        return distances

    @classmethod
    def _around(cls, points: Floats, least_sd: float) -> Cloud:
        mean, sd = points.mean(0), points.std(0)
        scale = sd + 0.1 * sd.mean() + least_sd
        offsets = (points - mean) / scale / math.sqrt(len(points))
        variances, mixes = (part[..., -_COMPONENTS:] for part in np.linalg.eigh(offsets @ offsets.T))
        return cls(mean, scale, mixes.T @ offsets / np.sqrt(variances.clip(min=0) + _RIDGE)[:, None])


@dataclass(frozen=True)
class Familiarity:
    """The limits of what a run can judge. The defaults are those that need no training images."""

    least_sharpness: float = 0.16
    most_grain: float = 45.0
    most_ink: float = 0.01
    colours: Cloud | None = None
    features: Cloud | None = None
    scaled: bool = True
    """Whether the run knows the resolution that it was trained at."""
    unscaled: bool = True
    """Whether it was trained on any image of unknown resolution."""

    @classmethod
    def of(cls, appearances: Sequence[Appearance], features: Floats | None, groups: NDArray[np.intp]) -> Familiarity:
        """From the training and validation images. What they show as a matter of course is never a fault."""
        of_bags = appearances[0].colours is None
        cloud = None if features is None else (Cloud.without_strays if of_bags else Cloud.of)(features, groups, 1e-6)
        if of_bags:
            return cls(features=cloud)
        sharpness, grain, ink = np.nan_to_num([(each.sharpness, each.grain, each.ink) for each in appearances]).T
        usually_tissue = np.mean([each.tissue for each in appearances]) > 0.9
        return cls(
            min(cls.least_sharpness, 0.9 * float(np.quantile(sharpness, 0.02))),
            1.5 * float(np.quantile(grain, 0.98)),  # 0 for real tissue, so that the faintest noise is told from it
            max(cls.most_ink, 1.5 * float(np.quantile(ink, 0.98))) if usually_tissue else math.inf,
            Cloud.of(np.array([each.colours for each in appearances]), groups, 0.01),
            cloud,
            any(each.scaled for each in appearances),
            not all(each.scaled for each in appearances),
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Familiarity:
        clouds: dict[str, Any] = {name: Cloud(*state[name]) for name in ("colours", "features") if state.get(name)}
        return cls(**state | clouds)

    @property
    def is_fitted(self) -> bool:
        return bool(self.colours or self.features)

    def cautions(self, appearance: Appearance) -> list[str]:
        blind = appearance.colours is not None and math.isnan(appearance.sharpness)
        gaps = {
            _UNCHECKED: not self.is_fitted,
            "Its focus was not checked, as there was no close look.": blind,
            "A feature bag's focus, ink and resolution can't be checked.": appearance.colours is None,
        }
        return [caution for caution, applies in gaps.items() if applies]

    def objections(self, appearance: Appearance, features: Floats | None) -> list[str]:
        """Why an image can't be judged. Each reason is a fixed phrase."""
        tests = {
            "the training images' resolution is unknown, so give it as mpp": appearance.scaled and not self.scaled,
            "its resolution is unknown, so give it as scanned_mpp": appearance.scaled is False and not self.unscaled,
            "it shows ink and no tissue": not appearance.tissue and self.most_ink < 1,
            "part of it has the colours of ink": appearance.tissue and appearance.ink > self.most_ink,
            "it is out of focus": appearance.sharpness < self.least_sharpness,
            "it looks like noise": appearance.grain > self.most_grain,
            "it has no colour": bool(self.colours and is_grey(appearance.colours) and not is_grey(self.colours.mean)),
            "its colours are unlike the training images'": _outside(self.colours, appearance.colours),
            "its features are unlike the training images'": _outside(self.features, features),
        }
        return [reason for reason, failed in tests.items() if failed]


def _outside(cloud: Cloud | None, point: Floats | None) -> bool:
    return bool(cloud and point is not None and cloud.distance(point) > cloud.reach)

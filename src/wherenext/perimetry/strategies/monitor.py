"""Judging the patient of a strategy that infers nothing about them, by letting our engine overhear the exam."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wherenext.perimetry.core.fields import Presentation
from wherenext.perimetry.core.reliability import Reliability
from wherenext.perimetry.core.strategy import BLIND_SPOT, Batch, BatchSettings
from wherenext.perimetry.strategies.checkpoints import shipped_belief
from wherenext.perimetry.strategies.wholefield.presets import Preset

_ONLY = np.array([0])
_LISTENING = Preset(cost=0, defect_weight=0, tolerance=60)
"""It chooses nothing, so it never settles, and the network can run seldom."""
_PLAINLY_BRIGHTER_DB = 10


def tell_batch(batch: Batch, location: int, flash: Presentation) -> None:
    """Hand a flash to a batch of one."""
    where, db = np.array([location]), np.array([flash.db])
    if flash.seen is None or location == BLIND_SPOT:
        batch.skip(_ONLY, where, db)
    else:
        batch.update(_ONLY, where, db, np.array([flash.seen]), np.array([flash.response_ms], dtype=np.float64))


class Monitor:
    """It does its work only when it is asked, on the flashes that are new since the last time."""

    def __init__(self, settings: BatchSettings) -> None:
        self._settings, self._told = replace(settings, previous=None, budget=None), 0
        self._batch: Batch | None = None

    def reliability(self, presentations: Sequence[Presentation]) -> Reliability:
        self._batch = self._batch or replace(shipped_belief(), preset=_LISTENING).start_batch(self._settings)
        locations = {point: location for location, point in enumerate(self._settings.grid.tested.tolist())}
        for flash in presentations[self._told :]:
            tell_batch(self._batch, locations.get(flash.point, BLIND_SPOT), flash)
        self._told, patient = len(presentations), self._batch.estimate(_ONLY).reliability
        assert patient is not None
        answered = [flash for flash in presentations if flash.point in locations and flash.seen is not None]
        return patient._replace(absent=patient.absent & _lost_sight(answered, patient.silence.item()))


def _lost_sight(answered: Sequence[Presentation], silence: int) -> bool:
    """Whether the final misses include flashes far brighter than were seen at the same point.

    Another strategy shows no flashes to check attention, so without these its run of misses may be a blind region.
    """
    seen = {flash.point: flash.db for flash in sorted(answered, key=lambda flash: flash.db) if flash.seen}
    misses = answered[len(answered) - silence :]
    return sum(flash.db <= seen.get(flash.point, 0) - _PLAINLY_BRIGHTER_DB for flash in misses) > 1

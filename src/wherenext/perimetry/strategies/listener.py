"""Letting our engine overhear any strategy's exam, to judge its patient or to say what its answers show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.draws import exam_keys
from wherenext.perimetry.core.fields import Field, Presentation
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import LIKELIHOODS
from wherenext.perimetry.core.reliability import RULED_OUT, Reliability
from wherenext.perimetry.core.strategy import BLIND_SPOT, ONLY, Batch, BatchSettings, Log, tell_batch
from wherenext.perimetry.strategies.checkpoints import shipped_belief
from wherenext.perimetry.strategies.wholefield.presets import Preset

_LISTENING = Preset(cost=0, defect_weight=0, tolerance=60)
"""It chooses nothing, so it never settles, and the network can run seldom."""
_PLAINLY_BRIGHTER_DB = 10
_BLATANT = 0.3
"""Flashes that all lie near threshold confound a lapse with a shallow curve. Only a false-positive rate of this
much stands out from that, so no lesser fault is held against the patient, and the rates are not given."""


class Listener:
    """It does its work only when it is asked, on the flashes that are new since the last time."""

    def __init__(self, settings: BatchSettings) -> None:
        self._settings, self._told = replace(settings, previous=None, budget=None, suspicion=None), 0
        self._batch: Batch | None = None

    def reliability(self, presentations: Sequence[Presentation]) -> Reliability:
        self._batch = self._batch or replace(shipped_belief(), preset=_LISTENING).start_batch(self._settings)
        locations = {point: location for location, point in enumerate(self._settings.grid.tested.tolist())}
        for flash in presentations[self._told :]:
            tell_batch(self._batch, locations.get(flash.point, BLIND_SPOT), flash)
        self._told, patient = len(presentations), self._batch.estimate(ONLY).reliability
        assert patient is not None
        answered = [flash for flash in presentations if flash.point in locations and flash.seen is not None]
        blatant, unknown = patient.false_positive > _BLATANT, np.full(1, np.nan)
        return patient._replace(
            false_positive=unknown,
            false_negative=unknown,
            doubt=np.where(blatant | (patient.doubt < RULED_OUT), patient.doubt, unknown),
            trigger_happy=np.where(blatant, patient.trigger_happy, unknown),
            absent=patient.absent & _lost_sight(answered, patient.silence.item()),
        )


def likelihoods(grid: Grid, logs: Sequence[Log]) -> Floats:
    """What each exam's answers and response times say of each threshold, with no prior, [exams, locations, levels]."""
    settings = BatchSettings(grid, exam_keys(0, range(len(logs))), np.full(len(logs), np.nan), LIKELIHOODS["clinic"])
    return replace(shipped_belief(), preset=_LISTENING).start_batch(settings).reread(logs)


def log_of(field: Field, grid: Grid) -> Log:
    """An exam's answers at the locations of this grid."""
    locations = {(x, y): location for location, (x, y) in enumerate(grid.xy.tolist())}
    rows = [
        (locations[xy], flash.db, flash.seen, flash.response_ms)
        for flash in field.presentations
        if flash.seen is not None and (xy := field.grid.points[flash.point]) in locations
    ]
    location, db, seen, ms = np.array(rows, dtype=np.float64).reshape(-1, 4).T
    return Log(location.astype(np.int64), db.astype(np.int64), seen.astype(np.bool_), ms)


def _lost_sight(answered: Sequence[Presentation], silence: int) -> bool:
    """Whether the final misses include flashes far brighter than were seen at the same point.

    Another strategy shows no flashes to check attention, so without these its run of misses may be a blind region.
    """
    seen = {flash.point: flash.db for flash in sorted(answered, key=lambda flash: flash.db) if flash.seen}
    misses = answered[len(answered) - silence :]
    return sum(flash.db <= seen.get(flash.point, 0) - _PLAINLY_BRIGHTER_DB for flash in misses) > 1

"""Our strategy at work: keep the belief, show a flash that is worth much, stop when none is worth its price."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.perimetry.arrays import MAX_DB, Bools, Ints
from wherenext.perimetry.chance import uniform
from wherenext.perimetry.grid import Grid
from wherenext.perimetry.learned.belief import Belief
from wherenext.perimetry.learned.network import BeliefNet
from wherenext.perimetry.learned.presets import Preset
from wherenext.perimetry.learned.worth import Flashing, greedy_worth, mean
from wherenext.perimetry.posterior import Estimate
from wherenext.perimetry.strategy import STOP, Briefing

Policy = Callable[[Tensor, Flashing, Preset], Tensor]
"""From posteriors, [exams, locations, levels], to what each flash is worth in dB^2, [exams, locations, stimuli]."""

SHARPNESS = 3
"""Of the locations worth their price, one is drawn with odds of its worth to this power, so none can be foreseen."""

UNWANTED_WAIT, LEAST_WORTH = 1e12, 0.01
"""The other locations wait this much longer in that draw, and no worth counts as less than this."""

UNDECIDED, MOST_CATCH_TRIALS = (0.05, 0.9), 30
"""An exam doesn't end while the probability that the patient is unreliable lies between these."""
PLAIN_DB = 18
"""A flash this much brighter than the threshold is missed only by a lapse."""


@dataclass(frozen=True)
class Learned:
    """A trained belief, with a policy and a preset."""

    grid: Grid
    network: BeliefNet
    preset: Preset
    policy: Policy = greedy_worth

    def start(self, briefing: Briefing) -> _Examiner:
        return _Examiner(self, briefing)

    def offers(self, briefing: Briefing) -> list[tuple[slice, Tensor]]:
        """All the stimuli and then every other one, each with its `Flashing.curve`.

        Every other stimulus is enough to rank locations; the chosen one then gets the best of them all.
        """
        usual = (briefing.assume.sd, briefing.brightest, briefing.dimmest) == (None, 0, MAX_DB)
        if not (usual or self.policy is greedy_worth):
            raise InputError("a learned policy knows only Henson's spread and the full 0-40 dB; use the greedy one")
        curve = replace(briefing.assume, false_positive=0, false_negative=0).likelihood[1].T
        return [
            (stimuli, torch.tensor(curve[:, stimuli].copy(), dtype=torch.float32))
            for stimuli in (slice(briefing.brightest, briefing.dimmest + 1, step) for step in (1, 2))
        ]


class _Examiner:
    """News is spread through the field as soon as it adds up to `preset.news`, and always before a stop."""

    def __init__(self, strategy: Learned, briefing: Briefing) -> None:
        self._fine, self._coarse = strategy.offers(briefing)
        self._policy, self._preset, self._keys = strategy.policy, strategy.preset.suited_to(briefing), briefing.keys
        self._belief = Belief(strategy.network, briefing)
        self._worth = np.zeros((len(briefing.keys), strategy.grid.size), dtype=np.float32)
        self._untested = np.ones(self._worth.shape, dtype=np.bool_)
        self._catch_trials = np.zeros(len(briefing.keys), dtype=np.int64)
        self._last = np.full(len(briefing.keys), STOP)

    @torch.inference_mode()
    def ask(self, exams: Ints, step: int) -> tuple[Ints, Ints]:
        news = self._belief.news[exams]
        stopping = ~self._wanted(exams).any(axis=1) & (news > 0)
        for chunk, posterior in self._belief.spread(exams[stopping | (news >= self._preset.news)], exams[stopping]):
            self._worth[chunk] = self._value(chunk, posterior, self._coarse).amax(-1).numpy(force=True)

        wanted, locations = self._wanted(exams), np.arange(self._worth.shape[1])
        chance = uniform(self._keys[exams, None], step * len(locations) + locations)
        # The shortest wait wins. If only the spot just flashed is wanted, another comes between.
        wait = -np.log1p(-chance) * np.where(wanted, 1, UNWANTED_WAIT)
        wait /= self._worth[exams].clip(min=LEAST_WORTH) ** SHARPNESS
        wait[locations == self._last[exams, None]] = np.inf
        self._last[exams] = location = wait.argmin(axis=1)
        best = self._value(exams, self._belief.posterior[exams, location, None], self._fine)[:, 0].argmax(-1)
        db = self._fine[0].start + best.numpy(force=True)

        if (done := ~wanted.any(axis=1)).any():
            location[done], db[done] = self._catch_trial(exams[done], location[done])
        return location, db

    @torch.inference_mode()
    def tell(self, exams: Ints, location: Ints, db: Ints, seen: Bools) -> None:
        posterior = self._belief.tell(exams, location, db, seen)
        self._worth[exams, location] = (
            self._value(exams, posterior[:, None], self._coarse)[:, 0].amax(-1).numpy(force=True)
        )
        self._untested[exams, location] = False

    @torch.inference_mode()
    def estimate(self, exams: Ints) -> Estimate:
        return self._belief.estimate(exams)

    def _wanted(self, exams: Ints) -> Bools:
        """The locations that are worth their price, or that have no answer yet."""
        wanted: Bools = (self._worth[exams] >= self._preset.price) | self._untested[exams]
        return wanted

    def _catch_trial(self, exams: Ints, location: Ints) -> tuple[Ints, Ints]:
        """For exams that are otherwise over: a flash whose answer is known if reliability is in doubt, else a stop.

        The preset's own are the dimmest stimulus. More take turns with the brightest, where the eye sees well.
        """
        doubt, shown, stimuli = self._belief.doubt(exams), self._catch_trials[exams], self._fine[0]
        owed = shown < self._preset.catch_trials
        needed = owed | ((doubt > UNDECIDED[0]) & (doubt < UNDECIDED[1]) & (shown < MOST_CATCH_TRIALS))
        self._catch_trials[exams] += needed
        plain = mean(self._belief.posterior[exams, location]).numpy(force=True) > stimuli.start + PLAIN_DB
        bright = plain & ~owed & (shown % 2 == 1)
        return np.where(needed, location, STOP), np.where(bright, stimuli.start, stimuli.stop - 1)

    def _value(self, exams: Ints, posterior: Tensor, offer: tuple[slice, Tensor]) -> Tensor:
        return self._policy(posterior, Flashing(*offer, self._belief.rates(exams)), self._preset)

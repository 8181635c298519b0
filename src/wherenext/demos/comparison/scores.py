"""How often a method did as the demonstrator did. There is one decision for each observation, and waits don't count."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.dataset import ACTIONS, RESPONSES, Case
from wherenext.demos.methods.method import Verdict
from wherenext.demos.splits import groups_of
from wherenext.demos.streams import TICK
from wherenext.study.intervals import Interval, bootstrap, bootstrap_mean, bootstrap_share


class Decisions:
    """Intervals come from resampling participants, together with any who share a speaker or noises."""

    def __init__(self, cases: Sequence[Case], verdicts: Sequence[Verdict]) -> None:
        self._observations = [case.observation for case in cases]
        self._groups = groups_of(cases)
        self._shown, self._chosen = (
            np.array([own.action for own in self._observations]),
            np.array([v.action for v in verdicts]),
        )
        self._seconds, self.right = np.array([verdict.seconds for verdict in verdicts]), self._shown == self._chosen

    def figures(self) -> dict[str, Interval]:
        """`delay` is the median from a response's start to its reward, where a script gives the start. A reward
        that comes before that is left out of it, and counted in `premature`.
        """
        responses = np.array([own.response for own in self._observations])
        onsets = np.array([math.nan if own.onset is None else own.onset for own in self._observations])
        rewarded = self.right & (self._shown == "reward")
        early = np.array([TICK * (own.end - own.start) for own in self._observations]) - self._seconds
        return {
            "accuracy": self._share(np.ones(len(onsets), dtype=bool)),
            **{f"{action}_recall": self._share(self._shown == action) for action in ACTIONS},
            **{f"{action}_precision": self._share(self._chosen == action) for action in ACTIONS},
            **{f"accuracy_{response}": self._share(responses == response) for response in RESPONSES},
            "seconds": bootstrap_mean(self._seconds, self._groups),
            "delay": self._median(self._seconds - onsets, rewarded & (self._seconds >= onsets)),
            "saved": self._median(early, rewarded),
            "premature": bootstrap_share(
                rewarded & (self._seconds < onsets), (rewarded & ~np.isnan(onsets)).astype(int), self._groups
            ),
        }

    def lead_over(self, other: Decisions) -> Interval:
        return bootstrap_mean(self.right.astype(float) - other.right, self._groups)

    def _share(self, among: NDArray[np.bool_]) -> Interval:
        return bootstrap_share(self.right & among, among.astype(int), self._groups)

    def _median(self, values: NDArray[np.float64], among: NDArray[np.bool_]) -> Interval:
        def median(weights: NDArray[np.float64]) -> float:
            drawn = values.repeat((weights * among).astype(int))
            return float(np.median(drawn)) if len(drawn) else math.nan

        return bootstrap(median, self._groups)

"""How often a method did as the demonstrator did.

There is one decision for each observation, and waits don't count. One that comes too soon is wrong in every figure.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.actions import Actions
from wherenext.demos.dataset import NO_RESPONSE, Case
from wherenext.demos.methods.method import Verdict
from wherenext.demos.splits import groups_of
from wherenext.study.intervals import Interval, bootstrap, bootstrap_mean, bootstrap_share


class Decisions:
    """Intervals come from resampling participants, together with any who share a speaker or noises."""

    def __init__(self, cases: Sequence[Case], verdicts: Sequence[Verdict], actions: Actions) -> None:
        self._observations, self._actions = [case.observation for case in cases], actions
        self._groups = groups_of(cases)
        self._shown = np.array([own.action for own in self._observations])
        self._chosen = np.array([verdict.action or "" for verdict in verdicts])
        self._seconds = np.array([verdict.seconds for verdict in verdicts])
        self.right = np.array([v.matches(own) for v, own in zip(verdicts, self._observations, strict=True)])

    def figures(self) -> dict[str, Interval]:
        """`delay` is the median from a response's start to the right action, where a script gives the start.
        `premature` is the share of responses that got the demonstrator's action before they began.
        `saved` is the median time by which a right answer to a response beat the demonstrator's.
        """
        responses = np.array([own.response or "" for own in self._observations])
        onsets = np.array([math.nan if own.onset is None else own.onset for own in self._observations])
        timed, early = ~np.isnan(onsets), np.array([own.seconds for own in self._observations]) - self._seconds
        answers = np.isin(self._shown, self._actions.needs_response or self._shown)
        kinds = dict.fromkeys([NO_RESPONSE, "wave", "speech", "both", *sorted(set(responses) - {""})])
        return {
            "accuracy": self._share(np.ones(len(onsets), dtype=bool)),
            **{f"{action}_recall": self._share(self._shown == action) for action in self._actions.names},
            **{f"{action}_precision": self._share(self._chosen == action) for action in self._actions.names},
            **{f"accuracy_{response}": self._share(responses == response) for response in kinds},
            "seconds": bootstrap_mean(self._seconds, self._groups),
            "delay": self._median(self._seconds - onsets, self.right & timed),
            "saved": self._median(early, self.right & answers),
            "premature": bootstrap_share(
                timed & (self._shown == self._chosen) & ~self.right, timed.astype(int), self._groups
            ),
        }

    def cautions(self) -> list[str]:
        action, count = Counter(self._shown.tolist()).most_common(1)[0]
        if self.right.sum() > count:
            return []
        return [f"Don't use this run: on held-out people it is no better than choosing {action} every time."]

    def lead_over(self, other: Decisions) -> Interval:
        return bootstrap_mean(self.right.astype(float) - other.right, self._groups)

    def _share(self, among: NDArray[np.bool_]) -> Interval:
        return bootstrap_share(self.right & among, among.astype(int), self._groups)

    def _median(self, values: NDArray[np.float64], among: NDArray[np.bool_]) -> Interval:
        def median(weights: NDArray[np.float64]) -> float:
            drawn = values.repeat((weights * among).astype(int))
            return float(np.median(drawn)) if len(drawn) else math.nan

        return bootstrap(median, self._groups)

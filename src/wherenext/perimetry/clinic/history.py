"""Which of an eye's earlier tests a follow-up uses, whether they come from files or from the server."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from wherenext.perimetry.core.history import MOST_EARLIER
from wherenext.perimetry.core.record import Record


class History(NamedTuple):
    tests: list[Record]
    """In order of time."""
    left_out: Counter[str]
    """How many were passed over, for each reason."""

    @classmethod
    def of(cls, newest_first: Iterable[Record | None], *, real: bool) -> History:
        """The latest that are fit. `None` is a damaged test, and `real` says that a person is being measured."""
        history = cls([], Counter())
        for test in newest_first:
            if test is None:
                history.left_out["damaged"] += 1
            elif real and not test.real:
                history.left_out["simulated, or a demonstration"] += 1
            elif not test.sound:
                history.left_out["unreliable or cut short"] += 1
            else:
                history.tests.insert(0, test)
            if len(history.tests) == MOST_EARLIER:
                break
        return history


def patient_key(patient: str) -> str:
    """The same for every spelling of one patient's id."""
    return patient.strip().casefold()

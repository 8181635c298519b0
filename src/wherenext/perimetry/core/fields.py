"""An exam's flashes, and its result."""

from __future__ import annotations

from dataclasses import dataclass

from wherenext.perimetry.core.arrays import Bools, Floats
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.reliability import Status


@dataclass(frozen=True)
class Stimulus:
    """A flash to show."""

    x: float
    """Degrees to the right of fixation, in the tested eye's own field."""
    y: float
    """Degrees above fixation."""
    db: int
    """Attenuation from 10,000 asb: higher is dimmer."""
    point: int
    """Its index in the arrays of the result."""


@dataclass(frozen=True)
class Presentation(Stimulus):
    """A flash that was shown."""

    seen: bool | None
    """`None` if the flash was voided."""
    response_ms: float | None


@dataclass(frozen=True, eq=False)
class Field:
    """The result of an exam. Arrays hold a value for each point of the grid, in right-eye form."""

    threshold: Floats
    """dB, or NaN in the blind spot and wherever nothing is known."""
    low: Floats
    """With `high`, a 90% interval."""
    high: Floats
    below_range: Bools
    """The threshold lies at or past the brightest stimulus, so its value is a bound or an extrapolation."""
    above_range: Bools
    """The same, past the dimmest."""
    presentations: tuple[Presentation, ...]
    complete: bool
    """The strategy ended the exam. It is false if the cap or the caller did, or if the patient stopped answering."""
    false_positive_rate: float | None
    """Inferred from the answers, as is the next. `None` if nothing was seen, or if no lapses are assumed."""
    false_negative_rate: float | None
    fixation_checks: int
    """Flashes in the blind spot that were answered."""
    fixation_losses: int
    """Those of them that were seen."""
    reliable: bool | None
    """True only on evidence, False on evidence against, and otherwise `None`."""
    status: Status
    """How the patient was doing at the last flash."""
    eye: str
    grid: Grid
    seed: int
    age: float | None
    strategy: str
    """The strategy's name."""
    weights_sha256: str | None
    db_range: tuple[int, int]
    """The brightest and the dimmest stimulus that the exam could ask for."""
    minutes: float | None
    """Its time budget, if it had one."""

    def table(self) -> list[dict[str, object]]:
        """A row for each point, as `pandas.DataFrame` takes them. x and y are in right-eye form."""
        names = ("threshold", "low", "high", "below_range", "above_range")
        shown = [flash.point for flash in self.presentations]
        return [
            {"point": point, "x": x, "y": y, "presentations": shown.count(point)}
            | {name: getattr(self, name)[point].item() for name in names}
            | {"eye": self.eye, "complete": self.complete, "reliable": self.reliable, "status": str(self.status)}
            for point, (x, y) in enumerate(self.grid.points)
        ]

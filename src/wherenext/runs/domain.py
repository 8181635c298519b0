"""What a domain offers, so that the same commands resume, inspect and test the runs of them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer


class Scores(NamedTuple):
    """How a run did on its test data."""

    figures: Mapping[str, object]
    """For `--json`."""
    summary: str
    """The same in sentences."""


NO_TEST = Scores({}, "")


class Domain(Protocol):
    """A domain's training module. Starting a run is left out, as each domain starts from other inputs."""

    def reopen(self, run: Run, layers: Sequence[Layer] = ()) -> Training:
        """Set a stored run up again on the data that it started with. `layers` are changes to its settings."""

    def network_and_sample(self, run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
        """The run's best network, and a typical batch of its arguments."""

    def conclude(self, run: Run) -> Scores:
        """Score the best network on data that neither trained it nor chose it.

        Without such data, give `NO_TEST`. A domain may also write a report of the finished run into its folder.
        """

"""All that an exported exam remembers between calls."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from wherenext.perimetry.arrays import LEVELS


class State(NamedTuple):
    """What `Belief`, `Lapses`, the examiner and `ExamBatch` hold for a batch of one. Float32, and [1] unless noted."""

    asked: Tensor
    """How many times a flash has been asked for. It comes first, and is 0 only before the first call."""
    stopped: Tensor
    complete: Tensor
    location: Tensor
    """With `db`, the flash that awaits its answer."""
    db: Tensor
    anything_seen: Tensor
    catch_trials: Tensor
    news: Tensor
    unweighed: Tensor
    drift: Tensor
    weight: Tensor
    """[1, pairs]."""
    worth: Tensor
    """[1, locations], as is `untested`."""
    untested: Tensor
    posterior: Tensor
    """[1, locations, levels], as is `likelihood`."""
    likelihood: Tensor
    by_pair: Tensor
    """The likelihood under each pair of lapse rates, [1, locations, pairs, levels]."""

    @classmethod
    def initial(cls, locations: int, weight: Tensor) -> State:
        ones = torch.ones(1, locations, len(LEVELS))
        return cls(*[torch.zeros(1)] * len(cls._fields))._replace(
            location=torch.tensor([-1.0]),
            news=torch.tensor([math.inf]),
            weight=weight,
            worth=torch.zeros(1, locations),
            untested=torch.ones(1, locations),
            posterior=ones / len(LEVELS),
            likelihood=ones,
            by_pair=torch.ones(1, locations, weight.shape[1], len(LEVELS)),
        )

    def flat(self) -> Tensor:
        return torch.cat([part.flatten() for part in self])

    def read(self, flat: Tensor) -> State:
        """The state of this one's shapes that `flat` holds."""
        parts = flat.split([part.numel() for part in self])
        return State(*(part.view(like.shape) for part, like in zip(parts, self, strict=True)))

    def replace_if(self, condition: Tensor, **parts: Tensor) -> State:
        """`_replace` without a branch. `condition` is [1]."""
        return self._replace(**{name: torch.where(condition, new, getattr(self, name)) for name, new in parts.items()})

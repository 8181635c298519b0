"""A run's settings, from layers such as a preset, then a TOML file, then flags."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest

Layer = tuple[str | Path, Mapping[str, Any]]
"""Where some settings come from, and their values."""

_SYNONYMS = {
    "gamma": "discount",
    "lr": "learning_rate",
    "gae_lambda": "trace",
    "n_envs": "environments",
    "n_steps": "rollout",
    "n_epochs": "epochs",
    "total_timesteps": "steps",
    "clip_range": "clip",
    "ent_coef": "entropy_weight",
    "vf_coef": "value_weight",
    "max_grad_norm": "max_gradient_norm",
    "buffer_size": "replay_size",
}
"""Stable-Baselines3's names for our settings."""
_ELSEWHERE = {flag: f"use the flag --{flag}" for flag in ("learner", "method", "preset", "out")}


class Layered(BaseModel):
    """Any settings that a user can give."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def layered(cls, *layers: Layer) -> Self:
        """Settings from layers, later ones winning. An error names the source at fault."""
        sources = {}
        for source, layer in layers:
            for spelling in layer:
                if (key := setting_name(spelling)) not in cls.model_fields:
                    hint = _ELSEWHERE.get(key) or suggest(key, cls.model_fields, most=100)
                    raise InputError(f"no setting of this run is called {spelling}; {hint}", source)
                sources[key] = source
        try:
            return cls(**merged(layers))
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
            if not fault["loc"]:
                raise InputError(cause, "settings") from None
            key = str(fault["loc"][0])
            place = None if sources.get(key) == f"--{key}" else key
            raise InputError(f"{cause}, not {fault['input']!r:.60}", sources.get(key), place) from None


class Settings(Layered):
    """What every run has. Each learner adds its own settings, and says what a step is."""

    fixed: ClassVar[frozenset[str]] = frozenset({"seed"})
    """The settings that a resume can't change, as the saved state is shaped by them."""

    unit: ClassVar[str] = "step"
    """What users call a step."""
    later_wins_ties: ClassVar[bool] = True
    """Of two equal scores, the later has usually had more training."""

    seed: int = Field(0, ge=0, lt=2**63)
    steps: PositiveInt = 100_000
    """Training ends here."""
    target_score: float | None = None
    """Training also ends at the first evaluation that reaches this."""
    minutes: PositiveFloat | None = None
    """It also ends with the first step after this long, over all its sessions."""
    evaluate_every: PositiveInt = 10_000
    """Steps between evaluations. The one with the highest score is kept as the best checkpoint."""
    log_every: PositiveInt = 1000
    """Steps that each point in TensorBoard averages over. The metrics file has every row regardless."""
    histogram_every: NonNegativeInt = 50_000
    """Steps between TensorBoard histograms; 0 for none."""
    checkpoint_seconds: PositiveFloat = 60
    """Seconds between saves of the latest checkpoint."""
    threads: int = Field(1, ge=1, le=1024)
    """Torch's threads. Small networks run fastest on one. Results can differ in the last bit between counts."""

    def reached(self, evaluation: Mapping[str, float]) -> bool:
        """Whether an evaluation reaches the target: by its `lower_bound` if it has one, and else by its `score`."""
        assured = evaluation.get("lower_bound", evaluation.get("score", -math.inf))
        return self.target_score is not None and assured >= self.target_score

    def finished(self, step: int, best: Mapping[str, float], seconds: float) -> bool:
        """Whether a run is over at this step, with this best evaluation. The step was reached after `seconds`."""
        return self.reached(best) or step >= self.steps or seconds >= 60 * (self.minutes or math.inf)


def merged(layers: Iterable[Layer]) -> dict[str, Any]:
    """The values that layers come to, unchecked. A table adds to the one below it."""
    values: dict[str, Any] = {}
    for _, layer in layers:
        for spelling, value in layer.items():
            below = values.get(key := setting_name(spelling))
            values[key] = below | value if isinstance(below, dict) and isinstance(value, dict) else value
    return values


def setting_name(spelling: str) -> str:
    key = spelling.strip().casefold().replace("-", "_")
    return _SYNONYMS.get(key, key)

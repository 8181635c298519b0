"""The settings that every method of classifying tissue has."""

from __future__ import annotations

import re
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from wherenext.learn.supervised import SupervisedSettings

MODULE = "<module>"
"""What a run's settings call an encoder that was passed in from Python."""


class TissueSettings(SupervisedSettings):
    fixed = SupervisedSettings.fixed | {
        *("task", "group", "magnification", "validation_share", "test_share"),
        *("mpp", "untagged_mpp", "balance", "equal_groups", "normalise", "stain"),
        *("scanned_mpp", "keep_ink", "case_pattern", "features"),
    }
    at_prediction: ClassVar[tuple[str, ...]] = ("abstain_below", "mpp", "untagged_mpp", "scanned_mpp", "keep_ink")
    """The settings that can be changed for a trained network."""

    task: Literal["binary", "subtype"] | None = None
    """Unset, BreakHis is benign or malignant, and other labels are taken as they are."""
    group: Literal["case", "slide"] = "case"
    """What no two parts of a split may share."""
    case_pattern: str | None = None
    """A regular expression that finds the case in a file's name: its first group, or else all that it matches."""
    features: str | None = None
    """The folder of the bags or slides that a table of `slide_id`s names. Unset, it is the table's own."""
    magnification: PositiveInt | None = None
    validation_share: float = Field(0.15, gt=0, le=0.45)
    test_share: float = Field(0.2, ge=0, le=0.5)

    mpp: float = Field(1.0, ge=0.01, le=100)
    """The microns per pixel that images are read at, if their own is known. Others are read as they are."""
    untagged_mpp: float | None = Field(None, ge=0.01, le=100)
    """What a slide was scanned at, if it doesn't say."""
    scanned_mpp: float | None = Field(None, ge=0.01, le=100)
    """What every image was scanned at, whatever it says."""
    keep_ink: bool = False
    """Count the colours of pens as tissue, for stains that have them."""

    balance: Literal["sampling", "weights", "turns", "none"] = "sampling"
    equal_groups: bool = True
    """Draw each case or slide as often as another, so that one with many images can't speak for its class."""
    normalise: Literal["none", "standardise", "contrast"] = "none"
    stain: float = Field(0.0, ge=0, le=0.5)
    """How far augmentation scales each stain, either way."""

    abstain_below: float = Field(0.0, ge=0, le=1)
    """The least probability at which a class is named."""
    log_every: PositiveInt = 10
    histogram_every: int = Field(0, ge=0)

    @field_validator("case_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"should be a regular expression ({error})") from None
        return pattern

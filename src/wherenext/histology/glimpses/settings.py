"""The settings of the methods that read features from a frozen encoder."""

from __future__ import annotations

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from wherenext.histology.settings import TissueSettings
from wherenext.learn.pretrained.loading import RESNET_18


class GlimpseSettings(TissueSettings):
    fixed = TissueSettings.fixed | {"encoder", "glimpse", "shrink", "sites", "stain_copies", "lesions", "bag_width"}
    at_prediction = (*TissueSettings.at_prediction, "budget", "doubt", "most_glimpses", "encoder")

    encoder: str = RESNET_18
    """A name on the Hugging Face hub, or a folder."""
    glimpse: int | None = Field(None, ge=16, le=1024)
    """A glimpse's side in pixels. Unset, it is 64, or a sixth of the images' shorter side if that is less."""
    shrink: float = Field(6.0, ge=1, le=1000)
    """How many times smaller the overview is, along each side."""
    sites: int = Field(256, ge=1, le=1024)
    """The most places in one image whose features are kept for training."""
    stain_copies: int = Field(2, ge=1, le=16)
    """Restained copies of each training image, if `stain` is set."""
    lesions: bool = True
    """Also search for a patch of neighbouring sites that stands out from its own image."""
    bag_width: PositiveInt | None = None
    """The features of each patch, in a run that learns from feature bags. It is found from the bags."""

    budget: float = Field(0.15, gt=0, le=1)
    """The most pixels that the encoder sees, as a share of the image's. The overview counts, and is always taken."""
    most_glimpses: int = Field(100, ge=0, le=4096)
    doubt: float = Field(0.02, ge=0, le=1)
    """Looking stops when the chance that the rest would change the answer is under this. 0 spends the budget."""

    penalty: NonNegativeFloat = 0.5
    """On the squared weights that turn features into evidence. Cohorts have few cases, so it is strong."""
    evenness: NonNegativeFloat = 0.35
    """On the mean size of the log attention: a rare, telling site may stand out, but common ones count alike."""
    steps: PositiveInt = 400
    decay_steps: PositiveInt | None = 400
    evaluate_every: PositiveInt = 300
    """Earlier, attention is not yet held even, and a few validation cases can make that look better than it is."""
    warmup_steps: NonNegativeInt = 20
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.0

"""The methods, by name."""

from __future__ import annotations

from typing import Any

from wherenext.files.suggest import look_up
from wherenext.histology.baselines import FineTuned, FromScratch, PartlyFrozen
from wherenext.histology.glimpses.methods import Glimpses, OverviewOnly, WholeImage
from wherenext.histology.method import Method
from wherenext.histology.published.method import Published

OURS = "wherenext"
METHODS: dict[str, type[Method[Any]]] = {
    OURS: Glimpses,
    "overview-only": OverviewOnly,
    "whole-image": WholeImage,
    "sanet-denet": Published,
    "resnet18": FineTuned,
    "backbone": PartlyFrozen,
    "cnn": FromScratch,
}


def find_method(name: str) -> type[Method[Any]]:
    return look_up("method", name, METHODS)

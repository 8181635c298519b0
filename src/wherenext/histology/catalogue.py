"""The methods, by name."""

from __future__ import annotations

from typing import Any

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.histology.baselines import FineTuned, FromScratch, PartlyFrozen
from wherenext.histology.glimpses.full_bag import Abmil, OursOnBags
from wherenext.histology.glimpses.methods import Glimpses, OverviewOnly, WholeImage
from wherenext.histology.method import Method
from wherenext.histology.published.method import Published

OURS = "wherenext"
METHODS: dict[str, type[Method[Any]]] = {
    OURS: Glimpses,
    "overview-only": OverviewOnly,
    "whole-image": WholeImage,
    "abmil": Abmil,
    "sanet-denet": Published,
    "resnet18": FineTuned,
    "backbone": PartlyFrozen,
    "cnn": FromScratch,
}
ON_BAGS: dict[str, type[Method[Any]]] = {OURS: OursOnBags, "whole-image": WholeImage, "abmil": Abmil}


def find_method(name: str, bags: bool = False) -> type[Method[Any]]:
    kind = look_up("method", name, METHODS)
    if bags and name not in ON_BAGS:
        raise InputError(f"{name} needs images; the methods for feature bags are {', '.join(ON_BAGS)}")
    return ON_BAGS[name] if bags else kind

"""Which of a comparison's settings go to which of its methods."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest
from wherenext.runs.settings import Layer, Settings, merged, setting_name


class Routed(NamedTuple):
    plain: list[Layer]
    """The settings that are for every method which has them."""
    own: list[Layer]
    """Those from the table of this method's name."""


def route_layers(
    layers: Iterable[Layer], kinds: Mapping[str, type[Settings]], shared: Collection[str]
) -> dict[str, Routed]:
    """Deal a comparison's settings out to its methods. No method may have its own value of one that is `shared`."""
    routed = {name: Routed([], []) for name in kinds}
    known, tables = (
        {key: None for kind in kinds.values() for key in kind.model_fields},
        {setting_name(name): name for name in kinds},
    )
    for source, layer in layers:
        for key, value in merged([(source, layer)]).items():
            if key in tables and isinstance(value, dict):
                if clash := set(map(setting_name, value)) & set(shared):
                    raise InputError(f"{min(clash)} must be the same for every method", source)
                routed[tables[key]].own.append((source, value))
            elif key not in known:
                raise InputError(f"no method here has a setting called {key}; {suggest(key, known)}", source)
            for name in (name for name, kind in kinds.items() if key in kind.model_fields):
                routed[name].plain.append((source, {key: value}))
    return routed

"""Training from Python, which is the way to use a torch module as the encoder."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

from torch import nn

from wherenext.files.suggest import look_up
from wherenext.histology.catalogue import OURS, find_method
from wherenext.histology.stored import KIND
from wherenext.histology.training import reopen, start
from wherenext.runs.folder import Run
from wherenext.runs.settings import Layer


def train(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    method: str = OURS,
    preset: str = "default",
    encoder: str | os.PathLike[str] | nn.Module | None = None,
    **settings: Any,
) -> Path:
    """Do what `wherenext histology train` does, and give the run's folder. Notices about the data are warnings."""
    module = encoder if isinstance(encoder, nn.Module) else None
    named = {"encoder": str(encoder)} if encoder is not None and module is None else {}
    layers: list[Layer] = [
        (preset, look_up("preset", preset, find_method(method).presets)),
        ("settings", settings | named),
    ]
    training, notices = start(method, Path(source), layers, encoder=module, out=Path(out) if out else None)
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    training.complete()
    return training.run.path


def resume(
    run: str | os.PathLike[str],
    *,
    encoder: nn.Module | None = None,
    data: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> None:
    """Do what `wherenext runs resume` does, for a run whose encoder is a module. `steps` makes it longer."""
    reopen(Run.open(Path(run), KIND, [Path(data)] if data else []), [("settings", settings)], encoder).complete()

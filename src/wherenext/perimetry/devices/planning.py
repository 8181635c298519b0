"""From a command's flags to an exam's setup and its perimeter."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from wherenext.files.errors import InputError
from wherenext.perimetry.arguments import eye_named
from wherenext.perimetry.catalogue import find_strategy
from wherenext.perimetry.cohort import read_cohort, synthetic_cohort
from wherenext.perimetry.devices.catalogue import Device
from wherenext.perimetry.formats.columns import Hints
from wherenext.perimetry.formats.reading import read_records
from wherenext.perimetry.grid import Grid
from wherenext.perimetry.printout.analysis import by_eye
from wherenext.perimetry.sittings.sitting import plain
from wherenext.perimetry.sittings.transcript import Setup

FIXATION_CHECKS = 10

_ONLY_FOR = {"truth": "simulated", "observer": "simulated", "scale": "octopus", "settings_folder": "octopus"}


def plan(exam: dict[str, Any], device: dict[str, Any]) -> tuple[Setup, Device]:
    """Each holds the flags that were given, under the names of `Setup` and of `Device`."""
    exam, device = dict(exam), dict(device)
    for name, kind in _ONLY_FOR.items():
        if name in device and device["kind"] != kind:
            raise InputError(f"--{name.replace('_', '-')} is only for --perimeter {kind}")
    if "eye" not in exam and device["kind"] != "simulated":
        raise InputError("say which eye is tested, with --eye OD or --eye OS")
    exam["eye"] = eye_named(exam.get("eye", "OD"))
    grid = find_strategy(name := exam.get("strategy", "standard")).grid
    if (Path(name.rpartition(":")[0] or name) / "config.json").is_file():
        exam["strategy"] = str(Path(name).absolute())  # so that the exam can be resumed from any folder
    exam.setdefault("fixation_checks", FIXATION_CHECKS if grid.blind_spot else 0)
    if "previous" in exam:
        exam["previous"] = _previous(exam["previous"], exam["eye"], exam.get("patient"), grid)
    if device["kind"] == "simulated":
        eyes = read_cohort(device["truth"], grid) if "truth" in device else synthetic_cohort(grid)[1:]
        device["truth"] = np.column_stack([grid.xy, eyes.fields[0]]).tolist()
        exam.setdefault("age", None if math.isnan(eyes.age[0]) else float(eyes.age[0]))
    try:
        return Setup(**exam), Device(**device)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]}: {fault['msg'].lower()}") from None


def _previous(path: Path, eye: str, patient: str | None, grid: Grid) -> list[float | None]:
    """The last test of this eye. Someone else's would mislead the exam, so it must be plain whose it is."""
    records = [fitted for record in read_records([path], Hints(grid)) if (fitted := record.on(grid))]
    eyes = by_eye([record for record in records if record.eye in (eye, "")])
    if patient:
        eyes = [series for series in eyes if series[0].patient.casefold() in (patient.casefold(), "unnamed-1")]
    if len(eyes) != 1:
        whose = f" of patient {patient}" if patient else ""
        cause = (
            "it holds several patients; say which with --id"
            if eyes
            else f"it has no {eye} field{whose} on the {grid.name}"
        )
        raise InputError(cause, path)
    return plain(eyes[0][-1].db)

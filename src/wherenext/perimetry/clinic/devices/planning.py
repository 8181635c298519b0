"""From a command's flags to an exam's setup and its perimeter."""

from __future__ import annotations

import math
import secrets
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from wherenext.files.errors import InputError, counted
from wherenext.perimetry.clinic.devices.catalogue import Device
from wherenext.perimetry.clinic.history import History, patient_key
from wherenext.perimetry.clinic.protocol import FIXATION_CHECKS
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.options import eye_named
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.series import in_order
from wherenext.perimetry.io.exam_file import Earlier, Setup, plain
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.io.hints import Hints
from wherenext.perimetry.io.reading import UNNAMED, read_tests
from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort
from wherenext.perimetry.strategies.registry import find_strategy, grid_for

_ONLY_FOR = {"truth": "simulated", "observer": "simulated", "scale": "octopus", "settings_folder": "octopus"}


def plan(exam: dict[str, Any], device: dict[str, Any]) -> tuple[list[Setup], Device]:
    """A setup for each eye. The arguments hold the flags that were given, under the names of `Setup` and `Device`."""
    if exam.get("eye", "").strip().casefold() not in ("both", "ou"):
        setup, described = _plan_one(exam, device)
        return [setup], described
    if device["kind"] == "octopus":
        raise InputError("the Octopus tests one eye at a time; give --eye OD or --eye OS")
    # With one seed, the second eye's flashes would mirror the first's.
    left = {"eye": "OS"} | ({"seed": exam["seed"] + 1} if "seed" in exam else {})
    device = device | {"visit": secrets.token_hex(8)}
    plans = [_plan_one(exam | eye, device) for eye in ({"eye": "OD"}, left)]
    return [setup for setup, _ in plans], plans[0][1]


def _plan_one(exam: dict[str, Any], device: dict[str, Any]) -> tuple[Setup, Device]:
    exam, device = dict(exam), dict(device)
    for name, kind in _ONLY_FOR.items():
        if name in device and device["kind"] != kind:
            raise InputError(f"--{name.replace('_', '-')} is only for --perimeter {kind}")
    if "eye" not in exam and device["kind"] != "simulated":
        raise InputError("say which eye is tested, with --eye OD, OS or both")
    exam["eye"] = eye_named(exam.get("eye", "OD"))
    named = read_grid(exam.pop("grid")) if "grid" in exam else None
    name = exam.get("strategy", "standard")
    grid = grid_for(find_strategy(name), named, name)
    exam["points"] = named and list(named.points)
    if (Path(name.rpartition(":")[0] or name) / "config.json").is_file():
        exam["strategy"] = str(Path(name).absolute())  # so that the exam can be resumed from any folder
    exam.setdefault("fixation_checks", FIXATION_CHECKS if grid.blind_spot else 0)
    hints = Hints(grid, exam.pop("dates", None))
    if "previous" in exam and "history" in exam:
        raise InputError("give either --previous or --history")
    if "previous" in exam:
        tests = _history([exam.pop("previous")], hints, exam, device, grid)
        exam["previous"] = plain(tests[-1].threshold) if tests else None
    if "history" in exam:
        exam["earlier"] = list(map(Earlier.of, _history(exam.pop("history"), hints, exam, device, grid)))
    if device["kind"] == "simulated":
        eyes = read_cohort(device["truth"], grid) if "truth" in device else synthetic_cohort()[1:]
        device["truth"] = np.column_stack([grid.xy, eyes.fields[0, eyes.grid.nearest(grid.xy)]]).tolist()
        exam.setdefault("age", None if math.isnan(eyes.age[0]) else float(eyes.age[0]))
    try:
        return Setup(**exam), Device(**device)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]}: {fault['msg'].lower()}") from None


def _history(paths: list[Path], hints: Hints, exam: dict[str, Any], device: dict[str, Any], grid: Grid) -> list[Record]:
    """The earlier tests of this eye. Someone else's would mislead the exam, so it must be plain whose they are."""
    records, eye, patient = read_tests(paths, hints).records, exam["eye"], exam.get("patient")
    if not any(map(Path.is_dir, paths)):  # our exams that have no id are one person's, if the user named each of them
        records = [test._replace(id=UNNAMED) if test.exam and test.id.startswith(UNNAMED) else test for test in records]
    eyes = (eye,) if "visit" in device else (eye, "")  # a test that names no eye can't be of both
    stimulus = f"white size {exam.get('size', 'III')}"
    patients: dict[str, list[Record]] = {}
    for test in records:
        if test.eye in eyes and test.stimulus == stimulus and (fitted := test.on(grid)):
            patients.setdefault(patient_key(test.id), []).append(fitted)
    if patient and not (len(patients) == 1 and next(iter(patients)).startswith(UNNAMED)):
        patients = {key: tests for key, tests in patients.items() if key == patient_key(patient)}
    source = paths[0] if len(paths) == 1 else "--history"
    if len(patients) > 1:
        raise InputError("it holds several patients; say which with --id", source)
    if not patients:
        whose = f" of patient {patient}" if patient else ""
        raise InputError(f"it has no {eye} field{whose} on the {grid.name}, with a {stimulus} stimulus", source)
    (tests,), real = patients.values(), device["kind"] != "simulated"
    if real and not any(test.real for test in tests):
        raise InputError(f"its {eye} fields are simulated or demonstrations, so they are no patient's history", source)
    history = History.of(reversed(in_order(tests)), real=real)
    for reason, count in history.left_out.items():
        warnings.warn(f"the history of {eye} leaves out {counted(count, 'test')} ({reason})", stacklevel=1)
    return history.tests

"""Reading DICOM's Ophthalmic Visual Field Static Perimetry Measurements (OPV)."""

from __future__ import annotations

import io
import math
import re
import warnings
from datetime import time
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.dates import parse_date
from wherenext.files.errors import InputError, WrongKind
from wherenext.files.extras import require
from wherenext.files.text import read_whole
from wherenext.perimetry.formats import cells
from wherenext.perimetry.formats.points import on_our_scale, placed
from wherenext.perimetry.luminance import SIZE_III, ZERO_DB_ASB
from wherenext.perimetry.record import BELOW_ZERO, OLDEST, Record, age_at, share

OPV = "1.2.840.10008.5.1.4.1.1.80.1"
MAX_MEGABYTES = 20

_DEFLATED = b"1.2.840.10008.1.2.1.99"
_STATED_IN_ASB = (4000, ZERO_DB_ASB)
"""The standard asks for cd/m^2, but these figures are plainly the usual scales in asb."""


def is_dicom(start: bytes) -> bool:
    """With the preamble that the standard asks for, or bare, as some archives store it."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and b"1.2.840.10008" in start[:512])


def read_dicom(path: Path, start: bytes) -> list[Record]:
    if OPV.encode() not in start:
        raise WrongKind("this DICOM file is not a static perimetry (OPV) object", path)
    pydicom, raw = require("pydicom", "clinic"), read_whole(path, MAX_MEGABYTES)
    if _DEFLATED in raw:
        raise InputError("deflated DICOM is refused, as its size can't be known; save it uncompressed", path)
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(io.BytesIO(raw), force=True, stop_before_pixels=True)
            _refuse_cut_short(dataset)
            points, facts = _points(dataset), _facts(dataset)
            brightest, area = (_number(dataset, name) for name in ("MaximumStimulusLuminance", "StimulusArea"))
    except _Unusable as error:
        raise InputError(str(error), path) from None
    except Exception as error:  # pydicom parses lazily, and a damaged file can make it raise anything
        raise InputError("the DICOM file is damaged or cut short", path) from error
    if area > 0 and not 0.5 < area / (math.pi * SIZE_III**2 / 4) < 2:
        warnings.warn(f"{path}: the stimulus is not size III, so norms and priors don't suit it", stacklevel=1)
    x, y, db = np.array(points).T
    if not math.isnan(brightest):
        db = on_our_scale(db, brightest if brightest in _STATED_IN_ASB else brightest * math.pi, path)
    return [placed(x, y, db, source=str(path), **facts)]


class _Unusable(Exception):
    """The file parses, but doesn't hold what a field needs."""


def _refuse_cut_short(dataset: Any) -> None:
    """pydicom takes an element that the file ends in as it is, and would give a field with some points missing."""
    for element in dataset.elements():
        if isinstance(element.value, bytes) and len(element.value) < getattr(element, "length", 0) < 2**32 - 1:
            raise EOFError


def _points(dataset: Any) -> list[tuple[float, float, float]]:
    points = []
    for item in dataset.get("VisualFieldTestPointSequence") or []:
        x, y = (_number(item, f"VisualFieldTestPoint{axis}Coordinate") for axis in "XY")
        missed = item.get("StimulusResults") == "NOT SEEN"
        points.append((x, y, BELOW_ZERO if missed else round(_number(item, "SensitivityValue"), 4)))
        if "RetestSensitivityValue" in item or "RetestStimulusSeen" in item:
            missed = item.get("RetestStimulusSeen") == "NO"
            points.append((x, y, BELOW_ZERO if missed else round(_number(item, "RetestSensitivityValue"), 4)))
    if not any(db >= 0 for _, _, db in points) and not (points and all(db < 0 for _, _, db in points)):
        raise _Unusable("the file has no thresholds in (0024,0089); is it a screening test?")
    return points


def _facts(dataset: Any) -> dict[str, Any]:
    side = dataset.get("Laterality") or dataset.get("MeasurementLaterality")
    if side not in ("L", "R"):
        raise _Unusable("the test is of both eyes at once" if side == "B" else "the file doesn't say which eye it is")
    catch, fixation = ((dataset.get(name) or [{}])[0] for name in ("VisualFieldCatchTrialSequence", "FixationSequence"))
    step = "PerformedProcedureStepStart" if dataset.get("PerformedProcedureStepStartDate") else "Study"
    clock = re.match(r"(\d\d)(\d\d)(\d\d)?", _text(dataset, f"{step}Time"))
    checks, stated = _number(fixation, "FixationCheckedQuantity"), re.fullmatch(r"(\d+)Y", _text(dataset, "PatientAge"))
    try:
        born, date = (parse_date(_text(dataset, name), "dmy") for name in ("PatientBirthDate", f"{step}Date"))
        age = min(int(stated[1]), OLDEST) if stated and not (born and date) else age_at(born, date)
        patient = _text(dataset, "PatientID") and cells.patient(_text(dataset, "PatientID"))
    except ValueError as error:
        raise _Unusable(str(error)) from None
    remarks = _text(dataset, "CommentsOnPatientPerformanceOfVisualField")
    ours = re.match(r"(?:Fixation losses (\d{1,3}(?:\.\d+)?)%\. ?)?(?:Type: (.*?)\.(?: |$))?", remarks)
    assert ours is not None
    losses = share(_number(fixation, "PatientNotProperlyFixatedQuantity"), checks)
    return {
        "kind": ours[2] or "",
        "patient": patient,
        "eye": cells.eye(side),
        "age": age,
        "date": date,
        "time": clock and time(int(clock[1]), int(clock[2]), int(clock[3] or 0)),
        "false_positive": _rate(catch, "FalsePositives", "PositiveCatchTrialsQuantity"),
        "false_negative": _rate(catch, "FalseNegatives", "NegativeCatchTrialsQuantity"),
        "fixation_losses": share(float(ours[1]), 100) if ours[1] and math.isnan(losses) else losses,
        "fixation_checks": int(checks) if checks > 0 else 0,
        "seconds": seconds if 0 < (seconds := _number(dataset, "VisualFieldTestDuration")) < 86_400 else math.nan,
        "name": ", ".join(filter(None, _text(dataset, "PatientName").split("^"))),
        "born": born,
    }


def _rate(catch: Any, errors: str, trials: str) -> float:
    percent = _number(catch, f"{errors}Estimate")
    counted = share(_number(catch, f"{errors}Quantity"), _number(catch, trials))
    return round(percent / 100, 4) if 0 <= percent <= 100 else counted


def _number(dataset: Any, name: str) -> float:
    value = dataset.get(name)
    return math.nan if value is None else float(value)


def _text(dataset: Any, name: str) -> str:
    return str(dataset.get(name) or "").strip()

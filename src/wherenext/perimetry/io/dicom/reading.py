"""From an OPV object to a test."""

from __future__ import annotations

import io
import json
import math
import re
import struct
import warnings
from datetime import time
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.dates import parse_date
from wherenext.files.errors import InputError
from wherenext.files.extras import require
from wherenext.files.text import read_whole
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.record import OLDEST, Record, share
from wherenext.perimetry.core.scale import BELOW_ZERO, SIZE_III, ZERO_DB_ASB
from wherenext.perimetry.io import annotated, cells
from wherenext.perimetry.io.dicom import COLOURS, MAKER, OPV, PRIVATE_GROUP
from wherenext.perimetry.io.hints import BINOCULAR, SCREENING, LeftOut
from wherenext.perimetry.io.points import placed

MAX_MEGABYTES = 20

_OTHER_KIND = "a DICOM object that is not a static perimetry test"
_DEFLATED = b"1.2.840.10008.1.2.1.99"
_STATED_IN_ASB = (4000, ZERO_DB_ASB)
"""The standard asks for cd/m^2, but these figures are plainly the usual scales in asb."""
_X, _Y, _RESULT, _DB, _RETEST_SEEN, _RETEST_DB = (0x0024_0000 + n for n in (0x90, 0x91, 0x93, 0x94, 0x95, 0x96))
_SCREENING_CODES = {"360156006", "111822", "111823", "111824", "111828"}
"""The intent, and the strategies that find no thresholds (PS3.16, CID 4256 and 4251)."""
_STRATEGY_CODES = {str(code) for code in range(111815, 111838)}
_PLAINLY_SEEN_DB = 10


def is_dicom(start: bytes) -> bool:
    """With the preamble that the standard asks for, or bare, as some archives store it."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and b"1.2.840.10008" in start[:512])


def read_dicom(path: Path, start: bytes) -> Record | LeftOut:
    # An object names its own class before any that it cites.
    if not (own := re.search(rb"1\.2\.840\.10008\.(5\.1\.4|1\.3)\.[\d.]*\d", start)) or not own[0].startswith(
        OPV.encode()
    ):
        return LeftOut(str(path), _OTHER_KIND)
    pydicom, raw = require("pydicom", "clinic"), read_whole(path, MAX_MEGABYTES)
    if _DEFLATED in raw:
        raise InputError("deflated DICOM is refused, as its size can't be known; save it uncompressed", path)
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(io.BytesIO(raw), force=True, stop_before_pixels=True)
            _refuse_cut_short(dataset)
            protocol = _codes(dataset.get("PerformedProtocolCodeSequence"))
            if protocol.keys() & _SCREENING_CODES or "screening" in map(str.casefold, protocol.values()):
                return LeftOut(str(path), SCREENING)
            if (side := dataset.get("Laterality") or dataset.get("MeasurementLaterality")) == "B":
                return LeftOut(str(path), BINOCULAR)
            (x, y, db), remarks = _points(dataset)
            facts = {**_facts(dataset, side), **_stimulus(dataset, protocol), "remarks": remarks, **_ours(dataset)}
    except _Unusable as error:
        raise InputError(str(error), path) from None
    except Exception as error:  # pydicom parses lazily, and a damaged file can make it raise anything
        raise InputError("the DICOM file is damaged or cut short", path) from error
    if np.isnan(db[: len(db) // 2]).any() and not (db >= 0).any():  # points were only seen or missed
        return LeftOut(str(path), SCREENING)
    return placed(x, y, db, source=str(path), **facts)


class _Unusable(Exception):
    """The file parses, but doesn't hold what a field needs."""


def _refuse_cut_short(dataset: Any) -> None:
    """pydicom takes an element that the file ends in as it is, and would give a field with some points missing."""
    for element in dataset.values():
        if isinstance(element.value, bytes) and len(element.value) < getattr(element, "length", 0) < 2**32 - 1:
            raise EOFError
    if "VisualFieldTestPointSequence" not in dataset:
        raise EOFError


def _points(dataset: Any) -> tuple[Floats, str]:
    """x, y and dB of each point and then of each retest, with any caution about them."""
    rows = []
    for item in dataset.VisualFieldTestPointSequence:
        own = dict(item.items())
        first = BELOW_ZERO if _word(own.get(_RESULT)) == "NOT SEEN" else _float(item, own.get(_DB))
        again = BELOW_ZERO if _word(own.get(_RETEST_SEEN)) == "NO" else _float(item, own.get(_RETEST_DB))
        rows.append((_float(item, own.get(_X)), _float(item, own.get(_Y)), first, again))
    x, y, first, again = np.array(rows).reshape(-1, 4).T.round(4)
    seen = first >= _PLAINLY_SEEN_DB
    if filler := 2 * np.count_nonzero(again[seen] <= 0) > np.count_nonzero(seen):
        again[again <= 0] = np.nan
    remarks = 'Most points have a retest of "not seen", which is taken for a filler and left out.' if filler else ""
    return np.array([[*x, *x], [*y, *y], [*first, *again]]), remarks


def _float(item: Any, element: Any) -> float:
    """A raw element's bytes are unpacked here, which takes a third of the time of pydicom's own conversion."""
    if element is not None and element.is_raw and element.VR in (None, "FL") and element.length == 4:
        return float(struct.unpack("<f" if element.is_little_endian else ">f", element.value)[0])
    return math.nan if element is None or item[element.tag].is_empty else float(item[element.tag].value)


def _word(element: Any) -> str:
    value = b"" if element is None else element.value or b""
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip(" \0")


def _facts(dataset: Any, side: object) -> dict[str, Any]:
    if side not in ("L", "R"):
        raise _Unusable("the file doesn't say which eye it is")
    catch, fixation = ((dataset.get(name) or [{}])[0] for name in ("VisualFieldCatchTrialSequence", "FixationSequence"))
    step = "PerformedProcedureStepStart" if dataset.get("PerformedProcedureStepStartDate") else "Study"
    clock = re.match(r"(\d\d)(\d\d)(\d\d)?", _text(dataset, f"{step}Time"))
    checks, stated = _number(fixation, "FixationCheckedQuantity"), re.fullmatch(r"(\d+)Y", _text(dataset, "PatientAge"))
    try:
        born, date = (
            parse_date(_text(dataset, "PatientBirthDate"), "dmy"),
            cells.date_of_test(_text(dataset, f"{step}Date"), "dmy"),
        )
        known = stated and int(stated[1]) and not (born and date)
        age = cells.age(str(min(int(stated[1]), OLDEST))) if stated and known else cells.age_at(born, date)
        patient = _text(dataset, "PatientID") and cells.patient(_text(dataset, "PatientID"))
    except ValueError as error:
        raise _Unusable(str(error)) from None
    excessive = "YES" in (fixation.get("ExcessiveFixationLosses"), catch.get("ExcessiveFalsePositives"))
    return {
        "id": patient,
        "eye": cells.eye(str(side)),
        "age": age,
        "date": date,
        "time": clock and time(int(clock[1]), int(clock[2]), int(clock[3] or 0)),
        "false_positive": _rate(catch, "FalsePositives", "PositiveCatchTrialsQuantity"),
        "false_negative": _rate(catch, "FalseNegatives", "NegativeCatchTrialsQuantity"),
        "fixation_losses": share(_number(fixation, "PatientNotProperlyFixatedQuantity"), checks),
        "fixation_checks": int(checks) if checks > 0 else 0,
        "reliable": False if excessive and _text(dataset, "Manufacturer") != MAKER else None,
        "seconds": seconds if 0 < (seconds := _number(dataset, "VisualFieldTestDuration")) <= 3600 else math.nan,
        "name": ", ".join(filter(None, _text(dataset, "PatientName").split("^"))),
        "born": born,
    }


def _stimulus(dataset: Any, protocol: dict[str, str]) -> dict[str, Any]:
    brightest, area = (_number(dataset, name) for name in ("MaximumStimulusLuminance", "StimulusArea"))
    # Each Goldmann size has four times the area of the last.
    steps = round(math.log(area / (math.pi * SIZE_III**2 / 4), 4)) if 0 < area < math.inf else 0
    stimulus, background = (
        _colour(dataset.get(f"{part}ColorCodeSequence")) for part in ("Stimulus", "BackgroundIllumination")
    )
    strategy = next((meaning for code, meaning in protocol.items() if code in _STRATEGY_CODES), "")
    return {
        "scale": brightest if brightest in _STATED_IN_ASB else brightest * math.pi,
        "size": cells.SIZES[min(max(2 + steps, 0), len(cells.SIZES) - 1)],
        "colour": stimulus if background == "white" else f"{stimulus} on {background}",
        "strategy": re.sub(r"^Visual Field | (Test )?Strategy$", "", strategy),
    }


def _colour(sequence: Any) -> str:
    """Older files use other codes, with the same meanings."""
    named = [COLOURS.get(code, meaning.casefold()) for code, meaning in _codes(sequence).items()]
    return "white" if not named else named[0] if named[0] in COLOURS.values() else "other"


def _ours(dataset: Any) -> dict[str, Any]:
    """What our writer adds. The comments hold the gravest of it too, as an archive may strip a private block."""
    if _text(dataset, "Manufacturer") != MAKER:
        return {}
    comments = _text(dataset, "CommentsOnPatientPerformanceOfVisualField")
    said = re.fullmatch(
        r"(?:Fixation losses (\d{1,3}(?:\.\d+)?)%\. ?)?(?:Type: (.*?)\.(?: |$))?(.*)", comments, re.DOTALL
    )
    assert said is not None
    facts: dict[str, Any] = {"kind": said[2] or ""} | ({"remarks": said[3]} if said[3] else {})
    facts |= {"fixation_losses": share(float(said[1]), 100)} if said[1] else {}
    if MAKER in dataset.private_creators(PRIVATE_GROUP):
        texts = json.loads(dataset.private_block(PRIVATE_GROUP, MAKER)[0].value)
        facts |= {fact: parse(texts.get(name, "")) for name, (fact, parse) in annotated.PARSERS.items()}
        facts |= {"age": cells.years(texts["age"])} if "age" in texts else {}
        facts |= {"scale": math.nan} if texts.get("scale") == annotated.UNKNOWN_SCALE else {}
    return facts


def _codes(sequence: Any) -> dict[str, str]:
    """The meaning of each code in a sequence, and in the contexts that its items have."""
    codes: dict[str, str] = {}
    for item in sequence or []:
        codes |= {_text(item, "CodeValue"): _text(item, "CodeMeaning")}
        for name in ("ProtocolContextSequence", "ConceptCodeSequence", "ContentItemModifierSequence"):
            codes |= _codes(item.get(name))
    return codes


def _rate(catch: Any, errors: str, trials: str) -> float:
    percent = _number(catch, f"{errors}Estimate")
    counted = share(_number(catch, f"{errors}Quantity"), _number(catch, trials))
    return round(percent / 100, 4) if 0 <= percent <= 100 else counted


def _number(dataset: Any, name: str) -> float:
    value = dataset.get(name)
    return math.nan if value is None else float(value)


def _text(dataset: Any, name: str) -> str:
    return str(dataset.get(name) or "").strip()

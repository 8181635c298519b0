"""DICOM's Ophthalmic Visual Field Static Perimetry Measurements (OPV; PS3.3, A.65).

In writing, nothing is made up to fill an attribute.
"""

from __future__ import annotations

import io
import math
import re
import uuid
import warnings
from datetime import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.dates import parse_date
from wherenext.files.errors import InputError, WrongKind, printable
from wherenext.files.extras import require
from wherenext.files.text import read_whole
from wherenext.perimetry.analysis.deviations import Deviations
from wherenext.perimetry.analysis.norms import Norms
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2, GRID_30_2
from wherenext.perimetry.core.reliability import MOST_FIXATION_LOSSES
from wherenext.perimetry.core.scale import BACKGROUND, BELOW_ZERO, FLASH_MS, SIZE_III, ZERO_DB_ASB, increment
from wherenext.perimetry.core.series import MOST_FALSE_POSITIVES, OLDEST, Record, age_at, share
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.points import on_our_scale, placed

OPV = "1.2.840.10008.5.1.4.1.1.80.1"
MAX_MEGABYTES = 20

_DEFLATED = b"1.2.840.10008.1.2.1.99"
_STATED_IN_ASB = (4000, ZERO_DB_ASB)
"""The standard asks for cd/m^2, but these figures are plainly the usual scales in asb."""

Attributes = dict[str, Any]
"""By DICOM keyword. A sequence is a list of these."""

_EXPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2.1"
_PATTERNS = {GRID_24_2: "111800", GRID_10_2: "111801", GRID_30_2: "111802"}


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
        "id": patient,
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


def as_dicom(record: Record, norms: Norms | None, number: int = 1) -> bytes:
    """With norms, an age and a whole field, it holds the indices too. `number` tells identical tests apart."""
    pydicom = require("pydicom", "clinic")
    if not record.eye:
        raise InputError("DICOM needs to know which eye this is; add a column eye", record.source)
    if record.gaps == record.grid.size:
        raise InputError("none of the field's points has a value", record.source)
    if len(record.id) > 64 or "\\" in record.id or not record.id.isprintable():
        raise InputError("a DICOM id has at most 64 printable characters, and no backslash", record.source)
    judged = norms and not (record.gaps or math.isnan(record.age))
    indices = (
        Deviations(record.threshold[None, record.grid.tested], np.array([record.age]), norms)
        if norms and judged
        else None
    )

    def dataset(attributes: Attributes) -> Any:
        made = pydicom.Dataset()
        for keyword, value in attributes.items():
            setattr(made, keyword, list(map(dataset, value)) if isinstance(value, list) else value)
        return made

    modules = _identity(record, number), _parameters(record), _reliability(record), _point_sequence(record, indices)
    whole = dataset({key: value for module in (*modules, _results(record, indices)) for key, value in module.items()})
    whole.file_meta = pydicom.dataset.FileMetaDataset()
    whole.file_meta.TransferSyntaxUID = _EXPLICIT_LITTLE_ENDIAN
    whole.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _identity(record: Record, number: int) -> Attributes:
    """UIDs come from the content, so converting twice doesn't put a test in an archive twice."""
    content = repr((record.id, record.eye, record.date, record.time, record.threshold.tolist(), record.name, number))
    study, series, instance = (f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, part + content).int}" for part in "123")
    name = printable(record.name).replace("\\", " ").replace("=", " ").replace(", ", "^", 2)[:64]
    eye = "Left" if record.eye == "OS" else "Right"
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": OPV,
        "SOPInstanceUID": instance,
        "StudyInstanceUID": study,
        "SeriesInstanceUID": series,
        "Modality": "OPV",
        "PatientID": record.id,
        "PatientName": name,
        "PatientBirthDate": record.born and record.born.isoformat().replace("-", ""),
        "PatientAge": None if math.isnan(record.age) else f"{int(record.age):03}Y",
        "StudyDate": record.date and record.date.isoformat().replace("-", ""),
        "StudyTime": record.time and f"{record.time:%H%M%S}",
        **dict.fromkeys(["PatientSex", "ReferringPhysicianName", "StudyID", "AccessionNumber", "SeriesNumber"]),
        "InstanceNumber": 1,
        "Manufacturer": "wherenext",
        "ManufacturerModelName": "wherenext (research software, not a medical device)",
        "DeviceSerialNumber": "none",
        "SoftwareVersions": version("wherenext"),
        "MeasurementLaterality": eye[0],
        f"OphthalmicPatientClinicalInformation{eye}EyeSequence": [
            {"RefractiveParametersUsedOnPatientSequence": [], "PupilSize": None, "PupilDilated": None}
        ],
    }


def _parameters(record: Record) -> Attributes:
    """Those of standard automated perimetry, which is what our dB scale and our norms mean."""
    pattern = _PATTERNS.get(record.grid)
    protocol = (
        _code(pattern, f"Visual Field {record.grid.name} Test Pattern")
        if pattern
        else _code("GRID", "Custom grid", "99WHERENEXT")
    )
    purpose = {"ValueType": "CODE", "ConceptNameCodeSequence": [_code("363703001", "Has intent", "SCT")]}
    purpose["ConceptCodeSequence"] = [_code("261004008", "Diagnostic", "SCT")]
    width, height = np.ptp(record.grid.points, axis=0).tolist()
    return {
        "PerformedProtocolCodeSequence": [protocol | {"ProtocolContextSequence": [purpose]}],
        "VisualFieldHorizontalExtent": width,
        "VisualFieldVerticalExtent": height,
        "VisualFieldShape": "CIRCLE",
        "MaximumStimulusLuminance": increment(0),
        "BackgroundLuminance": BACKGROUND,
        "StimulusColorCodeSequence": [_code("371251000", "White", "SCT")],
        "BackgroundIlluminationColorCodeSequence": [_code("371251000", "White", "SCT")],
        "StimulusArea": math.pi * (SIZE_III / 2) ** 2,
        "StimulusPresentationTime": float(FLASH_MS),
    }


def _reliability(record: Record) -> Attributes:
    losses, checks = record.fixation_losses, record.fixation_checks
    counted, monitored = bool(checks) and losses >= 0, _code("111844", "Blind Spot Monitoring")
    fixation: Attributes = {
        "FixationMonitoringCodeSequence": [monitored if counted else _code("260413007", "None", "SCT")]
    }
    if counted:
        fixation |= {"FixationCheckedQuantity": checks, "PatientNotProperlyFixatedQuantity": round(losses * checks)}
    catch = {
        "CatchTrialsDataFlag": "NO",
        **_flagged("FalsePositivesEstimateFlag", "FalsePositivesEstimate", 100 * record.false_positive),
        **_flagged("FalseNegativesEstimateFlag", "FalseNegativesEstimate", 100 * record.false_negative),
        **_excessive("FalsePositives", record.false_positive, MOST_FALSE_POSITIVES),
        "ExcessiveFalseNegativesDataFlag": "NO",
    }
    # DICOM has no attribute for a bare rate, or for a test that isn't real. Our reader finds them here.
    remarks = [f"Fixation losses {100 * losses:.4g}%."] * (losses >= 0) + [f"Type: {record.kind[:100]}."] * bool(
        record.kind
    )
    remarks += [record.exam.caution] if record.exam else []
    return {
        "FixationSequence": [fixation | _excessive("FixationLosses", losses, MOST_FIXATION_LOSSES)],
        "VisualFieldCatchTrialSequence": [catch],
        "CommentsOnPatientPerformanceOfVisualField": printable(" ".join(remarks).strip())[:1000],
    }


def _point_sequence(record: Record, indices: Deviations | None) -> Attributes:
    columns = {}
    if indices:
        parts = {"AgeCorrected": "total", "GeneralizedDefectCorrected": "pattern"}
        for keyword, measure in parts.items():
            columns[f"{keyword}SensitivityDeviationValue"] = indices.measures[measure][0]
            columns[f"{keyword}SensitivityDeviationProbabilityValue"] = 100 * indices.probability(measure)[0]
    location = {point: number for number, point in enumerate(record.grid.tested.tolist())}
    points = []
    for point, ((x, y), db) in enumerate(zip(record.grid.points, record.threshold.tolist(), strict=True)):
        if math.isnan(db):
            continue
        item: Attributes = {
            "VisualFieldTestPointXCoordinate": -x if record.eye == "OS" else x,
            "VisualFieldTestPointYCoordinate": y,
            "StimulusResults": "NOT SEEN" if db < 0 else "SEEN",
            "SensitivityValue": max(db, 0.0),
        }
        if indices:  # the blind spot has no normal, so its sequence is empty
            found = (
                [{key: float(values[location[point]]) for key, values in columns.items()}] if point in location else []
            )
            flag = {"GeneralizedDefectCorrectedSensitivityDeviationFlag": "YES"}
            item["VisualFieldTestPointNormalsSequence"] = [normal | flag for normal in found]
        points.append(item)
    normals = (
        {
            "TestPointNormalsSequence": [_data_set(indices.norms)],
            "AgeCorrectedSensitivityDeviationAlgorithmSequence": [_algorithm("total deviation")],
            "GeneralizedDefectSensitivityDeviationAlgorithmSequence": [_algorithm("pattern deviation")],
        }
        if indices
        else {}
    )
    absent = (
        "FovealSensitivityMeasured",
        "FovealPointNormativeDataFlag",
        "ScreeningBaselineMeasured",
        "BlindSpotLocalized",
    )
    return {
        **_flagged(
            "PresentedVisualStimuliDataFlag",
            "NumberOfVisualStimuli",
            record.exam.presentations if record.exam else math.nan,
        ),
        "VisualFieldTestDuration": float(np.nan_to_num(record.seconds)),
        **dict.fromkeys(absent, "NO"),
        "MinimumSensitivityValue": 0.0,
        "TestPointNormalsDataFlag": _yes(bool(indices)),
        **normals,
        "VisualFieldTestPointSequence": points,
    }


def _results(record: Record, indices: Deviations | None) -> Attributes:
    uncalculated = ("ShortTermFluctuation", "CorrectedLocalizedDeviationFromNormal")
    results: Attributes = {
        "VisualFieldMeanSensitivity": float(np.nanmean(record.threshold[record.grid.tested].clip(min=0))),
        "VisualFieldTestNormalsFlag": _yes(bool(indices)),
        **{f"{name}{part}Calculated": "NO" for name in uncalculated for part in ("", "Probability")},
    }
    if not indices:
        return results

    def probability(keyword: str, measure: str) -> list[Attributes]:
        return [{keyword: 100 * float(indices.probability(measure)[0]), **_algorithm(measure.upper())}]

    results["ResultsNormalsSequence"] = [
        {
            **_data_set(indices.norms),
            "GlobalDeviationFromNormal": float(indices.md[0]),
            "GlobalDeviationProbabilityNormalsFlag": "YES",
            "GlobalDeviationProbabilitySequence": probability("GlobalDeviationProbability", "md"),
            "LocalizedDeviationFromNormal": float(indices.psd[0]),
            "LocalDeviationProbabilityNormalsFlag": "YES",
            "LocalizedDeviationProbabilitySequence": probability("LocalizedDeviationProbability", "psd"),
        }
    ]
    if record.grid.matches(GRID_24_2):
        vfi = {
            "ValueType": "NUMERIC",
            "ConceptNameCodeSequence": [_code("111852", "Visual Field Index")],
            "NumericValue": f"{indices.vfi[0]:.1f}",
            "MeasurementUnitsCodeSequence": [_code("%", "percent", "UCUM")],
        }
        index = {"IndexNormalsFlag": "YES", "IndexProbabilitySequence": probability("IndexProbability", "vfi")}
        results["VisualFieldGlobalResultsIndexSequence"] = [{"DataObservationSequence": [vfi], **index}]
    return results


def _data_set(norms: Norms) -> Attributes:
    name = printable(norms.name).replace("\\", " ")[:64]
    return {"DataSetName": name, "DataSetVersion": version("wherenext"), "DataSetSource": "fitted by wherenext"}


def _algorithm(name: str) -> Attributes:
    family = _code("NORMS", "Comparison with healthy eyes", "99WHERENEXT")
    return {"AlgorithmFamilyCodeSequence": [family], "AlgorithmName": name, "AlgorithmVersion": version("wherenext")}


def _code(value: str, meaning: str, scheme: str = "DCM") -> Attributes:
    return {"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning}


def _flagged(flag: str, keyword: str, value: float) -> Attributes:
    return {flag: "NO"} if math.isnan(value) else {flag: "YES", keyword: value}


def _excessive(what: str, rate: float, most: float) -> Attributes:
    verdict = {} if math.isnan(rate) else {f"Excessive{what}": _yes(rate > most)}
    return {f"Excessive{what}DataFlag": _yes(bool(verdict)), **verdict}


def _yes(value: bool) -> str:
    return "YES" if value else "NO"

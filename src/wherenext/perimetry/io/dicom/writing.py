"""From a test to an OPV object. Nothing is made up to fill an attribute."""

from __future__ import annotations

import io
import json
import math
import uuid
from importlib.metadata import version
from typing import Any

import numpy as np

from wherenext.files.errors import InputError, printable
from wherenext.files.extras import require
from wherenext.perimetry.analysis.assessment import assess
from wherenext.perimetry.analysis.deviations import Deviations
from wherenext.perimetry.analysis.norms import Norms
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2, GRID_30_2, GRID_G
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.reliability import MOST_FALSE_POSITIVES, MOST_FIXATION_LOSSES
from wherenext.perimetry.core.scale import BACKGROUND, FLASH_MS, SIZE_III, increment
from wherenext.perimetry.io.annotated import annotations_of
from wherenext.perimetry.io.cells import SIZES
from wherenext.perimetry.io.dicom import COLOURS, MAKER, OPV, PRIVATE_GROUP

Attributes = dict[str, Any]
"""By DICOM keyword. A sequence is a list of these."""

_EXPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2.1"
_PATTERNS = {GRID_24_2: "111800", GRID_10_2: "111801", GRID_30_2: "111802", GRID_G: "111810"}


def check_writable(record: Record) -> None:
    if not record.eye:
        raise InputError("DICOM needs to know which eye this is; add a column eye", record.source)
    if record.gaps == record.grid.size:
        raise InputError("none of the field's points has a value", record.source)
    if len(record.id) > 64 or "\\" in record.id or not record.id.isprintable():
        raise InputError("a DICOM id has at most 64 printable characters, and no backslash", record.source)


def as_dicom(record: Record, number: int = 1) -> bytes:
    """With norms, an age and a whole field, it holds the indices too. `number` tells identical tests apart."""
    pydicom, (assessment,) = require("pydicom", "clinic"), assess([record])
    indices = assessment.deviations

    def dataset(attributes: Attributes) -> Any:
        made = pydicom.Dataset()
        for keyword, value in attributes.items():
            setattr(made, keyword, list(map(dataset, value)) if isinstance(value, list) else value)
        return made

    modules = _identity(record), _parameters(record), _reliability(record), _point_sequence(record, indices)
    attributes = {key: value for module in (*modules, _results(record, indices)) for key, value in module.items()}
    private = json.dumps(annotations_of(record) | ({"age": str(record.age)} if record.age >= 0 else {}))
    # UIDs come from the content. So a test that is converted twice is archived once, and a corrected one is new.
    visit = repr((record.id, record.eye, record.date, record.time, record.date or record.threshold.tolist()))
    contents = {
        "StudyInstanceUID": visit,
        "SeriesInstanceUID": visit,
        "SOPInstanceUID": repr((attributes, private, number)),
    }
    whole = dataset(
        attributes | {name: f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name + own).int}" for name, own in contents.items()}
    )
    whole.private_block(PRIVATE_GROUP, MAKER, create=True).add_new(0, "UT", private)
    whole.file_meta = pydicom.dataset.FileMetaDataset()
    whole.file_meta.TransferSyntaxUID = _EXPLICIT_LITTLE_ENDIAN
    whole.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _identity(record: Record) -> Attributes:
    name = printable(record.name).replace("\\", " ").replace("=", " ").replace(", ", "^", 2)[:64]
    eye = "Left" if record.eye == "OS" else "Right"
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": OPV,
        "Modality": "OPV",
        "PatientID": record.id,
        "PatientName": name,
        "PatientBirthDate": record.born and record.born.isoformat().replace("-", ""),
        "PatientAge": None if math.isnan(record.age) else f"{int(record.age):03}Y",
        "StudyDate": record.date and record.date.isoformat().replace("-", ""),
        "StudyTime": record.time and f"{record.time:%H%M%S}",
        **dict.fromkeys(["PatientSex", "ReferringPhysicianName", "StudyID", "AccessionNumber", "SeriesNumber"]),
        "InstanceNumber": 1,
        "Manufacturer": MAKER,
        "ManufacturerModelName": "wherenext (research software, not a medical device)",
        "DeviceSerialNumber": "none",
        "SoftwareVersions": version("wherenext"),
        "MeasurementLaterality": eye[0],
        f"OphthalmicPatientClinicalInformation{eye}EyeSequence": [
            {"RefractiveParametersUsedOnPatientSequence": [], "PupilSize": None, "PupilDilated": None}
        ],
    }


def _parameters(record: Record) -> Attributes:
    """Beside the stimulus's size and colour, they are those of standard automated perimetry."""
    stimulus, _, background = record.colour.partition(" on ")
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
        "StimulusColorCodeSequence": [_colour(stimulus)],
        "BackgroundIlluminationColorCodeSequence": [_colour(background or "white")],
        "StimulusArea": math.pi * (SIZE_III / 2) ** 2 * 4 ** (SIZES.index(record.size) - 2),
        "StimulusPresentationTime": float(FLASH_MS),
    }


def _colour(name: str) -> Attributes:
    code = next((code for code, colour in COLOURS.items() if colour == name), None)
    return _code(code, name.title(), "SCT") if code else _code("COLOUR", "Other", "99WHERENEXT")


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
    remarks += [record.remarks, "Low test reliability." * (record.reliable is False)]
    return {
        "FixationSequence": [fixation | _excessive("FixationLosses", losses, MOST_FIXATION_LOSSES)],
        "VisualFieldCatchTrialSequence": [catch],
        "CommentsOnPatientPerformanceOfVisualField": printable(" ".join(filter(None, remarks)))[:1000],
    }


def _point_sequence(record: Record, indices: Deviations | None) -> Attributes:
    columns = {}
    if indices:
        parts = {"AgeCorrected": "total", "GeneralizedDefectCorrected": "pattern"}
        for keyword, measure in parts.items():
            columns[f"{keyword}SensitivityDeviationValue"] = indices.measures[measure][0]
            columns[f"{keyword}SensitivityDeviationProbabilityValue"] = 100 * indices.probability(measure)[0]
    location = {(x, y): number for number, (x, y) in enumerate(indices.norms.grid.xy.tolist() if indices else [])}
    points = []
    for (x, y), db in zip(record.grid.points, record.threshold.tolist(), strict=True):
        if math.isnan(db):
            continue
        item: Attributes = {
            "VisualFieldTestPointXCoordinate": -x if record.eye == "OS" else x,
            "VisualFieldTestPointYCoordinate": y,
            "StimulusResults": "NOT SEEN" if db < 0 else "SEEN",
            "SensitivityValue": max(db, 0.0),
        }
        if indices:  # a point with no normal, such as the blind spot, has an empty sequence
            found = (
                [{key: float(values[location[x, y]]) for key, values in columns.items()}] if (x, y) in location else []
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
            len(record.exam.presentations) if record.exam else math.nan,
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
    if indices.norms.grid.matches(GRID_24_2):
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

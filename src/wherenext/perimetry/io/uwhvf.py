"""UWHVF's JSON: `data[id]["R" or "L"]` lists tests, each with an `age` and an 8 x 9 `hvf` in right-eye form."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.errors import InputError, WrongKind
from wherenext.files.text import read_whole
from wherenext.perimetry.core.grid import GRID_24_2
from wherenext.perimetry.core.record import OLDEST, Record
from wherenext.perimetry.core.scale import BELOW_ZERO, HIGHEST_DB, LOWEST_DB
from wherenext.perimetry.io import cells

MAX_MEGABYTES = 250

_EMPTY = 100
_CELLS = [int((21 - y) / 6 * 9 + (x + 27) / 6) for x, y in GRID_24_2.points]
"""Where each point lies in the flattened matrix."""


def read_uwhvf(path: Path) -> list[Record]:
    raw = read_whole(path, MAX_MEGABYTES)
    try:
        whole = json.loads(raw, object_hook=_without_deviations)
    except json.JSONDecodeError as error:
        raise InputError(f"this is not valid JSON: {error.msg.lower()}", path, f"line {error.lineno}") from None
    except UnicodeError:
        raise InputError("this is not valid JSON, as it isn't in a Unicode encoding", path) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or has a huge number", path) from None
    patients = whole.get("data") if isinstance(whole, dict) else None
    if not isinstance(patients, dict):
        raise WrongKind('this JSON is not in UWHVF\'s layout, which has the patients under "data"', path)

    records = []
    for patient, eyes in patients.items():
        place = f"{path}, patient {patient[:100]}"
        try:
            for side, eye in (("R", "OD"), ("L", "OS")):
                for number, test in enumerate(eyes.get(side) or [], start=1):
                    place = f"{path}, patient {patient[:100]}, eye {side}, test {number}"
                    records.append(_record(test, place, cells.patient(patient), eye))
        except ValueError as error:
            raise InputError(str(error), place) from None
        except (AttributeError, KeyError, TypeError, OverflowError):
            raise InputError('expected lists of tests under "R" and "L", each with "age" and "hvf"', place) from None
    return records


def _without_deviations(found: dict[str, Any]) -> dict[str, Any]:
    """Three quarters of the file is not needed, and letting it go at once keeps the parser quick and small."""
    if "hvf" not in found:
        return found
    try:
        matrix = np.array(found["hvf"], dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        matrix = np.empty(0)
    return {"hvf": matrix, "age": found.get("age")}


def _record(test: dict[str, Any], source: str, patient: str, eye: str) -> Record:
    if test["hvf"].shape != (8, 9):
        raise ValueError("hvf must be 8 rows of 9 numbers")
    db = test["hvf"].take(_CELLS)
    if not 0 <= db.min() <= db.max() <= HIGHEST_DB:
        db[db == _EMPTY] = np.nan
        if ((db < LOWEST_DB) | (db > HIGHEST_DB)).any():
            raise ValueError(f"hvf has a threshold outside {LOWEST_DB} to {HIGHEST_DB} dB")
        db[db < 0] = BELOW_ZERO
    age = math.nan if test["age"] is None else float(test["age"])
    if age < cells.YOUNGEST or age > OLDEST:
        raise ValueError(f"the age {age:g} is outside {cells.YOUNGEST} to {OLDEST}")
    return Record(source, GRID_24_2, db, patient, eye, age)

"""The Humphrey Field Analyzer's XML export: PATIENT, then STUDY, SERIES and FIELD_EXAM, each inside the last."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from wherenext.files.cells import number
from wherenext.files.dates import parse_date, parse_time
from wherenext.files.errors import InputError, WrongKind
from wherenext.files.extras import require
from wherenext.files.text import read_whole
from wherenext.perimetry.core.record import Record, share
from wherenext.perimetry.core.scale import BELOW_ZERO, ZERO_DB_ASB
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.hints import SCREENING, Hints, LeftOut
from wherenext.perimetry.io.points import placed

MAX_MEGABYTES = 20
MAX_DEPTH = 40

_NOT_SEEN = "2"
_SITES = {"0": "OS", "1": "OD"}
_STRATEGIES = {"SS": "SITA-Standard", "SF": "SITA-Fast", "SSW": "SITA-SWAP", "FP": "FastPac", "FT": "Full Threshold"}
"""By the start of a DISPLAY_NAME, such as "SS-24-2 Thr"."""
_NO_STATPAC = {"colour": "other", "remarks": "The Humphrey had no norms for this test, as with size V or a colour."}
"""The codes of the stimulus are unconfirmed, so this is the only sign that it is not white size III."""

Value = TypeVar("Value")


def read_humphrey(path: Path, hints: Hints) -> list[Record | LeftOut]:
    tests = _tests(_parse(path), [], path)
    if not tests:
        raise WrongKind("this XML has no THRESHOLD_SITE_LIST, so it is not a Humphrey threshold test", path)
    sources = [f"{path}, test {number}" for number in range(1, len(tests) + 1)] if tests[1:] else [str(path)]
    children = cache(lambda element: {child.tag: child for child in reversed(element)})  # tests share their holders
    return [_Test(around, source, children).record(hints) for around, source in zip(tests, sources, strict=True)]


def _parse(path: Path) -> Element:
    parser, forbidden = require("defusedxml.ElementTree", "clinic"), require("defusedxml", "clinic").DefusedXmlException
    raw = read_whole(path, MAX_MEGABYTES)
    try:
        # Entities need a DTD. Without one, the standard parser is as safe, and several times quicker.
        root: Element = (parser if b"<!DOCTYPE" in raw.replace(b"\0", b"") else ElementTree).fromstring(raw)
    except forbidden:
        raise InputError("the XML declares entities, which are refused", path) from None
    except (parser.ParseError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"the XML is damaged: {error}", path) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
    return root


def _tests(element: Element, around: list[Element], path: Path) -> list[list[Element]]:
    """Each list of thresholds, followed by the elements that hold it, innermost first."""
    if len(around) > MAX_DEPTH:
        raise InputError(f"the XML is nested past the limit of {MAX_DEPTH} levels", path)
    around = [element, *around]
    if element.tag == "THRESHOLD_SITE_LIST":
        return [around]
    return [test for child in element if len(child) for test in _tests(child, around, path)]


class _Test:
    def __init__(self, around: list[Element], source: str, children: Callable[[Element], dict[str, Element]]) -> None:
        self._around, self._source, self._children = around, source, children

    def record(self, hints: Hints) -> Record | LeftOut:
        points = [
            (self._get("X", cells.degrees, point), self._get("Y", cells.degrees, point), self._threshold(point, turn))
            for point in self._around[0].iter("THRESHOLD_XY_LOCATION")
            for turn in "12"
        ]
        if not points:
            return LeftOut(self._source, SCREENING)
        born = self._get("BIRTH_DATE", partial(parse_date, order=hints.dates))
        date = self._get("VISIT_DATE", partial(cells.date_of_test, order=hints.dates))
        x, y, db = zip(*points, strict=True)
        checks = self._get("FIXATION_CHECK/TRIALS", number)
        parts = (self._get(tag, str) for tag in ("LAST_NAME", "GIVEN_NAME", "FIRST_NAME"))
        return placed(
            x,
            y,
            db,
            ZERO_DB_ASB,
            source=self._source,
            id=self._get("PATIENT_ID", lambda cell: cell and cells.patient(cell)),
            eye=self._get("SITE", _eye),
            age=self._get("BIRTH_DATE", lambda _: cells.age_at(born, date)),
            date=date,
            time=self._get("EXAM_TIME", parse_time),
            false_positive=self._rate("FALSE_POSITIVE"),
            false_negative=self._rate("FALSE_NEGATIVE"),
            fixation_losses=share(self._get("FIXATION_CHECK/ERRORS", number), checks),
            fixation_checks=int(checks) if 0 < checks < 10_000 else 0,
            seconds=self._get("EXAM_DURATION", cells.duration),
            name=self._get("FULL_NAME", str) or ", ".join(filter(None, parts)),
            born=born,
            strategy=_STRATEGIES.get(self._get("DISPLAY_NAME", str).partition("-")[0], ""),
            **({} if self._get("STATPAC_STATUS", str) in ("", "1") else _NO_STATPAC),
        )

    def _threshold(self, point: Element, turn: str) -> float:
        if self._get(f"RESULT_{turn}", str, point) == _NOT_SEEN:
            return BELOW_ZERO
        return self._get(f"THRESHOLD_{turn}", cells.threshold, point)

    def _rate(self, kind: str) -> float:
        """SITA estimates a percentage, and -100 is none. Older strategies count catch trials."""
        percent = self._get(f"{kind}_PERCENT", number)
        counted = share(*(self._get(f"{kind}S/{part}", number) for part in ("ERRORS", "TRIALS")))
        estimated = percent / 100 if 0 <= percent <= 100 else math.nan
        return counted if self._get(f"{kind}_METHOD", str) == "0" or math.isnan(estimated) else estimated

    def _get(self, tag: str, parse: Callable[[str], Value], within: Element | None = None) -> Value:
        """The value of the nearest such element. One that is absent is parsed as empty."""
        if within is None:
            *above, last = tag.split("/")
            found = (children.get((above or [last])[0]) for children in map(self._children, self._around))
            within = next((element for element in found if element is not None), None)
            text = None if within is None else within.findtext(last) if above else within.text
        else:
            text = within.findtext(tag)
        try:
            return parse((text or "").strip())
        except ValueError as error:
            raise InputError(str(error), self._source, tag) from None


def _eye(site: str) -> str:
    if site not in _SITES:
        raise ValueError(f"expected 0 for the left eye or 1 for the right, not {site[:30]!r}")
    return _SITES[site]

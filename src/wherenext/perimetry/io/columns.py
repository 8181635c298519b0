"""The columns of a table that describe a test, whichever layout holds its thresholds.

The names are those of visualFields before and since 1.0, vfprogression, PyVisualFields, pyopv, hvf_extraction_script,
UWHVF and the Rotterdam data, and ordinary English.
"""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from wherenext.files.cells import is_missing, number, shown, text
from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.dates import Order, day_order, parse_date, parse_time, time_in
from wherenext.files.errors import InputError
from wherenext.files.tables import Table
from wherenext.perimetry.core.record import share
from wherenext.perimetry.io import annotated, cells
from wherenext.perimetry.io.grids import AXES
from wherenext.perimetry.io.hints import NAMES_SCREENING, SCALES, Hints


def _read_by(parse: Callable[[str], object]) -> Callable[[set[str]], bool]:
    def fits(column: set[str]) -> bool:
        try:
            return bool([parse(cell) for cell in column])
        except ValueError:
            return False

    return fits


def _scale(cell: str) -> float | None:
    """The asb of 0 dB. It is NaN if that is said to be unknown."""
    if is_missing(cell):
        return None
    value = number(
        cell.casefold().removesuffix("asb").strip(), words={annotated.UNKNOWN_SCALE: math.nan}, marks={"."}.copy
    )
    if value not in SCALES and not math.isnan(value):
        raise ValueError(f"{shown(cell)} is not the asb of 0 dB, such as 10000 or 4000")
    return value


_OF_TEST = "test|tested|exam|examination|visit|vf|hvf"
_PERCENT, _SPAN, _ORDER = "%|percent|pct", "y|yrs?|years?|months?|days?", "[dmy]{3,8}"
_RATE = "rate|errors?|estimate"
FIELDS = Header(
    "points",
    eye=Meaning("s?eye|laterality", _OF_TEST, "odos|osod|rl|lr", "site|side|eyeid", _read_by(cells.eye)),
    right_eye=Meaning("(is)?righteye"),
    id=Meaning(
        "p?id|patid|patient|subject|participant|person|study(id|no)", "id|no|nr|number|code|pat", "", "mrn|eyeid"
    ),
    name=Meaning("name", "patient|full"),
    birth_date=Meaning("dob|birthdate|date(of)?birth|birthday|born", "patient", _ORDER),
    date=Meaning("t?date", f"{_OF_TEST}|study|acquisition|and|time", _ORDER),
    time=Meaning("t?time", f"{_OF_TEST}|study|start|day", "hh?mm?(ss)?"),
    age=Meaning("s?age", f"{_OF_TEST}|patient|time", _SPAN),
    visit=Meaning("visit|fieldn|nvisit", "no|nr|number|name|label"),
    years_followed=Meaning("yearsfollowed|timefrombaseline", units=_SPAN),
    type=Meaning("s?type"),
    fpr=Meaning("fpr?|sfp|falsepos(itives?)?", _RATE, _PERCENT),
    fnr=Meaning("fnr?|sfn|falseneg(atives?)?", _RATE, _PERCENT),
    fl=Meaning("s?fl|fix(ation)?loss(es)?|malfix", _RATE, _PERCENT),
    **{
        f"{rate}_{part}": Meaning(f"({names})({endings})")
        for rate, names in {"fpr": "fp|falsepos", "fnr": "fn|falseneg", "fl": "fl|malfix|fix(ation)?loss(es)?"}.items()
        for part, endings in {"errors": "num|count", "trials": "denom|trials"}.items()
    },
    duration=Meaning("s?duration", _OF_TEST, "s|secs?|seconds|mins?|minutes|ms|(hh?)?mm?ss"),
    pattern=Meaning("t?pattern|fieldsize", _OF_TEST),
    stimulus_size=Meaning("(stim|stimulus|goldmann|target)size", perhaps="size", fits=_read_by(cells.size)),
    stimulus_colour=Meaning("(stim|stimulus|target)colou?r|tperimetry", perhaps="colou?r", fits=_read_by(cells.colour)),
    stimulus=Meaning("goldmannstimulus", perhaps="stimulus|target", fits=_read_by(cells.stimulus)),
    strategy=Meaning("strategy|t?algorithm", _OF_TEST),
    device=Meaning("device|instrument|perimeter|machine", f"{_OF_TEST}|name|model|type"),
    weights_sha256=Meaning("weightssha256"),
    reliable=Meaning("isreliable", perhaps="reliable|(test)?reliability", fits=_read_by(cells.reliable)),
    cut_short=Meaning("cutshort"),
    nothing_seen=Meaning("nothingseen"),
    bounds=Meaning("bounds"),
    scale=Meaning("dbscale", units="asb", perhaps="scale(asb)?", fits=_read_by(_scale)),
    caution=Meaning("caution"),
    **AXES,
    db=Meaning("db|thresholds?|sensitivit(y|ies)|sens|dls", "values?|raw|measured", "db"),
    result=Meaning("stimulusresults?"),
)

_RATES = {"fpr": "false_positive", "fnr": "false_negative", "fl": "fixation_losses"}
_FOR_ANY_JOB: tuple[str, ...] = ("id", "eye", "right_eye", "age", "type", "pattern", "scale", "x", "y", "db", "result")
_FOR_ANY_JOB += ("stimulus", "stimulus_size", "stimulus_colour", "strategy", "cut_short")


class Described:
    """A table with its columns found. A long one needs the `coordinates`, and so the eye and what tells tests apart."""

    def __init__(self, table: Table, hints: Hints, used: Iterable[str] = (), *, coordinates: bool = False) -> None:
        wanted = None if hints.details else (*_FOR_ANY_JOB, *("date", "time", "visit") * coordinates)
        self.table, self.hints, self._sided = table, hints, coordinates
        self.columns = FIELDS.match(table, wanted, used)

    def facts(self, rows: list[int] | None = None, usual_order: Order | None = None) -> list[dict[str, Any]]:
        """Attributes of a `Record` for these rows or all, and their `scale`."""
        table = self.table if rows is None else self.table.rows(rows)
        found = _Columns(table, self.columns, self.hints).read(self._sided, usual_order)
        found["scale"] = [
            self.hints.scale if own is None or (self.hints.scale and math.isnan(own)) else own
            for own in found.get("scale", [None] * len(table))
        ]
        found["source"] = [f"{table.path}, row {line}" for line in table.lines]
        return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]


class _Columns:
    def __init__(self, table: Table, columns: dict[str, Column], hints: Hints) -> None:
        self._table, self._columns, self._hints = table, columns, hints
        self._found: dict[str, list[Any]] = {}

    def read(self, sided: bool, usual_order: Order | None) -> dict[str, list[Any]]:
        needs_eye = sided or self._hints.details
        self._take("id", "id", cells.patient)
        self._take(
            "right_eye", "eye", lambda cell: {True: "OD", False: "OS", None: ""}[cells.yes_or_no(cell)], needs_eye
        )
        self._take("eye", "eye", cells.eye, needs_eye)
        self._take("age", "age", partial(cells.age, unit=self._unit("age")))
        self._take("type", "kind", text)
        self._take("scale", "scale", _scale)
        self._take("pattern", "size", lambda cell: "V" if re.search(r"\dv$", cell.casefold()) else "III")
        self._take("stimulus", "size", lambda cell: cells.stimulus(cell)[0])
        self._take("stimulus", "colour", lambda cell: cells.stimulus(cell)[1])
        for meaning, (fact, parse) in annotated.PARSERS.items():
            self._take(meaning, fact, partial(cells.years, unit=self._unit(meaning)) if fact == "elapsed" else parse)
        if any(map(NAMES_SCREENING.search, self._cells("pattern"))):
            patterns = self._table.text(self._columns["pattern"].name)
            both = zip(patterns, self._found.get("strategy", [""] * len(patterns)), strict=True)
            self._found["strategy"] = [pattern if NAMES_SCREENING.search(pattern) else own for pattern, own in both]
        if self._hints.details:
            self._take("duration", "seconds", partial(cells.duration, unit=self._unit("duration")), needed=False)
            self._take("name", "name", text)
            self._rates()
            self._times(usual_order)
        return self._found

    def _take(self, meaning: str, fact: str, parse: Callable[[str], object], needed: bool = True) -> None:
        """A bad cell in a column that isn't `needed` is taken for an empty one, and the first is named."""
        if not (column := self._columns.get(meaning)):
            return
        try:
            self._found[fact] = self._table.parsed(column.name, parse)
        except InputError as error:
            if needed:
                raise
            warnings.warn(f"{error}, so such cells are not read", stacklevel=1)
            fits = _read_by(parse)
            self._found[fact] = self._table.parsed(column.name, lambda cell: parse(cell if fits({cell}) else ""))

    def _unit(self, meaning: str) -> str:
        return self._columns.get(meaning, Column("")).unit

    def _cells(self, meaning: str) -> set[str]:
        return set(self._table.text(self._columns[meaning].name)) if meaning in self._columns else set()

    def _rates(self) -> None:
        """A column of bare numbers is in percent or in fractions throughout. Fixation losses might be counts."""
        for meaning, fact in _RATES.items():
            bare = {
                cell: float(cell.replace(",", "."))
                for cell in self._cells(meaning)
                if re.fullmatch(r"\d+([.,]\d+)?", cell, re.A)
            }
            most, percent = max(bare.values(), default=0), bool(self._unit(meaning))
            if most > 1 and not percent and meaning != "fl":
                percent = True
                warnings.warn(
                    f"{self._table.path}: the column {self._columns[meaning].name} is read as percent", stacklevel=1
                )
            elif set(bare.values()) - {0} == {1} and not percent and self._columns[meaning].name not in ("fnr", "fl"):
                name, one = self._columns[meaning].name, max(bare, key=bare.__getitem__)
                cause = "'1' could be 1% or 100%; write it with its % sign, or put % in the column's name"
                raise self._table.error(cause, self._table.text(name).index(one), name)
            self._take(meaning, fact, partial(cells.rate, percent=percent), needed=meaning != "fnr")
            self._counted(meaning, fact)

    def _counted(self, meaning: str, fact: str) -> None:
        """A rate may come as its errors and its trials, in two columns."""
        errors, trials = (self._columns.get(f"{meaning}_{part}") for part in ("errors", "trials"))
        if errors and trials and fact not in self._found:
            counts = (self._table.numbers(column.name, -1, 10_000).tolist() for column in (errors, trials))
            self._found[fact] = list(map(share, *counts))
        elif (alone := errors or trials) and fact not in self._found:
            warnings.warn(f"{self._table.path}: {alone.name} is only half of a rate, so it is not read", stacklevel=1)

    def _times(self, usual_order: Order | None) -> None:
        found, visits = self._found, self._cells("visit")
        if "date" not in self._columns and any(re.search(r"\d[./-]\w+[./-]\d", cell) for cell in visits):
            self._columns = {"date" if meaning == "visit" else meaning: own for meaning, own in self._columns.items()}
        stated = {"dm": "dmy", "md": "mdy", "ym": "ymd"}.get("".join(dict.fromkeys(self._unit("date")))[:2])
        dates: Any = "ymd" if stated == "ymd" else self._hints.dates or day_order(self._cells("date"))
        order: Any = (
            self._hints.dates or day_order(self._cells("date") | self._cells("birth_date")) or stated or usual_order
        )
        self._take("date", "date", partial(cells.date_of_test, order=dates or order))
        self._take("date", "time", time_in, needed=False)
        self._take("time", "time", parse_time, needed=False)

        ages = found.get("age", [math.nan] * len(self._table))
        gives_age = "date" in found and any(map(math.isnan, ages))
        if gives_age or self._hints.names:
            self._take("birth_date", "born", partial(parse_date, order=order), needed=gives_age)
        if gives_age and "born" in found:
            found["age"] = [self._age(row) if math.isnan(age) else age for row, age in enumerate(ages)]

        if "visit" in self._columns:
            spans = {cell: cells.time_since_baseline(cell) for cell in visits if not is_missing(cell)}
            if None not in spans.values():
                self._take(
                    "visit", "visit" if "elapsed" in found else "elapsed", lambda cell: spans.get(cell, math.nan)
                )
            else:
                needed = self._hints.ordered and not all(found.get("date", [None]))
                self._take("visit", "visit", cells.visit_number, needed)

    def _age(self, row: int) -> float:
        try:
            return cells.age_at(self._found["born"][row], self._found["date"][row])
        except ValueError as error:
            raise self._table.error(str(error), row, self._columns["birth_date"].name) from None

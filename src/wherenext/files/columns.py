"""Finding what each column of a table means, from the many ways in which people name it."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

from wherenext.files.errors import InputError
from wherenext.files.hints import table_hints
from wherenext.files.suggest import suggest
from wherenext.files.tables import Table

_SMALL_WORDS = "of|the|at|in"
_MOST_NAMED = 30


@dataclass(frozen=True)
class Meaning:
    """Each text is a regular expression for a name in lower case, without its spaces and punctuation."""

    names: str
    extra: str = ""
    """Words that may come before or after a name, as `test` does in "Date of test"."""
    units: str = ""
    """What may end a name, as `%` does in "FP (%)"."""
    perhaps: str = ""
    """Names that may mean something else. One counts only if no other does, and if `fits` its cells."""
    fits: Callable[[set[str]], bool] = bool

    def unit_of(self, name: str) -> str | None:
        """The unit that a column's name states, which may be empty. `None` if the name doesn't have this meaning."""
        extra = f"(?:{self.extra}|{_SMALL_WORDS})" if self.extra else "(?!)"
        found = re.fullmatch(
            f"{extra}{{0,3}}(?:{self.names}){extra}{{0,3}}?(?:in)?(?P<unit>{self.units}|)", plain(name)
        )
        return found["unit"] if found else None

    def may_be(self, name: str) -> bool:
        return bool(self.perhaps and re.fullmatch(self.perhaps, plain(name)))


class Column(NamedTuple):
    name: str
    unit: str = ""


class Header:
    """The meanings that a table may have, by the words that `--column` takes. The first to fit a column wins."""

    def __init__(self, *prefixes: str, **meanings: Meaning) -> None:
        """`prefixes` are further words of `--column`, for runs of numbered columns that the caller finds."""
        self._prefixes, self._meanings = prefixes, meanings
        self._meaning_of = lru_cache(maxsize=4096)(self._find_meaning)

    def knows(self, name: str) -> bool:
        """Whether a column of this name may have a meaning."""
        return self._meaning_of(name) is not None or name in map(
            _as_named, filter(None, table_hints().columns.values())
        )

    def has(self, table: Table, meaning: str) -> bool:
        """By the header alone."""
        mapped = (name := table_hints().columns.get(meaning)) and _as_named(name) in table.columns
        return bool(mapped) or any(self._meaning_of(name) == meaning for name in table.columns)

    def match(self, table: Table, wanted: Collection[str] | None = None, used: Iterable[str] = ()) -> dict[str, Column]:
        """The column for each of the `wanted` meanings that has one. Any that has none and isn't `used` is named."""
        mapped = self._mapped(table)
        candidates = {meaning: [name] * bool(name) for meaning, name in mapped.items()}
        free = [name for name in dict.fromkeys(table.columns) if name not in {*mapped.values(), *used, ""}]
        unmapped = {meaning: rule for meaning, rule in self._meanings.items() if meaning not in mapped}
        candidates |= {meaning: [name for name in free if self._meaning_of(name) == meaning] for meaning in unmapped}
        for meaning, rule in unmapped.items():
            if not candidates[meaning]:
                names = [name for name in free if rule.may_be(name) and name not in chain(*candidates.values())]
                candidates[meaning] = [name for name in names if rule.fits(set(table.text(name)))]
        found = {}
        for meaning, names in candidates.items():
            if names and (wanted is None or meaning in wanted):
                if other := next((name for name in names[1:] if table.text(name) != table.text(names[0])), None):
                    cause = f"the columns {names[0]!r} and {other!r} could each be the {meaning}"
                    raise table.header_error(f"{cause}; choose one, as --column {meaning}={other!r}")
                found[meaning] = Column(names[0], self._unit(meaning, names[0]))
        taken = {name for names in candidates.values() for name in names}
        if unused := [name for name in free if name not in taken]:
            warnings.warn(f"{table.path}: these columns are not read: {_listed(unused)}", stacklevel=1)
        return found

    def _mapped(self, table: Table) -> dict[str, str]:
        mapped = {}
        for meaning, name in table_hints().columns.items():
            if meaning in self._prefixes:
                continue
            if meaning not in self._meanings:
                raise InputError(
                    f"--column knows no {meaning!r}; {suggest(meaning, [*self._meanings, *self._prefixes], 40)}"
                )
            if name and _as_named(name) not in table.columns and not self.has(table, meaning):
                raise table.header_error(f"there is no column {name!r}; {suggest(name, table.columns)}")
            if not name or _as_named(name) in table.columns:
                mapped[meaning] = _as_named(name)
        return mapped

    def _find_meaning(self, name: str) -> str | None:
        """A name's meaning. It is empty if only the cells can tell, and `None` if it has none."""
        rules = self._meanings if len(name) < 100 else {}
        unsure = "" if any(rule.may_be(name) for rule in rules.values()) else None
        return next((meaning for meaning, rule in rules.items() if rule.unit_of(name) is not None), unsure)

    def _unit(self, meaning: str, name: str) -> str:
        """A column that the user has mapped may state its unit too, in brackets."""
        rule, stated = self._meanings[meaning], plain("".join(re.findall(r"[(\[].*|%", name)))
        return rule.unit_of(name) or (stated if re.fullmatch(rule.units, stated) else "")


def plain(name: str) -> str:
    return re.sub(r"[^\w%]|_", "", name.replace("#", "no"))


def _as_named(name: str) -> str:
    return name.strip().casefold()


def _listed(names: list[str]) -> str:
    """A run of numbered names is given by its ends."""
    runs = [list(run) for _, run in groupby(names, lambda name: name.rstrip("0123456789"))]
    parts = [f"{run[0]} to {run[-1]}" if run[2:] else ", ".join(run) for run in runs]
    return ", ".join(part[:80] for part in parts[:_MOST_NAMED]) + " and more" * (len(parts) > _MOST_NAMED)

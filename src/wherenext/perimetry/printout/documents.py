"""The printout as a PDF, and as a web page that also has its figures as text."""

from __future__ import annotations

import re
import zlib
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.core.grid import GRID_24_2, NAMED_GRIDS, common_grid
from wherenext.perimetry.core.record import STANDARD_STIMULUS, Record
from wherenext.perimetry.printout.sheet import sheet
from wherenext.study.charts import rendered
from wherenext.study.disclaimer import DISCLAIMER
from wherenext.study.pages import Page


def pdf(analysis: Analysis) -> bytes:
    return rendered(sheet(analysis), "pdf")


def page(analysis: Analysis) -> Page:
    page = Page(analysis.title)
    page.notice(" ".join([*analysis.cautions(), DISCLAIMER]))
    page.figure(sheet(analysis), "The printout: thresholds, greyscale, and total and pattern deviation")
    page.heading("In words")
    page.table(["", ""], [*analysis.about(), *analysis.reliability(), *analysis.summary()], text_columns=2)
    if trend := analysis.trend:
        page.heading("The series")
        page.text(f"{trend}.")
        rows = [
            [
                str(own.record.date or "-"),
                str(own.hemifield),
                f"{own.record.age:.1f}",
                f"{own.md:+.2f}",
                f"{own.psd:.2f}",
            ]
            for own in analysis.trended
        ]
        page.table(["date", "hemifields", "age", "MD (dB)", "PSD (dB)"], rows, text_columns=2)
    page.text(" ".join(analysis.notes()))
    return page


def write_printout(analysis: Analysis, path: Path) -> dict[str, Path]:
    return write_both(page(analysis), pdf(analysis), path)


def write_both(page: Page, pdf: bytes, path: Path) -> dict[str, Path]:
    """Write both forms, under this name with their own endings."""
    files = {"report": path.with_suffix(".html"), "pdf": path.with_suffix(".pdf")}
    page.write(files["report"])
    write_atomically(files["pdf"], pdf)
    return files


def file_stem(test: Record) -> str:
    """A name that no other series has. An id is any text, so one that isn't a plain name gets a checksum."""
    parts = [*re.findall(r"[^\W_]+", test.id[:40])]
    grid, plain = common_grid(test.grid), "-".join(parts) == test.id and test.id[-3:].upper() not in ("-OD", "-OS")
    parts += [test.eye, *[grid.name] * (grid.name in NAMED_GRIDS and grid != GRID_24_2), *[test.kind] * (not test.real)]
    parts += test.stimulus.split() * (test.stimulus != STANDARD_STIMULUS)
    if not (plain and grid.name in NAMED_GRIDS):
        parts.append(f"{zlib.crc32(f'{test.id.casefold()}{grid.points}'.encode(errors='replace')):08x}")
    return "-".join(filter(None, parts))

"""The printout as a PDF, and as a web page that also has its figures as text."""

from __future__ import annotations

from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.analysis.eye import Analysis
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
    if (trend := analysis.trend) and (indices := analysis.indices):
        page.heading("The series")
        page.text(f"{trend}.")
        columns = zip(analysis.judged, indices.hemifield, indices.md, indices.psd, strict=True)
        rows = [[str(r.date or "-"), h, f"{r.age:.1f}", f"{md:+.2f}", f"{psd:.2f}"] for r, h, md, psd in columns]
        page.table(["date", "hemifields", "age", "MD (dB)", "PSD (dB)"], rows, text_columns=2)
    page.text(" ".join(analysis.notes()))
    return page


def write_printout(analysis: Analysis, path: Path) -> dict[str, Path]:
    """Write both forms, under this name with their own endings."""
    files = {"report": path.with_suffix(".html"), "pdf": path.with_suffix(".pdf")}
    page(analysis).write(files["report"])
    write_atomically(files["pdf"], pdf(analysis))
    return files

"""The jobs that analyse and draw stored exams."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Literal

from wherenext.files.errors import InputError, counted
from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.analysis.progression.eye import Progression, progression
from wherenext.perimetry.io.exam_file import Transcript, parse_transcript
from wherenext.perimetry.printout import documents
from wherenext.perimetry.printout import progression as report

Form = Literal["html", "pdf"]


def printout(transcript: Transcript, form: Form) -> str | bytes:
    analysis = Analysis([transcript.record("the exam")])
    return documents.pdf(analysis) if form == "pdf" else documents.page(analysis).html()


def progression_figures(texts: dict[str, str]) -> dict[str, object]:
    return _progression(texts).as_json()


def progression_report(texts: dict[str, str], form: Form) -> str | bytes:
    found = _progression(texts)
    return report.pdf(found) if form == "pdf" else report.page(found).html()


def _progression(texts: dict[str, str]) -> Progression:
    """`texts` holds each exam's file, by its id."""
    records = []
    for exam, text in texts.items():
        with suppress(InputError):
            if (transcript := parse_transcript(text, exam)).outcome:
                records.append(transcript.record(exam))
    if not records:
        raise InputError("every exam of this series is damaged")
    found, damaged = progression(records), len(texts) - len(records)
    return replace(
        found, notices=(*found.notices, *[f"Left out: {counted(damaged, 'test')} (damaged)."] * bool(damaged))
    )

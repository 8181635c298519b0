"""The jobs that draw stored exams."""

from __future__ import annotations

from typing import Literal

from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.io.exam_file import Transcript
from wherenext.perimetry.printout import documents

Form = Literal["html", "pdf"]


def printout(transcript: Transcript, form: Form) -> str | bytes:
    analysis = Analysis([transcript.record("the exam")])
    return documents.pdf(analysis) if form == "pdf" else documents.page(analysis).html()

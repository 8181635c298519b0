"""The routes."""

import threading
from datetime import datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, Response
from pydantic import BaseModel, Field, FiniteFloat, StrictBool

from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.clinic.server.clinic import Clinic, Progress, Refusal
from wherenext.perimetry.clinic.server.watching import Animation, Severity, simulation
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Outcome, Setup, Stored
from wherenext.perimetry.printout import documents

_MOST_WAITING = 8
"""Printouts and simulations take about a second each, and are made one at a time so that exams keep their pace."""


class State(Stored):
    """Where an exam stands."""

    id: str
    """Names the exam in later requests."""
    answered: int
    """How many stimuli have an answer."""
    stimulus: Flash | None
    """What to show next, or null once the exam is over. It stays the same until it is answered."""
    status: Status
    """How the patient is doing now."""


class Reply(Stored):
    """The patient's answer to a stimulus."""

    number: int = Field(ge=1)
    """The stimulus's number."""
    seen: StrictBool | None
    """Null if the flash was spoilt, as by a blink."""
    response_ms: FiniteFloat | None = Field(None, ge=0)
    """From the flash's onset to the press. Our strategy takes it as evidence."""


class Listed(BaseModel):
    id: str
    started: datetime
    patient: str
    eye: str
    finished: bool


class Problem(BaseModel):
    """Why a request was refused."""

    error: str


class _SlowLane:
    def __init__(self) -> None:
        self._places, self._turn = threading.Semaphore(_MOST_WAITING), threading.Lock()

    def __enter__(self) -> None:
        if not self._places.acquire(blocking=False):
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "too many printouts and simulations are waiting; try again")
        self._turn.acquire()

    def __exit__(self, *_: object) -> None:
        self._turn.release()
        self._places.release()


def routes(clinic: Clinic) -> APIRouter:
    api, slowly = APIRouter(prefix="/api", responses={"4XX": {"model": Problem}}), _SlowLane()

    def state(exam: str, progress: Progress) -> State:
        return State(id=exam, answered=progress.answered, stimulus=progress.flash, status=progress.status)

    def analysis(exam: str, partial: bool) -> Analysis:
        if not ((transcript := clinic.transcript(exam)).outcome or partial):
            raise Refusal(HTTPStatus.CONFLICT, "the exam isn't over; add ?partial=true to print it as unfinished")
        record = transcript.record(f"exam {exam}")
        return Analysis([record])

    @api.post("/exams", status_code=HTTPStatus.CREATED)
    def start_exam(setup: Setup) -> State:
        """Start an exam, and get its first stimulus."""
        return state(*clinic.start(setup))

    @api.get("/exams/{id}")
    def next_stimulus(id: str) -> State:
        """Get the stimulus that awaits an answer. Use it to go on after either side has restarted."""
        return state(id, clinic.progress(id))

    @api.post("/exams/{id}/answers")
    def answer(id: str, reply: Reply) -> State:
        """Answer a stimulus, and get the next. The answer is on disk before the reply. If no reply comes, send it
        again: it counts once.
        """
        return state(id, clinic.answer(id, reply.number, reply.seen, reply.response_ms))

    @api.get("/exams/{id}/result")
    def result(id: str, partial: bool = False) -> Outcome:
        """Get the field. With partial=true, it is the field so far."""
        return clinic.outcome(id, partial)

    @api.get("/exams/{id}/printout", response_class=HTMLResponse)
    def printout(id: str, partial: bool = False) -> HTMLResponse:
        """Get the printout as a web page. With partial=true, an unfinished exam prints as unfinished."""
        with slowly:
            return HTMLResponse(documents.page(analysis(id, partial)).html())

    @api.get("/exams/{id}/printout.pdf", response_class=Response)
    def printout_pdf(id: str, partial: bool = False) -> Response:
        """Get the printout as a one-page PDF."""
        with slowly:
            return Response(documents.pdf(analysis(id, partial)), media_type="application/pdf")

    @api.get("/exams/{id}/exam.jsonl", response_class=Response)
    def exam_file(id: str) -> Response:
        """Get every answer, as the file that `perimetry report` and `perimetry convert` read."""
        return Response(clinic.transcript(id).text(), media_type="application/jsonl")

    @api.delete("/exams/{id}", status_code=HTTPStatus.NO_CONTENT)
    def delete_exam(id: str) -> None:
        """Erase an exam."""
        clinic.delete(id)

    @api.get("/exams")
    def list_exams(
        limit: Annotated[int, Query(ge=1, le=1000)] = 100, skip: Annotated[int, Query(ge=0, le=2**31)] = 0
    ) -> list[Listed]:
        """List exams, newest first."""
        return [
            Listed(
                id=exam, started=heading.started, patient=heading.setup.patient, eye=heading.setup.eye, finished=done
            )
            for exam, heading, done in clinic.store.latest(limit, skip)
        ]

    @api.get("/simulation", include_in_schema=False)
    def watch(severity: Severity = "moderate", seed: Annotated[int, Query(ge=0, lt=2**32)] = 0) -> Animation:
        with slowly:
            return simulation(severity, seed)

    return api

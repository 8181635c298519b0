"""The routes. Their docstrings are the text of `/docs`."""

import hashlib
import re
import secrets
from http import HTTPStatus
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Request, Security
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from pydantic import UUID4

from wherenext.files.suggest import look_up
from wherenext.perimetry.clinic.server import reports
from wherenext.perimetry.clinic.server.clinic import IN_PROGRESS_HOURS, Clinic, Progress
from wherenext.perimetry.clinic.server.entries import Entry, Patient
from wherenext.perimetry.clinic.server.guard import Token, has_token
from wherenext.perimetry.clinic.server.messages import Choices, Details, Erasing, Listed, Problem, Reply, Start, State
from wherenext.perimetry.clinic.server.refusal import NO_TOKEN, Refusal
from wherenext.perimetry.clinic.server.simulating import Animation, Severity, simulation
from wherenext.perimetry.clinic.server.worker import Worker
from wherenext.perimetry.core.grid import NAMED_GRIDS
from wherenext.perimetry.io.exam_file import Outcome
from wherenext.perimetry.strategies.registry import BUILT_IN, NAMES, find_strategy

Limit = Annotated[int, Query(ge=1, le=1000, description="The most to list.")]
Skip = Annotated[int, Query(ge=0, le=2**31, description="How many to pass over first.")]
Partial = Annotated[bool, Query(description="Take an unfinished exam as far as it goes.")]
Eye = Literal["OD", "OS"]
Whose = Annotated[str, Query(pattern=r"\S", description="The patient's id.")]
WhichEye = Annotated[Eye, Query(description="OD is the right eye, and OS the left.")]
Series = Annotated[str | None, Query(description="As in the list of exams. It is needed if the eye has several.")]

BEARER = Security(HTTPBearer(auto_error=False))
"""The guard checks the token. This only declares it to whoever generates a client."""
_MEDIA = {"html": "text/html", "pdf": "application/pdf", "jsonl": "application/jsonl"}
_IN_PROGRESS = f"Only those that are open, or unfinished and started in the last {IN_PROGRESS_HOURS} hours."
_STILL_ON_DISK = (
    "The exam is gone from the server, but not yet from its files: another program is reading the database, exams are "
    "open, or the disk is full. The server finishes erasing it as soon as it can."
)


def routes(clinic: Clinic, worker: Worker, token: Token) -> APIRouter:
    api = APIRouter(prefix="/api", responses={"4XX": {"model": Problem}}, dependencies=[Depends(_known_keys_only)])
    api.include_router(_giving(clinic))
    api.include_router(_of_one_exam(clinic, worker))
    api.include_router(_of_patients(clinic, worker), dependencies=[BEARER, Depends(_token_only)])
    api.include_router(_for_the_page(clinic, worker, token))
    return api


def _giving(clinic: Clinic) -> APIRouter:
    api = APIRouter()

    def state(exam: str, progress: Progress) -> State:
        shown = progress.setup.model_dump(include={"eye", "size"})
        return State(id=exam, **shown, answered=progress.answered, stimulus=progress.flash, status=progress.status)

    @api.post("/exams", status_code=HTTPStatus.CREATED)
    def start_exam(
        start: Start,
        request: Request,
        idempotency_key: Annotated[
            UUID4 | None, Header(description="A new UUID of version 4. The same request and key start one exam.")
        ] = None,
    ) -> State:
        """Start an exam, and get its first stimulus. A patient's stored history is used only if the token is sent."""
        exam, trusted = secrets.token_hex(16), has_token(request)
        if start.history is None and start.patient and request.headers.get("authorization") and not trusted:
            raise Refusal(*NO_TOKEN)  # or a follow-up would lose its history in silence
        if idempotency_key:
            exam = hashlib.sha256(f"{idempotency_key} {trusted} {start.model_dump_json()}".encode()).hexdigest()[:32]
        return state(exam, clinic.start(exam, start.setup(), start.history, has_token=trusted))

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
    def result(id: str, partial: Partial = False) -> Outcome:
        """Get the field."""
        return clinic.outcome(id, partial)

    return api


def _of_one_exam(clinic: Clinic, worker: Worker) -> APIRouter:
    api = APIRouter()

    def printed(exam: str, partial: bool, form: reports.Form) -> Response:
        if not ((transcript := clinic.transcript(exam)).outcome or partial):
            raise Refusal(HTTPStatus.CONFLICT, "the exam isn't over; add ?partial=true to print it as unfinished")
        return _file(worker(reports.printout, transcript, form), clinic.entry(exam), form)

    @api.get("/exams/{id}/details")
    def details(id: str) -> Details:
        """Get whose exam it is, how it is given, and how far it has come."""
        return clinic.details(id)

    @api.get("/exams/{id}/printout", response_class=HTMLResponse)
    def printout(id: str, partial: Partial = False) -> Response:
        """Get the printout as a web page."""
        return printed(id, partial, "html")

    @api.get("/exams/{id}/printout.pdf", response_class=Response)
    def printout_pdf(id: str, partial: Partial = False) -> Response:
        """Get the printout as a one-page PDF."""
        return printed(id, partial, "pdf")

    @api.get("/exams/{id}/exam.jsonl", response_class=Response)
    def exam_file(id: str, request: Request) -> Response:
        """Get every answer, as the file that `perimetry report` and `perimetry convert` read. It holds the exam's
        history, so if that was asked for with the token, so must this be.
        """
        if clinic.store.following(id).private and not has_token(request):
            raise Refusal(*NO_TOKEN)
        return _file(clinic.text(id), clinic.entry(id), "jsonl")

    @api.delete("/exams/{id}", status_code=HTTPStatus.NO_CONTENT, responses={202: {"model": Erasing}})
    def erase_exam(id: str) -> Response:
        """Erase an exam, and the copies of it in later exams' histories. If that can't finish now, the status is 202
        and the server finishes later. Sending it again gives 202 until then, and 404 afterwards.
        """
        if clinic.erase(id):
            return Response(status_code=HTTPStatus.NO_CONTENT)
        return JSONResponse(Erasing(notice=_STILL_ON_DISK).model_dump(), HTTPStatus.ACCEPTED)

    return api


def _of_patients(clinic: Clinic, worker: Worker) -> APIRouter:
    api = APIRouter()

    @api.get("/exams")
    def list_exams(
        patient: Annotated[str | None, Query(description="Only this patient's. Empty means no id.")] = None,
        eye: Annotated[Eye | None, Query(description="Only this eye's.")] = None,
        open: Annotated[bool, Query(description=_IN_PROGRESS)] = False,
        limit: Limit = 100,
        skip: Skip = 0,
    ) -> list[Listed]:
        """List exams, newest first."""
        return clinic.exams(patient, eye, open, limit, skip)

    @api.get("/patients")
    def list_patients(
        search: Annotated[str, Query(description="Only those whose id has this in it.")] = "",
        limit: Limit = 100,
        skip: Skip = 0,
    ) -> list[Patient]:
        """List patients, with the latest to be examined first."""
        return clinic.store.patients(search, limit, skip)

    def reported(texts: dict[str, str], latest: Entry, form: reports.Form) -> Response:
        return _file(worker(reports.progression_report, texts, form), latest, form, "progression")

    @api.get("/progression")
    def progression(patient: Whose, eye: WhichEye, series: Series = None) -> dict[str, Any]:
        """Get whether an eye is getting worse, as `perimetry progression --json` gives it for each eye."""
        return worker(reports.progression_figures, clinic.series(patient, eye, series)[0])

    @api.get("/progression/report", response_class=HTMLResponse)
    def progression_report(patient: Whose, eye: WhichEye, series: Series = None) -> Response:
        """Get an eye's progression report as a web page."""
        return reported(*clinic.series(patient, eye, series), "html")

    @api.get("/progression/report.pdf", response_class=Response)
    def progression_pdf(patient: Whose, eye: WhichEye, series: Series = None) -> Response:
        """Get an eye's progression report as a one-page PDF."""
        return reported(*clinic.series(patient, eye, series), "pdf")

    return api


def _for_the_page(clinic: Clinic, worker: Worker, token: Token) -> APIRouter:
    api = APIRouter()

    @api.get("/choices")
    def choices() -> Choices:
        """Get the strategies and the grids that a form may offer."""
        main = *NAMES, "monitor"
        offered = {
            name: find_strategy(source)
            for name, source in clinic.strategies.items()
            if name in main or name not in BUILT_IN
        }
        return Choices(
            strategies={name: getattr(strategy, "keeps_to_budget", False) for name, strategy in offered.items()},
            grids={grid.name: bool(grid.blind_spot) for grid in NAMED_GRIDS.values()},
            exams_need_token=token.everywhere,
        )

    @api.get("/simulation", include_in_schema=False)
    def simulate(
        strategy: str = "standard", severity: Severity = "moderate", seed: Annotated[int, Query(ge=0, lt=2**32)] = 0
    ) -> Animation:
        return worker(simulation, look_up("strategy", strategy, clinic.strategies), severity, seed)

    return api


async def _known_keys_only(request: Request) -> None:
    """A filter that was passed over would look as if it had been applied."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for key in request.query_params:
        if key not in known:
            takes = f"takes only {', '.join(known)}" if known else "takes none"
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"unknown query key {key[:100]!r}; this route {takes}")
        if len(request.query_params.getlist(key)) > 1:
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"the query key {key} is given twice")


async def _token_only(request: Request) -> None:
    if not has_token(request):
        raise Refusal(*NO_TOKEN)


def _file(content: str | bytes, exam: Entry, form: str, kind: str = "") -> Response:
    """It is named by patient, eye and date."""
    day = f"{exam.started:%Y-%m-%d}" if exam.started else ""
    words = [*re.findall(r"[^\W_]+", exam.patient), exam.eye, day, kind]
    name = f"{'-'.join(filter(None, words)) or exam.id}.{form}"
    return Response(
        content, media_type=_MEDIA[form], headers={"content-disposition": f"inline; filename*=UTF-8''{quote(name)}"}
    )

"""The web application: the API, its reference and the page, behind the guard, with one shape of error."""

from __future__ import annotations

import json
import sqlite3
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.protocol import DIAMETERS, FIXATION_CHECKS, GAP
from wherenext.perimetry.clinic.server.api import BEARER, routes
from wherenext.perimetry.clinic.server.clinic import Clinic
from wherenext.perimetry.clinic.server.guard import Guard, Token
from wherenext.perimetry.clinic.server.reference import reference
from wherenext.perimetry.clinic.server.refusal import Refusal, error_reply
from wherenext.perimetry.clinic.server.worker import Worker
from wherenext.perimetry.core.options import PACE
from wherenext.perimetry.core.scale import BACKGROUND, FLASH_MS, RESPONSE_WINDOW_MS, increment
from wherenext.study.disclaimer import DISCLAIMER

_PAGE = Path(__file__).parent / "page"
_PROTOCOL = {
    "BACKGROUND": BACKGROUND,
    "ZERO_DB": increment(0),
    "DIAMETERS": DIAMETERS,
    "FLASH_MS": FLASH_MS,
    "WINDOW_MS": RESPONSE_WINDOW_MS,
    "GAP_MS": [1000 * seconds for seconds in GAP],
    "FIXATION_CHECKS": FIXATION_CHECKS,
    "USUAL_PACE": PACE,
}
"""The page imports these, so that it gives flashes as a perimeter does."""


def application(clinic: Clinic, worker: Worker, token: Token) -> Guard:
    about = (
        "Start an exam, show each stimulus, answer it, and fetch the result. A stimulus is a white spot of the exam's "
        f"size, shown for 200 ms on 10 cd/m², and adds 3183 x 10^(-dB/10) cd/m² to that background. {DISCLAIMER}"
    )
    app = FastAPI(
        title="wherenext perimetry API", description=about, version=version("wherenext"), docs_url=None, redoc_url=None
    )
    app.include_router(routes(clinic, worker, token), dependencies=[BEARER] * token.everywhere)

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(reference(app.openapi(), token.everywhere, clinic.places.count).html())

    @app.get("/", include_in_schema=False)
    def home() -> HTMLResponse:
        return HTMLResponse((_PAGE / "index.html").read_bytes())

    @app.get("/page/protocol.js", include_in_schema=False)
    def protocol() -> Response:
        script = "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in _PROTOCOL.items())
        return Response(script, media_type="text/javascript")

    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (Refusal, InputError, RequestValidationError, HTTPException, sqlite3.Error):
        app.add_exception_handler(kind, _refuse)
    return Guard(app, token)


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    status, cause = int(HTTPStatus.UNPROCESSABLE_ENTITY), str(error)
    match error:
        case Refusal():
            status = error.status
        case HTTPException():
            status, cause = error.status_code, error.detail.lower()
        case RequestValidationError():
            fault = error.errors()[0]
            place = "body" if fault["type"] == "json_invalid" else ".".join(map(str, fault["loc"][1:] or fault["loc"]))
            cause = f"{place[:100]}: {fault['msg']}"
        case sqlite3.Error():
            status, cause = HTTPStatus.SERVICE_UNAVAILABLE, f"the database failed, so send this again: {error}"
    return error_reply(status, cause)

"""A request that the server won't carry out, and the reply that says so."""

from http import HTTPStatus

from starlette.responses import JSONResponse

from wherenext.files.errors import printable

NO_SUCH_EXAM = HTTPStatus.NOT_FOUND, "there is no such exam"
NO_TOKEN = HTTPStatus.UNAUTHORIZED, "send the server's token, as Authorization: Bearer TOKEN"


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def error_reply(status: int, cause: str) -> JSONResponse:
    challenge = {"www-authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return JSONResponse({"error": printable(cause)}, status, challenge)

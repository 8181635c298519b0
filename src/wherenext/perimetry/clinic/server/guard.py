"""What every request passes before the API sees it."""

from __future__ import annotations

import ipaddress
import secrets
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wherenext.perimetry.clinic.server.refusal import NO_TOKEN, Refusal, error_reply

MAX_BODY_BYTES = 16 * 1024

_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
_SAFETY = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Token(NamedTuple):
    secret: str
    everywhere: bool
    """Every route needs it. Otherwise the server answers only to loopback, and each route says whether it does."""

    @classmethod
    def of(cls, chosen: str | None) -> Token:
        """One that the user chose guards everything, as a proxy may be in front. Failing that, one is made."""
        return cls(chosen or secrets.token_urlsafe(24), everywhere=bool(chosen))


def has_token(request: Request) -> bool:
    return bool(request.scope["auth"])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.casefold() == "localhost"


class Guard:
    """Keeps out other sites' pages, callers without the token, and large bodies.

    The page's own files hold nothing private, so only `/api` needs the token.
    """

    def __init__(self, app: ASGIApp, token: Token) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFETY]
            await send(message)

        try:
            scope["auth"] = self._has_token(headers := Headers(scope=scope))
            self._check(scope, headers)
            waiting = [await _whole_body(headers, receive)]
        except Refusal as error:
            response = error_reply(error.status, str(error))
            response.headers["connection"] = "close"
            await response(scope, receive, send_safely)
            return

        async def receive_again() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, receive_again, send_safely)

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.casefold() == "bearer" and secrets.compare_digest(given.encode(), self._token.secret.encode())

    def _check(self, scope: Scope, headers: Headers) -> None:
        host = headers.get("host", "")
        # A hostile site can point its own name at 127.0.0.1, but it can't make the browser hide that name.
        if not self._token.everywhere and not is_loopback(_name_in(host)):
            raise Refusal(HTTPStatus.FORBIDDEN, "without WHERENEXT_TOKEN, the server answers only to localhost")
        if not scope["path"].startswith("/api"):
            return
        origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
        if site not in ("none", "same-origin") or origin not in (None, f"http://{host}", f"https://{host}"):
            raise Refusal(HTTPStatus.FORBIDDEN, "another site's page may not use this server")
        if self._token.everywhere and not scope["auth"]:
            raise Refusal(*NO_TOKEN)
        if (
            scope["method"] == "POST"
            and headers.get("content-type", "").partition(";")[0].strip().casefold() != "application/json"
        ):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send JSON, with Content-Type: application/json")


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


async def _whole_body(headers: Headers, receive: Receive) -> Message:
    too_large = Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body has at most {MAX_BODY_BYTES:,} bytes")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = b""
    while (message := await receive())["type"] == "http.request":
        if len(body := body + message.get("body", b"")) > MAX_BODY_BYTES:
            raise too_large
        if not message.get("more_body"):
            return {"type": "http.request", "body": body}
    return message

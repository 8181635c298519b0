"""The OpenAPI description as a page. The usual viewers load their scripts from other sites, and this needs none."""

from __future__ import annotations

import json
from typing import Any

from wherenext.perimetry.clinic.server.guard import MAX_BODY_BYTES
from wherenext.perimetry.clinic.server.places import IDLE_SECONDS
from wherenext.perimetry.clinic.server.worker import LONGEST_JOB_SECONDS, MOST_WAITING
from wherenext.perimetry.core.strategy import CAP
from wherenext.study.pages import Page

Schema = dict[str, Any]

_EXAMPLE = """\
POST /api/exams
Content-Type: application/json

{"strategy": "fast", "eye": "OS", "age": 62}

201 {"id": "ID", "eye": "OS", "size": "III", "answered": 0, "status": "ok",
     "stimulus": {"number": 1, "x": 9.0, "y": -9.0, "db": 24}}

POST /api/exams/ID/answers
Content-Type: application/json

{"number": 1, "seen": true, "response_ms": 412}

200 {"id": "ID", "eye": "OS", "size": "III", "answered": 1, "status": "ok",
     "stimulus": {"number": 2, "x": -15.0, "y": 9.0, "db": 26}}"""
_STATUSES = {
    400: "The body can't be read.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site's page, or names a host that this server doesn't answer to.",
    404: "There is no such exam or route.",
    409: "The answer is out of turn or at odds with an earlier one, or the exam is unfinished, damaged or in use.",
    413: "The body is too large.",
    415: "The body is not sent as application/json.",
    422: "A key is unknown or missing, or its value is bad. That goes for a query's keys too.",
    429: "Too many exams are open, or too many reports are waiting.",
    503: "The database or a drawing failed. Send the request again.",
}
_BOUNDS = {
    "minimum": "at least {:,.16g}",
    "exclusiveMinimum": "over {:,.16g}",
    "maximum": "at most {:,.16g}",
    "exclusiveMaximum": "under {:,.16g}",
    "maxLength": "at most {:,} characters",
    "maxItems": "at most {:,} items",
}
_COLUMNS = ["key", "type", "default", "limits", "meaning"]


def reference(openapi: Schema, token_everywhere: bool, most_open: int) -> Page:
    page = Page(openapi["info"]["title"])
    page.text(f"{openapi['info']['description']} This page is drawn from /openapi.json.")
    page.heading("An example")
    page.code(_EXAMPLE)
    page.text("Go on until stimulus is null, and then GET /api/exams/ID/result.")
    page.heading("The token")
    page.text(
        "Send it as Authorization: Bearer TOKEN. "
        + (
            "On this server it was set in WHERENEXT_TOKEN, and every route needs it."
            if token_everywhere
            else "This server made its own, and printed it at start-up. Only the routes that say so need it."
        )
    )
    page.heading("Errors")
    page.text('A refusal is {"error": "..."}, with one of these statuses.')
    page.table(["status", "cause"], [[str(status), cause] for status, cause in _STATUSES.items()], text_columns=2)
    page.heading("Limits")
    limits = [
        ["A request's body", f"{MAX_BODY_BYTES:,} bytes"],
        ["Open exams", f"{most_open:,}. An exam is open for {IDLE_SECONDS // 60} minutes from its last answer."],
        ["Presentations in an exam", f"{CAP:,}"],
        ["Reports and simulations", f"One at a time, for up to {LONGEST_JOB_SECONDS} s; {MOST_WAITING} may wait"],
    ]
    page.table(["", ""], limits, text_columns=2)
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            _route(page, f"{method.upper()} {path}", operation)
    for name, schema in openapi["components"]["schemas"].items():
        page.heading(name)
        page.text(schema.get("description", ""))
        required = schema.get("required", [])
        if rows := [_row(key, own, key in required) for key, own in schema.get("properties", {}).items()]:
            page.table(_COLUMNS, rows, text_columns=len(_COLUMNS))
        else:
            page.text(f"It is {_kind(schema)}.")
    return page


def _route(page: Page, title: str, operation: Schema) -> None:
    page.heading(title)
    successes = [(status, _body(own)) for status, own in operation["responses"].items() if status.startswith("2")]
    gives = ", or ".join(" with ".join(filter(None, success)) for success in successes)
    takes = f"Takes {body}." if (body := _body(operation.get("requestBody", {}))) else ""
    page.text(f"{operation['description']} {takes} Gives {gives}. {'It needs the token.' * ('security' in operation)}")
    labels = {"query": "?{}=", "header": "{}:"}
    if rows := [
        _row(labels[own["in"]].format(own["name"]), own["schema"], own["required"])
        for own in operation.get("parameters", [])
        if own["in"] in labels
    ]:
        page.table(_COLUMNS, rows, text_columns=len(_COLUMNS))


def _row(key: str, schema: Schema, required: bool) -> list[str]:
    default = "required" if required else json.dumps(schema.get("default"))
    bounds = [
        words.format(own[name])
        for own in [schema, *schema.get("anyOf", [])]
        for name, words in _BOUNDS.items()
        if name in own and "prefixItems" not in own
    ]
    return [key, _kind(schema), default, ", ".join(bounds), schema.get("description", "")]


def _body(part: Schema) -> str:
    return ", ".join(_kind(own["schema"]) for media, own in part.get("content", {}).items() if "json" in media)


def _kind(schema: Schema) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema or "enum" in schema:
        return " or ".join([*map(_kind, schema.get("anyOf", [])), *map(json.dumps, schema.get("enum", []))])
    if "prefixItems" in schema:
        return f"[{', '.join(map(_kind, schema['prefixItems']))}]"
    if "items" in schema:
        return f"list of ({item})" if " or " in (item := _kind(schema["items"])) else f"list of {item}"
    return str(schema.get("type", "anything"))

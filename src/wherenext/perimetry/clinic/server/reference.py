"""The OpenAPI description as a page. The usual viewers load their scripts from other sites, and this needs none."""

from __future__ import annotations

import json
from typing import Any

from wherenext.study.pages import Page

Schema = dict[str, Any]


def reference(openapi: Schema) -> Page:
    page = Page(openapi["info"]["title"])
    page.text(f"{openapi['info']['description']} This page is drawn from /openapi.json.")
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            page.heading(f"{method.upper()} {path}")
            status, reply = next(iter(operation["responses"].items()))
            queries = [f"?{own['name']}=" for own in operation.get("parameters", []) if own["in"] == "query"]
            takes = ", ".join(filter(None, [_body(operation.get("requestBody", {})), *queries]))
            gives = " with ".join(filter(None, [status, _body(reply)]))
            page.text(f"{operation['description']} {f'Takes {takes}.' if takes else ''} Gives {gives}.")
    for name, schema in openapi["components"]["schemas"].items():
        page.heading(name)
        page.text(schema.get("description", ""))
        rows = [
            [key, _kind(own), json.dumps(own["default"]) if "default" in own else "", own.get("description", "")]
            for key, own in schema.get("properties", {}).items()
        ]
        if rows:
            page.table(["key", "type", "default", "meaning"], rows, text_columns=4)
        else:
            page.text(f"It is {_kind(schema)}.")
    return page


def _body(part: Schema) -> str:
    return ", ".join(_kind(own["schema"]) for media, own in part.get("content", {}).items() if "json" in media)


def _kind(schema: Schema) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema or "enum" in schema:
        return " or ".join([*map(_kind, schema.get("anyOf", [])), *map(json.dumps, schema.get("enum", []))])
    if "prefixItems" in schema:
        return f"[{', '.join(map(_kind, schema['prefixItems']))}]"
    return f"list of {_kind(schema['items'])}" if "items" in schema else str(schema.get("type", "anything"))

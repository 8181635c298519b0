"""Settings as users write them: in a TOML file, or as `--set KEY=VALUE`."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from wherenext.files.errors import InputError
from wherenext.files.text import read_whole


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_whole(path, max_megabytes=1).decode("utf-8-sig"))
    except UnicodeError:
        raise InputError("not valid TOML, as it is in another encoding; save it as UTF-8", path) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}", path) from error
    except RecursionError:
        raise InputError("not a settings file: its values are nested too deeply", path) from None


def parse_assignment(assignment: str) -> dict[str, Any]:
    """`key=value` or `table.key=value` as settings. A value is TOML, but a word needs no quotes and `none` unsets."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"expected key=value, not {assignment!r}", "--set")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        value = {"none": None, "true": True, "false": False}.get(text.casefold(), text)
    table, dot, inner = key.partition(".")
    return {table: {inner: value} if dot else value}

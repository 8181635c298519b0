"""Text files, in whichever encoding they were saved."""

from pathlib import Path

from wherenext.files.errors import MISSING, InputError, WrongKind
from wherenext.files.hints import table_hints

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
"""Given more to choose from, charset-normalizer misreads half of all short Windows-1252 tables."""
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}


def read_bytes(path: Path, count: int) -> bytes:
    """The start of a file."""
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        cause = MISSING if isinstance(error, FileNotFoundError) else (error.strerror or "can't be read").lower()
        raise InputError(cause, path) from error


def read_whole(path: Path, max_megabytes: int) -> bytes:
    limit = max_megabytes * 2**20
    if (path.is_file() and path.stat().st_size > limit) or len(raw := read_bytes(path, limit + 1)) > limit:
        raise InputError(f"the file is over the limit of {max_megabytes} MB", path)
    return raw


def read_text(path: Path, max_megabytes: int) -> str:
    """The text of a file, with every line ending as a line feed."""
    return as_text(read_whole(path, max_megabytes), path)


def refuse_binary(start: bytes, path: Path) -> None:
    """The start of a file is enough to tell most of those that hold no text."""
    for magic, kind in _NOT_TEXT.items():
        if start.startswith(magic):
            raise WrongKind(f"this is {kind}, not plain text", path)
    if bytes(8) in start[:1024].rstrip(b"\0"):
        raise WrongKind("this is a binary file, not plain text", path)


def as_text(raw: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    refuse_binary(raw, path)
    stated = table_hints().encoding
    best = from_bytes(raw, cp_isolation=[stated] if stated else _ENCODINGS, threshold=1).best()
    if best is None and stated:
        raise InputError(f"this is not text in the encoding {stated}", path)
    if best is None or "\0" in (text := str(best).rstrip("\0\x1a")):
        raise WrongKind("this is a binary file, or text that needs --encoding", path)
    if not stated and best.encoding == "cp1252" and not raw.decode(errors="ignore").isascii():
        line = raw.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError("the file is UTF-8, but this line is not; retype it, or pass --encoding", path, f"line {line}")
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")

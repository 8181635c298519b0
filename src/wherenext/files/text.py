"""Text files, in whichever encoding they were saved."""

import codecs
from pathlib import Path

from wherenext.files.errors import MISSING, InputError, WrongKind

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF": "a PDF",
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
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with every line ending as a line feed."""
    return as_text(read_whole(path, max_megabytes), path)


def as_text(raw: bytes, path: Path) -> str:
    for magic, kind in _NOT_TEXT.items():
        if raw.startswith(magic):
            raise WrongKind(f"this is {kind}, not plain text", path)
    text = _decode(raw).rstrip("\0\x1a")
    if "\0" in text:
        raise WrongKind("this is a binary file, not plain text", path)
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decode(raw: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if raw.startswith(mark):
            return raw.decode(encoding, errors="replace")
    # Without a mark, UTF-16 shows itself by a zero byte beside each ASCII character.
    start = raw[:200]
    for zeros, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if zeros.count(0) > 0.7 * len(zeros):
            return raw.decode(encoding, errors="replace")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")

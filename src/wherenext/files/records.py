"""TFRecord files, without TensorFlow.

The `tfrecord` package parses the messages. Its own reader skips the checksums and trusts each stated length, so
the framing is read here: a length, its checksum, the record, its checksum.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wherenext.files.errors import InputError

MAX_MEGABYTES = 1024
"""For one record."""
SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec")
_HEADER = struct.Struct("<QI")


@dataclass(frozen=True)
class Record:
    path: Path
    offset: int
    """Where it starts in the file, so that it can be read again."""
    features: dict[str, list[Any]]
    """An Example's features, or a SequenceExample's context and its lists, each flattened."""

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.path, f"the record at byte {self.offset:,}")

    def values(self, name: str) -> list[Any]:
        if not self.features.get(name):
            raise self.error(f"it has no {name}, only {', '.join(sorted(self.features)) or 'nothing'}")
        return self.features[name]


def read_records(path: Path, offset: int = 0) -> Iterator[Record]:
    """Each record from this byte on. One that is damaged raises an error, after those before it have been given."""
    with path.open("rb") as file:
        file.seek(offset)
        while header := file.read(_HEADER.size):
            record = Record(path, file.tell() - len(header), {})
            if len(header) < _HEADER.size:
                raise record.error("the file is cut short")
            length, checksum = _HEADER.unpack(header)
            if checksum != _checksum(header[:8]):
                packed = not record.offset and header.startswith(b"\x1f\x8b")
                raise record.error("unpack this gzip file first" if packed else "it is damaged, or not a TFRecord")
            if length > MAX_MEGABYTES * 2**20:
                raise record.error(f"it is over the limit of {MAX_MEGABYTES} MB")
            content, footer = file.read(length), file.read(4)
            if len(footer) < 4:
                raise record.error("the file is cut short")
            if int.from_bytes(footer, "little") != _checksum(content):
                raise record.error("it is damaged: its checksum doesn't match")
            yield _parsed(record, content)


def _parsed(record: Record, content: bytes) -> Record:
    from google.protobuf.message import DecodeError
    from tfrecord.example_pb2 import SequenceExample

    def values(feature: Any) -> list[Any]:
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    try:
        message = SequenceExample.FromString(content)  # on the wire, an Example is a SequenceExample's context
    except DecodeError:
        raise record.error("it is not a TensorFlow Example") from None
    for name, feature in message.context.feature.items():
        record.features[name] = values(feature)
    for name, steps in message.feature_lists.feature_list.items():
        record.features[name] = [value for feature in steps.feature for value in values(feature)]
    return record


def _checksum(content: bytes) -> int:
    """CRC-32C, masked as TensorFlow does."""
    from crc32c import crc32c

    crc = crc32c(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

"""A bag's messages in the order that they were written.

rosbags sorts them by time, which shuffles two stretches of a recording together if the recorder's clock stepped back.
"""

from __future__ import annotations

import errno
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Connection
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from wherenext.files.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_AUDIO_TYPES = {
    "audio_common_msgs/msg/AudioData": "uint8[] data",
    "audio_common_msgs/msg/AudioDataStamped": "std_msgs/Header header\naudio_common_msgs/AudioData audio",
    "naoqi_bridge_msgs/msg/AudioBuffer": "std_msgs/Header header\nuint16 frequency\nuint8[] channel_map\nint16[] data",
}
"""For bags from before ROS 2 Iron, which hold no definitions."""


@contextmanager
def opened(path: Path) -> Iterator[AnyReader]:
    try:
        with ExitStack() as stack:
            plain = path
            if path.suffix == ".zstd":  # rosbags unpacks only the files of a whole folder
                plain = Path(stack.enter_context(TemporaryDirectory()), path.stem)
                with zstd.open(path) as packed, plain.open("wb") as file:
                    shutil.copyfileobj(packed, file)
            yield stack.enter_context(AnyReader([plain], default_typestore=_usual_types()))
    except InputError as error:
        raise InputError(error.cause, path) from error
    except (MemoryError, Warning):
        raise
    except Exception as error:  # damage surfaces as the errors of rosbags, SQLite, struct or a decompressor
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        remedy = {".bag": "; try rosbag reindex", ".mcap": "; try mcap recover"}.get(path.suffix, "")
        raise InputError(f"the bag is damaged or cut short ({error!s:.120}){remedy}", path) from error


def messages(reader: AnyReader, topics: Collection[str]) -> Iterator[tuple[str, float, Any]]:
    """Each one's topic, the seconds at which it was recorded, and the message."""
    bag: Any = reader.readers[0]
    stores = [bag] if isinstance(bag, rosbag1.Reader) else getattr(bag.storage, "storages", [bag.storage])
    packed = getattr(bag, "compression_mode", None) == "message"
    for store in stores:
        if connections := [own for own in store.connections if own.topic in topics]:
            for connection, time, raw in _as_written(store, connections):
                message = reader.deserialize(zstd.decompress(raw) if packed else raw, connection.msgtype)
                yield connection.topic, time / 1e9, message


def _as_written(store: Any, connections: list[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
    if isinstance(store, rosbag1.Reader):
        # The reader follows one connection's index in whatever order it has, to any connection's messages.
        entries = [entry for own in connections for entry in store.indexes.pop(own.id)]
        store.indexes[connections[0].id] = sorted(entries, key=lambda entry: (entry.chunk_pos, entry.offset))
        return store.messages(connections[:1])
    if isinstance(store, McapReader):
        return store.messages_scan(connections)
    known = {own.id: own for own in connections}
    query = (
        f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({','.join('?' * len(known))}) ORDER BY id"
    )
    return ((known[topic], time, raw) for topic, time, raw in store.dbconn.execute(query, list(known)))


@cache
def _usual_types() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in _AUDIO_TYPES.items():
        store.register(get_types_from_msg(definition, name))
    return store

"""Starting the server."""

from __future__ import annotations

import gc
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import uvicorn

from wherenext.files.errors import InputError
from wherenext.files.locks import alone_with
from wherenext.perimetry.clinic.server.app import application
from wherenext.perimetry.clinic.server.clinic import Clinic
from wherenext.perimetry.clinic.server.drawing import Drawer
from wherenext.perimetry.clinic.server.guard import Token, is_loopback
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.exam import Exam
from wherenext.perimetry.strategies.registry import BUILT_IN, find_strategy
from wherenext.study.device import one_thread

SHORTEST_TOKEN = 16
_KEEP_ALIVE_SECONDS = 60
_LAST_REQUESTS_SECONDS = 5


@contextmanager
def serving(
    host: str, port: int, token: Token, database: Path, runs: Sequence[Path], most_open: int
) -> Iterator[tuple[str, Callable[[], None]]]:
    """The address, which already takes connections, and a function that answers them until Ctrl-C or SIGTERM."""
    # A token that is made at start-up is new after a restart, and that would lock a remote headset out in mid-exam.
    if not token.everywhere and not is_loopback(host):
        raise InputError(
            f"serving on {host} needs a token; put one of {SHORTEST_TOKEN} or more characters in WHERENEXT_TOKEN"
        )
    secret = token.secret
    if not (len(secret) >= SHORTEST_TOKEN and secret.isascii() and secret.isprintable() and " " not in secret):
        raise InputError(f"WHERENEXT_TOKEN needs at least {SHORTEST_TOKEN} ASCII characters, and no spaces")
    strategies = {name: name for name in BUILT_IN}
    for run in runs:
        find_strategy(run)
        if strategies.setdefault(run.resolve().name, str(run.resolve())) != str(run.resolve()):
            raise InputError("another strategy has this name; rename the folder", run)

    with (
        alone_with(database, "another server is using this database"),
        _listen(host, port) as listener,
        closing(Store(database)) as store,
        closing(Drawer()) as draw,
        one_thread(),  # a step is too small to share, and requests run side by side
    ):
        app = application(Clinic(store, strategies, most_open), draw, token)
        config = uvicorn.Config(
            app,
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
        )
        server = uvicorn.Server(config)
        # Uvicorn raises the signal again once it has stopped. By default that would kill us with the store still open.
        before = signal.signal(signal.SIGTERM, server.handle_exit)
        _warm_up()
        shown = f"[{host}]" if ":" in host else host
        try:
            yield f"http://{shown}:{listener.getsockname()[1]}", lambda: server.run([listener])
        finally:
            signal.signal(signal.SIGTERM, before)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0].lower()
        raise InputError(f"can't listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up() -> None:
    """So that no patient waits for the weights to load, or for a collection that visits every module."""
    Exam().ask()
    gc.collect()
    gc.freeze()

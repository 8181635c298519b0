"""Starting the server."""

from __future__ import annotations

import gc
import signal
import socket
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from wherenext.files.errors import InputError
from wherenext.files.locks import locked
from wherenext.perimetry.clinic.server.app import application
from wherenext.perimetry.clinic.server.clinic import Clinic
from wherenext.perimetry.clinic.server.guard import Token, is_loopback
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.server.worker import Worker
from wherenext.perimetry.exam import Exam
from wherenext.perimetry.strategies.registry import BUILT_IN, find_strategy
from wherenext.study.device import one_thread

SHORTEST_TOKEN = 16
_KEEP_ALIVE_SECONDS = 60
_LAST_REQUESTS_SECONDS = 5
_ERASING_SECONDS = 1


@contextmanager
def serving(
    host: str, port: int, token: Token, database: Path, runs: Sequence[Path], most_open: int
) -> Iterator[tuple[str, Callable[[], None]]]:
    """The address, which already takes connections, and a function that answers them until it is told to stop."""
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
        locked(database, "another server is using this database"),
        _listen(host, port) as listener,
        closing(Store(database)) as store,
        closing(Worker()) as worker,
        _erasing_meanwhile(clinic := Clinic(store, strategies, most_open)),
        one_thread(),  # a step is too small to share, and requests run side by side
    ):
        config = uvicorn.Config(
            application(clinic, worker, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
        )
        server = uvicorn.Server(config)
        with _stopping_cleanly(server):
            _warm_up()
            shown = f"[{host}]" if ":" in host else host
            yield f"http://{shown}:{listener.getsockname()[1]}", lambda: server.run([listener])


@contextmanager
def _stopping_cleanly(server: uvicorn.Server) -> Iterator[None]:
    """By default, SIGTERM or the closing of the terminal would kill us with the store still open. That goes for the
    SIGTERM that Uvicorn raises again once it has stopped.
    """
    hang_up = getattr(signal, "SIGHUP", None)
    heeded = [signal.SIGTERM, *([hang_up] if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN else [])]
    before = {number: signal.signal(number, server.handle_exit) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _erasing_meanwhile(clinic: Clinic) -> Iterator[None]:
    def keep_trying() -> None:
        while not stopped.wait(_ERASING_SECONDS):
            with suppress(sqlite3.Error):
                clinic.finish_erasing()

    stopped, thread = threading.Event(), threading.Thread(target=keep_trying, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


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

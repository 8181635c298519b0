"""Reports and simulations, made in a process of their own.

Each takes about a second of Python. In a thread, that would hold the interpreter's lock against every exam.
"""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from http import HTTPStatus
from typing import TypeVar, TypeVarTuple

from threadpoolctl import threadpool_limits

from wherenext.perimetry.clinic.server.refusal import Refusal

MOST_WAITING = 8
LONGEST_JOB_SECONDS = 60

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class Worker:
    """It does one job at a time, and its process starts at the first."""

    def __init__(self) -> None:
        self._places, self._turn = threading.Semaphore(MOST_WAITING), threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def __call__(self, job: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        if not self._places.acquire(blocking=False):
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "too many reports and simulations are waiting; try again")
        try:
            with self._turn:
                self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _settle_in)
                try:
                    return self._pool.submit(partial(_within, LONGEST_JOB_SECONDS, job, *arguments)).result()
                except BrokenProcessPool:
                    self._pool = None
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the drawing was cut off, so ask again") from None
        finally:
            self._places.release()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()


def _within(seconds: float, job: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """A job that hangs ends its process, and says where it was. Otherwise it would hold up every later one."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return job(*arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _settle_in() -> None:
    def end_with_the_server() -> None:
        server = multiprocessing.parent_process()
        assert server is not None
        server.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this process
    threading.Thread(target=end_with_the_server, daemon=True).start()
    threadpool_limits(1)

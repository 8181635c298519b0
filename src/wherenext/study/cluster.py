"""One map, run here or on a Dask cluster."""

from __future__ import annotations

import logging
import pickle
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from importlib import metadata
from typing import Any, TypeVar
from uuid import uuid4

from wherenext.files.errors import InputError, NothingWorked
from wherenext.files.extras import require
from wherenext.study.device import computing_on, current_device
from wherenext.study.local_cluster import start_locally

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_CONNECT_SECONDS = 5
_JOBS_PER_WORKER = 4
"""Enough that the others stay busy while the job that is next in order drags on."""


class Workers:
    """Where jobs run. These run in this process, each when its outcome is asked for."""

    @property
    def count(self) -> int:
        """How many jobs can run at once."""
        return 1

    def map(self, work: Callable[[Job], Outcome], jobs: Iterable[Job], ahead: int | None = None) -> Iterator[Outcome]:
        """`work(job)` for each job, lazily and in order. An error is raised where its outcome would have come.

        `work` goes to each worker once and stays there, so bind to it whatever is large. At most `ahead` jobs have
        been taken and not yet given back. A job may run twice, and in another working folder.
        """
        return map(work, jobs)


HERE = Workers()


@contextmanager
def open_workers(count: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """`count` new processes, or the workers of a running `scheduler`. With neither, Dask isn't even imported."""
    if count is not None and scheduler is not None:
        raise InputError("give --workers to start a cluster or --scheduler to use one, not both")
    if count is None and scheduler is None:
        yield HERE
        return
    distributed = require("distributed", "cluster")
    with _quiet(), ExitStack() as stack:
        client = _connect(distributed, scheduler) if count is None else start_locally(distributed, count, stack)
        stack.callback(client.close)
        cluster = _Cluster(distributed, client)
        stack.callback(cluster.abandon)
        yield cluster


class _Cluster(Workers):
    """Work is kept by the scheduler, so a worker that dies takes nothing with it that can't be made again.

    It is not a dependency of the jobs, as Dask would then send them all to the first worker to hold it.
    """

    def __init__(self, distributed: Any, client: Any) -> None:
        self._distributed, self._client, self._maps = distributed, client, ExitStack()

    @property
    def count(self) -> int:
        with self._failures():
            return max(1, len(self._client.nthreads()))

    def map(self, work: Callable[[Job], Outcome], jobs: Iterable[Job], ahead: int | None = None) -> Iterator[Outcome]:
        outcomes = self._map(work, jobs, ahead)
        self._maps.callback(outcomes.close)
        return outcomes

    def abandon(self) -> None:
        """Take unfinished maps off the scheduler, which may outlive us."""
        self._maps.close()

    def _map(self, work: Callable[[Job], Outcome], jobs: Iterable[Job], ahead: int | None) -> Generator[Outcome]:
        name, pending = f"wherenext-{uuid4().hex}", deque[Any]()
        kept = self._distributed.Variable(name, self._client)
        try:
            for number, job in enumerate(jobs):
                with self._failures():
                    if not number:
                        kept.set(_pack(work))
                    key = f"{name}-{number}"
                    pending.append(
                        self._client.submit(_run, name, _pack(job), current_device(), key=key, priority=-number)
                    )
                while len(pending) >= (ahead or _JOBS_PER_WORKER * self.count):
                    yield self._outcome(pending.popleft())
            while pending:
                yield self._outcome(pending.popleft())
        finally:
            for future in pending:
                future.release()
            with suppress(Exception):  # the scheduler has gone, and the work with it
                kept.delete()

    def _outcome(self, future: Any) -> Any:
        with self._failures():
            packed = future.result()
        future.release()
        outcome, error, notices = pickle.loads(packed)
        for notice in notices:
            warnings.warn(notice, stacklevel=1)
        if error:
            raise error
        return outcome

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """The cluster's own. A job's error comes back as a value, so it is never taken for one of these."""
        try:
            yield
        except self._distributed.KilledWorker as error:
            raise NothingWorked("a job ended every worker that tried it; are they short of memory?") from error
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise NothingWorked("the connection to the Dask scheduler was lost") from error
            raise


def _connect(distributed: Any, address: str | None) -> Any:
    advice = "give its address, as tcp://127.0.0.1:8786"
    if not (address and address.rpartition("://")[2].rpartition(":")[0].strip()):
        raise InputError(f"a scheduler has a host and a port; {advice}", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(f"no Dask scheduler answers here; {advice}", address) from error
    if not client.nthreads():
        warnings.warn(f"{address} has no workers yet; waiting for one", stacklevel=1)
        client.wait_for_workers(1)
    found = client.run(metadata.version, "wherenext", on_error="return")
    if others := [worker for worker, theirs in found.items() if theirs != metadata.version("wherenext")]:
        client.close()
        raise InputError(f"the worker {others[0]} doesn't have wherenext {metadata.version('wherenext')}", address)
    return client


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for what it goes on to mend. What it can't mend is raised."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "tornado", "asyncio")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


def _pack(value: object) -> bytes:
    """As bytes, so that Dask doesn't search it for tasks."""
    return bytes(require("cloudpickle", "cluster").dumps(value))


_one_at_a_time = threading.Lock()
"""Jobs seed torch's global generator, so two in one process would change each other's results."""


@lru_cache(maxsize=2)
def _work(name: str) -> Any:
    distributed = require("distributed", "cluster")
    return pickle.loads(distributed.Variable(name, distributed.get_client()).get(timeout=60))


def _run(name: str, job: bytes, device: str) -> bytes:
    """On a worker: the outcome, the error and the warnings of a job."""
    with _one_at_a_time, warnings.catch_warnings(record=True) as caught:
        try:
            with computing_on(device, "a worker"):
                outcome, error = _work(name)(pickle.loads(job)), None
        except Exception as raised:
            raised.add_note(f"On a worker:\n{traceback.format_exc()}")
            outcome, error = None, raised
        return _pack((outcome, error, [notice.message for notice in caught]))

"""Dask workers on this machine, which nobody else can reach."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

from wherenext.files.extras import require

_CLOSE_SECONDS = 15
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
"""A terminal sends it to every process. The command decides when its workers stop."""


def start_locally(distributed: Any, count: int, stack: ExitStack) -> Any:
    """Unless each address is spelled out, Dask listens on every interface, or asks the network for its own."""
    require("cryptography", "cluster")
    settings = {
        # At their usual pace, these two feed a dashboard that we don't have, with about 5% of a core.
        "distributed.admin.tick.interval": "500ms",
        "distributed.admin.system-monitor.interval": "10s",
        "distributed.deploy.lost-worker-timeout": "365 days",  # or one that is slow to restart is dropped for good
        "distributed.scheduler.allowed-failures": 5,
        "distributed.scheduler.work-stealing-interval": "100ms",
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # it slows code that makes many arrays
        "temporary-directory": stack.enter_context(TemporaryDirectory(prefix="wherenext-", ignore_cleanup_errors=True)),
    }
    stack.enter_context(require("dask.config", "cluster").set(settings))
    stack.enter_context(_environment(_ONE_THREAD))
    cluster = distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,  # Dask would pause a worker at its share, for ever, as it has nothing to spill
        host="127.0.0.1",
        protocol="tls://",
        security=True,  # a new key that only these processes hold keeps the machine's other users out
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its HTTP port opens even with no dashboard
        silence_logs=logging.CRITICAL,
        preload=[_IGNORE_CTRL_C],
    )
    stack.callback(_close, cluster)
    return distributed.Client(cluster, set_as_default=False)


def _close(cluster: Any) -> None:
    """Dask's own wait has no end, and a stuck one would keep a command that has finished from giving its result."""
    with suppress(TimeoutError):
        cluster.sync(_close_workers, list(cluster.workers.values()), callback_timeout=_CLOSE_SECONDS)
    with suppress(TimeoutError):
        cluster.close(timeout=_CLOSE_SECONDS)


async def _close_workers(nannies: list[Any]) -> None:
    """Dask would give each worker four seconds to finish a job whose outcome nobody wants."""
    await asyncio.gather(*(nanny.close(timeout=0.5) for nanny in nannies), return_exceptions=True)


@contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    """For new processes to inherit. What Dask adds for the same purpose is undone too."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)

"""Runs independent jobs on this machine's cores or on a Dask cluster, with the same results."""

import concurrent.futures as futures
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import cloudpickle

from sliceloop.core.errors import UserError
from sliceloop.system.extras import needs_extra
from sliceloop.system.signals import Progress

_log = logging.getLogger(__name__)
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


_WORKER_START_S = 3.0  # less work than this is done before new processes would be ready
_IDLE_WORKER_S = 60  # so that the workers of a killed run end by themselves
_CONNECT_S = 10
_ATTEMPTS = 3
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
    # Otherwise glibc returns each trial's arrays to the kernel, and faults them in for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class Executor:
    """Maps a function over jobs. Use it in a ``with`` block, whose calls share the workers.

    A job must carry its own seed, since it may run anywhere, and twice if a worker dies. It may
    hold lambdas, classes from a notebook, and paths from the current folder.

    Args:
        workers: Local processes; by default one per usable core. With 1, jobs run in this process.
        dask: A Dask scheduler's address, to use its workers instead. They need this version of
            sliceloop, and the same paths. For ``tls://``, Dask's own configuration names the keys.
    """

    def __init__(self, workers: int | None = None, dask: str | None = None) -> None:
        if workers is not None and workers < 1:
            raise UserError(f"cannot run on {workers} workers; give 1 or more")
        if workers and dask:
            raise UserError("a Dask cluster has its own workers; give --workers or --dask")
        self._workers, self._dask = workers, dask
        self._pool: Any = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool = None
        self._held.close()

    def map(
        self,
        function: Callable[[_Job], _Result],
        jobs: Sequence[_Job],
        progress: Progress | None = None,
    ) -> list[_Result]:
        """The results, in the order of the jobs."""
        results = {}
        for index, result in self.completed(function, jobs):
            results[index] = result
            if progress:
                progress(len(results), len(jobs))
        return [results[index] for index in range(len(jobs))]

    def completed(
        self, function: Callable[[_Job], _Result], jobs: Sequence[_Job]
    ) -> Iterator[tuple[int, _Result]]:
        """Each job's index and result, as soon as it is known."""
        # Starting here also fills Numba's cache once, where every worker would compile.
        left, pace, deaths = dict(enumerate(jobs)), 0.0, 0
        for index in range(len(jobs)):
            slow = pace * len(left) > _WORKER_START_S
            if self._dask or self._pool or (slow and self._worker_count() > 1):
                break
            started = time.monotonic()
            result = function(left.pop(index))
            if index:  # the first job's time is mostly imports
                pace += (time.monotonic() - started - pace) / index
            yield index, result
        while left:
            try:
                for index, result in self._share(function, left):
                    del left[index]
                    deaths = 0
                    yield index, result
            except futures.BrokenExecutor as error:  # Dask replaces its dead workers itself
                self.__exit__()
                if (deaths := deaths + 1) == _ATTEMPTS:
                    raise UserError(
                        "the workers keep dying; give fewer --workers if memory is short, or "
                        "--workers 1 to see the cause"
                    ) from error
                _log.warning("a worker died; its jobs are run again")

    def _share(
        self, function: Callable[[_Job], _Result], jobs: dict[int, _Job]
    ) -> Iterator[tuple[int, _Result]]:
        self._pool = self._pool or (self._connect(self._dask) if self._dask else self._spawn())
        waiting, batches = list(jobs.items()), set()
        try:
            while waiting:  # batches shrink, so that the workers end together
                size = min(max(len(waiting) // (8 * self._worker_count()), 1), 16)
                work = cloudpickle.dumps((function, waiting[:size]))
                batches.add(self._pool.submit(_run_batch, str(Path.cwd()), sys.path, work))
                del waiting[:size]
            for batch in futures.as_completed(batches):
                batches.remove(batch)
                yield from batch.result()
        finally:
            for batch in batches if self._dask else ():  # local workers are stopped on exit
                batch.cancel()

    def _worker_count(self) -> int:
        import loky

        self._workers = self._workers or int(loky.cpu_count())
        return self._workers

    def _spawn(self) -> Any:
        import loky

        ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        pool = loky.ProcessPoolExecutor(
            self._worker_count(), timeout=_IDLE_WORKER_S, env=WORKER_ENVIRONMENT, **ignore_ctrl_c
        )
        self._held.callback(pool.shutdown, kill_workers=True)
        return pool

    def _connect(self, address: str) -> Any:
        with needs_extra("cluster"):
            from distributed import Client
        try:
            client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UserError(
                f"{address}: no Dask scheduler lets us in; give the address that it printed, and "
                "for tls:// its keys, as in docs/clusters.md"
            ) from error
        self._held.callback(client.close)
        self._workers = max(len(client.nthreads()), 1)
        return client.get_executor(pure=False)


def _run_batch(folder: str, search: list[str], work: bytes) -> list[tuple[int, Any]]:
    """On a worker, take the caller's folder and imports first, which unpickling may need."""
    with suppress(FileNotFoundError):  # the jobs may need no file
        os.chdir(folder)
    sys.path += [place for place in search if place not in sys.path]
    function, jobs = cloudpickle.loads(work)
    return [(index, function(job)) for index, job in jobs]

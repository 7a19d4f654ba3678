"""Runs independent jobs on this machine's cores or on a Dask cluster, with the same results."""

import concurrent.futures as futures
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, TypeVar, cast

from sliceloop.core.errors import UserError
from sliceloop.system.extras import needs_extra

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

#: Called with the jobs done and the jobs in all.
Progress = Callable[[float, float], None]

_WORKER_START_S = 3.0  # less work than this is done before new processes would be ready
_IDLE_WORKER_S = 60  # so that the workers of a killed run end by themselves
_BATCHES_PER_WORKER = 8
_LARGEST_BATCH = 16
_CONNECT_S = 10
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
# Otherwise glibc returns each trial's arrays to the kernel, and faults them in again for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class Executor:
    """Maps a function over jobs. Use it in a ``with`` block, whose calls share the workers.

    A job must carry its own seed, since it may run anywhere, and twice if its worker dies.

    Args:
        workers: Local processes; by default one per usable core. With 1, jobs run in this process.
        dask: A Dask scheduler's address, to use its workers instead. They need this version of
            sliceloop, and the same paths to any traces and models.
    """

    def __init__(self, workers: int | None = None, dask: str | None = None) -> None:
        if workers is not None and workers < 1:
            raise UserError(f"cannot run on {workers} workers; give 1 or more")
        if workers and dask:
            raise UserError("a Dask cluster has its own workers; give --workers or --dask")
        self._workers, self._dask = workers, dask
        self._pool: futures.Executor | None = None
        self._resources = ExitStack()
        self._stop_workers: Callable[[], None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error and self._stop_workers:
            self._stop_workers()  # or Ctrl-C would wait for every batch that was handed out
        self._pool = self._stop_workers = None
        self._resources.close()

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
        done, pace = 0, 0.0
        while done < len(jobs) and not self._worth_sharing(pace * (len(jobs) - done)):
            started = time.monotonic()
            result = function(jobs[done])
            if done:  # the first job's time is mostly imports
                pace += (time.monotonic() - started - pace) / done
            yield done, result
            done += 1
        if done < len(jobs):
            yield from self._share(function, jobs, done)

    def _worth_sharing(self, seconds_left: float) -> bool:
        if self._dask or self._pool:
            return True
        return seconds_left > _WORKER_START_S and self._worker_count() > 1

    def _share(
        self, function: Callable[[_Job], _Result], jobs: Sequence[_Job], first: int
    ) -> Iterator[tuple[int, _Result]]:
        if self._pool is None:
            self._pool = self._connect(self._dask) if self._dask else self._spawn()
        starts = {}
        while first < len(jobs):  # batches shrink, so that the workers end together
            share = (len(jobs) - first) // (self._worker_count() * _BATCHES_PER_WORKER)
            size = min(max(share, 1), _LARGEST_BATCH)
            starts[self._pool.submit(_run_batch, function, jobs[first : first + size])] = first
            first += size
        try:
            for batch in futures.as_completed(starts):
                yield from enumerate(batch.result(), starts.pop(batch))
        finally:
            for batch in starts if self._dask else ():  # local workers are stopped on exit
                batch.cancel()

    def _worker_count(self) -> int:
        if self._workers is None:
            import loky

            self._workers = int(loky.cpu_count())
        return self._workers

    def _spawn(self) -> futures.Executor:
        import loky

        pool = loky.ProcessPoolExecutor(
            self._worker_count(),
            timeout=_IDLE_WORKER_S,
            initializer=_leave_ctrl_c_to_the_parent,
            env=dict.fromkeys(_THREAD_POOLS, "1") | _KEEP_MEMORY,
        )
        self._stop_workers = partial(pool.shutdown, kill_workers=True)
        return cast(futures.Executor, self._resources.enter_context(pool))

    def _connect(self, address: str) -> futures.Executor:
        with needs_extra("cluster"):
            from distributed import Client
        try:
            client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(
                f"{address}: no Dask scheduler answers; give the tcp://HOST:PORT that it printed"
            ) from error
        self._resources.callback(client.close)
        self._workers = max(len(client.nthreads()), 1)
        pool: futures.Executor = client.get_executor(pure=False)
        return pool


def _run_batch(function: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
    return [function(job) for job in jobs]


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

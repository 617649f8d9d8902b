"""Where a command's jobs run: here, in local processes or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any

from ge_mlir.driver.jobs.workers import WorkerPool


class InProcess(Executor):
    """Runs each job as it is submitted."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class SharedJobs(Executor):
    """Runs a job once however often it is submitted, unless its worker gave no answer."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._futures: dict[Hashable, Future[Any]] = {}
        self.submitted = 0
        """How many jobs have gone to the executor."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        key = fn, args, *kwargs.items()
        known = self._futures.get(key)
        if known is None or known.cancelled() or (known.done() and known.exception()):
            self._futures[key] = self._executor.submit(fn, *args, **kwargs)
            self.submitted += 1
        return self._futures[key]


@contextmanager
def open_executor(
    scheduler: str | None, processes: int, prepare: Callable[[], object] | None = None
) -> Iterator[Executor]:
    """The Dask cluster at `scheduler`, or else that many processes, which first call `prepare`."""
    executor: Executor
    if scheduler is not None:
        from ge_mlir.driver.jobs.cluster import Cluster

        executor = Cluster(scheduler)
    else:
        executor = WorkerPool(processes, prepare) if processes > 1 else InProcess()
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def why_lost(error: Exception) -> str:
    """The cause to give for a job that an executor did not answer."""
    if isinstance(error, CancelledError):
        return "the job was cancelled, as it is when a cluster's scheduler goes away"
    return str(error) or type(error).__name__

"""A Dask cluster as an `Executor`."""

from __future__ import annotations

import logging
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from ge_mlir.driver.jobs.fingerprint import source_digest
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location

_CONNECT_SECONDS = 10

# Jobs hold the GIL or LLVM's lock, so a worker's threads could only race for lazy tables.
_one_at_a_time = threading.Lock()


class Cluster(Executor):
    """Runs jobs on a Dask cluster, which retries a dead worker's jobs, and outlives `shutdown`."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise GeError("--scheduler needs Dask: pip install 'ge-mlir[dask]'") from None
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(_has_no_traceback)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Dask has no one kind of error for a bad address
            raise GeError(f"cannot reach the Dask scheduler at '{address}': {error}") from None
        self._executor = self._client.get_executor(pure=False)
        if not self._client.nthreads():
            message = f"the Dask scheduler at '{address}' has no workers; waiting for one"
            reporting.warn(message, Location())

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # As bytes, or Dask would search the arguments for tasks of its own.
        return self._executor.submit(_run_job, source_digest(), pickle.dumps((fn, args, kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if wait and not cancel_futures:
            self._executor.shutdown()
        self._client.close()


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Filter out the tracebacks that Dask logs. Each job that is lost gets our own error."""
    return not record.exc_info


def _run_job(digest: str, request: bytes) -> Any:
    """Run a job on a Dask worker, unless its build differs, which would spoil the cache."""
    if digest != source_digest():
        raise GeError("a Dask worker has another version of ge-mlir or llvmlite than this command")
    with _one_at_a_time:
        function, args, kwargs = pickle.loads(request)
        return function(*args, **kwargs)

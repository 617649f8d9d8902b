"""A pool of worker processes, in which the death of one fails only its own job.

The standard pool cannot serve: one death fails every future, spawning imports the user's script
again, and forking hangs beside threads. These start a plain interpreter and talk over its pipes.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import IO, Any

_Job = tuple[Future[Any], bytes]


class WorkerDiedError(RuntimeError):
    pass


class WorkerPool(Executor):
    """A pool of worker processes. Each first calls `prepare`, a function at the top of a module."""

    def __init__(self, size: int, prepare: Callable[[], object] | None = None) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        name = "" if prepare is None else f"{prepare.__module__}:{prepare.__name__}"
        self._workers = [_Worker(name) for _ in range(size)]
        self._threads = [
            threading.Thread(target=w.serve, args=(self._jobs,), daemon=True) for w in self._workers
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, pickle.dumps((fn, args, kwargs))))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers. With `cancel_futures`, jobs that have begun are stopped too."""
        for worker in self._workers:
            self._jobs.put(None)
            if cancel_futures:
                worker.abort()
        for thread in self._threads if wait else ():
            thread.join()


class _Worker:
    def __init__(self, prepare: str) -> None:
        self._prepare = prepare
        self._process: subprocess.Popen[bytes] | None = None
        self._is_aborted = False

    def serve(self, jobs: SimpleQueue[_Job | None]) -> None:
        with _scratch_file() as self._errors:
            with suppress(OSError):  # the first job will try again, and report it
                self._start()
            while (job := jobs.get()) is not None:
                future, request = job
                if self._is_aborted:
                    future.cancel()
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(self._call(request))
                    except Exception as error:
                        future.set_exception(error)
            self._stop()

    def abort(self) -> None:
        self._is_aborted = True
        if (process := self._process) is not None:
            process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        self._errors.seek(0)
        with suppress(OSError):  # it may be the null device
            self._errors.truncate()
        code = (
            f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; "
            "serve(sys.argv[1])"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code, self._prepare, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        return self._process

    def _call(self, request: bytes) -> Any:
        process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        try:
            process.stdin.write(request)
            process.stdin.flush()
            has_returned, value = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            self._stop()
            raise WorkerDiedError(self._last_words(process.returncode)) from None
        if not has_returned:
            raise value
        return value

    def _last_words(self, status: int) -> str:
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return ": ".join([f"the worker process {cause}", *lines[-1:]])

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with suppress(OSError):
                process.communicate()


def _scratch_file() -> IO[bytes]:
    """A file for a worker's stderr. On a full disk it is the null device, so the worker runs."""
    try:
        return tempfile.TemporaryFile()
    except OSError:
        return open(os.devnull, "w+b")  # noqa: PTH123


def serve(prepare: str) -> None:
    """Run jobs in a worker process, until the parent closes the pipe or is gone."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that a job prints may get into the replies
    sys.stdout = sys.stderr
    gc.set_threshold(100_000)
    if prepare:
        resolve_name(prepare)()
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, args, kwargs = pickle.load(sys.stdin.buffer)
            try:
                reply = True, function(*args, **kwargs)
            except Exception as error:
                reply = False, error
            pickle.dump(reply, replies)
            replies.flush()

"""The Python side of the launcher, which each program carries, and the threads that help a run.

Helpers spin between the steps of a run, and sleep between runs.
"""

from __future__ import annotations

import ctypes
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

from ge_mlir.runtime.jit import Library
from ge_mlir.support.lazy import Array, np

KERNEL = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p
)
MOST_PARTS = 8
"""Per thread, in one step."""
FAIL = -1
"""As the step that comes next: there is none, and the run has failed."""

_PATIENCE_NANOSECONDS = 50_000_000
"""In a loop, the leader comes back to Python this often, so that Ctrl-C can stop it."""

# The state is 64-bit words. After the eight that `run_steps` fills come cache lines: one with the
# generation and the current step, one with the parts done and the status, and one claim per part.
_LINE = 8
_GENERATION, _STATUS, _CLAIMS = _LINE, 2 * _LINE + 1, 3 * _LINE


SYMBOLS = ("ge_lead", "ge_help", "ge_copy", "ge_is_false")
_LEAD = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_HELP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


class _Helpers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._count = 0
        self._lock = threading.Lock()

    def start(self, jobs: list[Callable[[], None]]) -> None:
        with self._lock:
            while self._count < len(jobs):
                threading.Thread(target=self._serve, name="ge-mlir helper", daemon=True).start()
                self._count += 1
        for job in jobs:
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.reset)


def _help(library: Library, state: Array, thread: int) -> None:
    """It may start after the run has ended, so it keeps the code and the state alive."""
    _HELP(library.address("ge_help"))(state.ctypes.data, thread)


def run_steps(
    library: Library, steps: Array, table: Array, scratch: Array, threads: int, times: Array | None
) -> tuple[int, int]:
    """The step at which the run ended, and its status: 0 if all went well.

    `steps` has a row per `%Step`, and `scratch` one per thread. `times` gathers nanoseconds.
    """
    lead = _LEAD(library.address("ge_lead"))
    state = np.zeros(_CLAIMS + _LINE * threads * MOST_PARTS, np.int64)
    state[:_LINE] = (
        steps.ctypes.data,
        len(steps),
        table.ctypes.data,
        threads,
        scratch.ctypes.data,
        scratch.strides[0],
        0 if times is None else times.ctypes.data,
        time.CLOCK_MONOTONIC,
    )
    step, address = 0, state.ctypes.data
    try:
        if threads > 1:
            _helpers.start([partial(_help, library, state, thread) for thread in range(1, threads)])
        while step < len(steps) and not state[_STATUS]:
            step = lead(address, step, _PATIENCE_NANOSECONDS)
    finally:
        state[_GENERATION] = -1
    return step, int(state[_STATUS])

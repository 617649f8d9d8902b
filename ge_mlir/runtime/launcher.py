"""The Python side of the launcher, which each program carries, and the threads that help a run.

Helpers spin between the steps of a run, and sleep between runs.
"""

from __future__ import annotations

import ctypes
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from ge_mlir.runtime.jit import Library
from ge_mlir.support.lazy import Array, np

MOST_PARTS = 8
"""Per thread, in one step."""
FAIL = -1
"""As the step that comes next: there is none, and the run has failed."""

_PATIENCE_NANOSECONDS = 50_000_000
"""The leader comes back to Python this often, so that Ctrl-C can stop it."""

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
        # Where no more threads can start, the others take their parts.
        with self._lock, suppress(RuntimeError):
            while self._count < len(jobs):
                threading.Thread(target=self._serve, name="ge-mlir helper", daemon=True).start()
                self._count += 1
        for job in jobs[: self._count]:
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.reset)


def _help(library: Library, state: Array, thread: int) -> None:
    """Take part in a run. It may start after the run has ended, so it holds the code and state."""
    _HELP(library.address("ge_help"))(state.ctypes.data, thread)


class LaunchRecord(NamedTuple):
    """One row of the launcher's table: a `%Step` in its LLVM IR."""

    kernel: int
    """Its address, or 0 for a step that runs in Python."""
    first_slot: int
    work_items: int
    next: int
    otherwise: int
    parts: int


class LaunchTable:
    """The launcher's table of steps.

    The launcher, which stored programs carry too, looks at the clock only when it jumps back. So
    the rows are in reverse order, which makes it look after every launch. It returns at a number
    past the last row, and such a number stands for each step that runs in Python: an exception in
    a callback, as Ctrl-C can raise anywhere, would be dropped, and the run would go on.
    """

    def __init__(self, launches: Sequence[LaunchRecord]) -> None:
        self.launches = launches
        rows = [
            each._replace(next=self.row_of(each.next), otherwise=self.row_of(each.otherwise))
            for each in reversed(launches)
        ]
        self.rows = np.array(rows, np.int64).reshape(-1, len(LaunchRecord._fields))

    def row_of(self, step: int) -> int:
        count = len(self.launches)
        if not 0 <= step < count:
            return min(step, count)
        return count - 1 - step if self.launches[step].kernel else count + 1 + step


def run_steps(
    library: Library,
    plan: LaunchTable,
    table: Array,
    scratch: Array,
    threads: int,
    times: Array | None,
    run_in_python: Callable[[int], None],
) -> tuple[int, int]:
    """Run the steps; return the status, which is 0 if all went well, and the step that failed.

    `scratch` has a row per thread. `times` gathers each step's nanoseconds.
    """
    steps, count = plan.rows, len(plan.rows)
    row_times = None if times is None else np.zeros(count, np.int64)
    lead = _LEAD(library.address("ge_lead"))
    state = np.zeros(_CLAIMS + _LINE * threads * MOST_PARTS, np.int64)
    state[:_LINE] = (
        steps.ctypes.data,
        count,
        table.ctypes.data,
        threads,
        scratch.ctypes.data,
        scratch.strides[0],
        0 if row_times is None else row_times.ctypes.data,
        time.CLOCK_MONOTONIC,
    )
    row, address = plan.row_of(0), state.ctypes.data
    try:
        if threads > 1:
            _helpers.start([partial(_help, library, state, thread) for thread in range(1, threads)])
        while row != count and not state[_STATUS]:
            if row < count:
                row = lead(address, row, _PATIENCE_NANOSECONDS)
                continue
            step, start = row - count - 1, time.monotonic_ns()
            run_in_python(step)
            if times is not None:
                times[step] += time.monotonic_ns() - start
            row = plan.row_of(plan.launches[step].next)
    finally:
        state[_GENERATION] = -1
    if times is not None and row_times is not None:
        times += row_times[::-1]
    return int(state[_STATUS]), count - 1 - row

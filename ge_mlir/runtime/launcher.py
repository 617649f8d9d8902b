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

from ge_mlir.runtime.executable import Step
from ge_mlir.runtime.jit import Library
from ge_mlir.support.lazy import Array, np

MOST_THREADS = 1024
LEAST_SHARED_FLOPS = 1_000_000
"""Below this, a run is over before a helper has woken."""
MOST_PARTS = 8
"""Per thread, in one step."""
FAIL = -1
"""As the step that comes next: there is none, and the run has failed."""

_PATIENCE_NANOSECONDS = 50_000_000
"""The leader comes back to Python this often, so that Ctrl-C can stop it."""

# The state is 64-bit words. After the eight that `Crew` fills come cache lines: one with the
# generation and the current step, one with the parts done and the status, and one claim per part.
LINE = 8
SCRATCH, GENERATION, STATUS, CLAIMS = 4, LINE, 2 * LINE + 1, 3 * LINE


SYMBOLS = ("ge_lead", "ge_help", "ge_copy", "ge_is_false")
_LEAD = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_HELP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def symbol_of(step: Step) -> str:
    return {"copy": "ge_copy", "test": "ge_is_false"}.get(step.kind, step.symbol)


class _Helpers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._count = 0
        self._lock = threading.Lock()

    def start(self, jobs: Sequence[Callable[[], None]]) -> None:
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
        self._launches = launches
        self.rows = [
            each._replace(next=self.row_of(each.next), otherwise=self.row_of(each.otherwise))
            for each in reversed(launches)
        ]

    def row_of(self, step: int) -> int:
        count = len(self._launches)
        if not 0 <= step < count:
            return min(step, count)
        return count - 1 - step if self._launches[step].kernel else count + 1 + step

    def place_of(self, step: int, field: str) -> int:
        """Which word of the table is this field of a step."""
        fields = LaunchRecord._fields
        return (len(self._launches) - 1 - step) * len(fields) + fields.index(field)


class Crew:
    """The launcher's state for some threads. With helpers, it serves one run only."""

    def __init__(
        self, library: Library, rows: int, count: int, slots: int, threads: int, times: Array | None
    ) -> None:
        """`rows` and `slots` are addresses. `times` gathers each row's nanoseconds."""
        self.threads = threads
        state = np.zeros(CLAIMS + LINE * threads * MOST_PARTS, np.int64)
        timed = 0 if times is None else times.ctypes.data
        state[:LINE] = rows, count, slots, threads, 0, 0, timed, time.CLOCK_MONOTONIC
        self._state, self._address = state.data, state.ctypes.data
        self._lead = _LEAD(library.address("ge_lead"))
        self._jobs = [partial(_help, library, state, thread) for thread in range(1, threads)]

    def start(self) -> None:
        _helpers.start(self._jobs)

    def use_scratch(self, scratch: Array) -> None:
        """`scratch` has a row for each thread."""
        self._state[SCRATCH], self._state[SCRATCH + 1] = scratch.ctypes.data, scratch.strides[0]

    def lead(self, row: int) -> tuple[int, int]:
        """Run from `row` for a while. Gives the next row and 0, or a failed row and its status."""
        row, status = self._lead(self._address, row, _PATIENCE_NANOSECONDS), self._state[STATUS]
        self._state[STATUS] = 0
        return row, status

    def dismiss(self) -> None:
        self._state[GENERATION] = -1

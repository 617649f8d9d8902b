"""The Python side of `launcher.ll`, and the threads that help a run.

Helpers spin between the steps of a run, and sleep between runs.
"""

from __future__ import annotations

import ctypes
import os
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue

from ge_mlir.runtime.host import architecture, host_triple, llvm
from ge_mlir.runtime.jit import Library
from ge_mlir.support.lazy import Array, np

KERNEL = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p
)
FAIL = -1
"""As the step that comes next: there is none, and the run has failed."""

_PATIENCE_NANOSECONDS = 50_000_000
"""In a loop, the leader comes back to Python this often, so that Ctrl-C can stop it."""

# The state is 64-bit words. After the eight that `run_steps` fills come cache lines: one with the
# generation and the current step, one with the parts done and the status, and one claim per thread.
_LINE = 8
_GENERATION, _STATUS, _CLAIMS = _LINE, 2 * _LINE + 1, 3 * _LINE


class _Launcher:
    def __init__(self) -> None:
        pause = {"x86_64": "pause", "aarch64": "yield"}.get(architecture(host_triple()), "")
        source = Path(__file__).with_name("launcher.ll").read_text().replace("$PAUSE", pause)
        llvm().initialize_native_asmparser()
        machine = (
            llvm()
            .Target.from_triple(host_triple())
            .create_target_machine(opt=1, reloc="pic", codemodel="small")
        )
        image = machine.emit_object(llvm().parse_assembly(source, llvm().create_context()))
        self.library = Library([image], ["ge_lead", "ge_help", "ge_copy", "ge_is_false"])
        word, pointer = ctypes.c_int64, ctypes.c_void_p
        self.lead = ctypes.CFUNCTYPE(word, pointer, word, word)(self.library.address("ge_lead"))
        self.help = ctypes.CFUNCTYPE(None, pointer, word)(self.library.address("ge_help"))


_launcher = cache(_Launcher)
_starting = threading.Lock()


def builtin_kernel(name: str) -> int:
    """The address of `ge_copy` or `ge_is_false`."""
    with _starting:
        return _launcher().library.address(name)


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


def _help(state: Array, thread: int) -> None:
    _launcher().help(state.ctypes.data, thread)


def run_steps(
    steps: Array, table: Array, scratch: Array, threads: int, times: Array | None
) -> tuple[int, int]:
    """The step at which the run ended, and its status: 0 if all went well.

    `steps` has a row per `%Step`, and `scratch` one per thread. `times` gathers nanoseconds.
    """
    with _starting:
        lead = _launcher().lead
    state = np.zeros(_CLAIMS + _LINE * threads, np.int64)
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
            _helpers.start([partial(_help, state, thread) for thread in range(1, threads)])
        while step < len(steps) and not state[_STATUS]:
            step = lead(address, step, _PATIENCE_NANOSECONDS)
    finally:
        state[_GENERATION] = -1
    return step, int(state[_STATUS])

"""Running one executable on the CPU: linking its kernels, and giving each run its own memory."""

from __future__ import annotations

import mmap
from collections.abc import Sequence

from ge_mlir.runtime import launcher
from ge_mlir.runtime.abi import ALIGNMENT, fault_message
from ge_mlir.runtime.executable import LARGE_BRANCH, Executable, Pointer, Step, aligned_bytes
from ge_mlir.runtime.host import architecture, host_architecture, host_features
from ge_mlir.runtime.jit import Library
from ge_mlir.runtime.numpy_steps import Evaluate, empty_outputs, evaluate_step, view_of
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import round_up

_LEAST_SHARED_FLOPS = 200_000
"""Below this, a run is over before a helper has woken."""
_FLOPS_PER_PART = 20_000_000
_CHEAP_SCRATCH_BYTES = 4096
_MAP_NORESERVE = 0x4000  # Linux's; Python names it only from 3.13


def check_host(executable: Executable) -> None:
    advice = "compile it again on this machine, or with --target cpu:generic"
    if architecture(executable.triple) != host_architecture():
        raise GeError(
            f"the program is for {executable.triple}, and this machine is {host_architecture()}; "
            f"{advice}"
        )
    if missing := [name for name in executable.features if name not in host_features()]:
        raise GeError(f"the program needs {', '.join(missing)}, which this CPU lacks; {advice}")


def _parts(step: Step) -> int:
    """How many parts each thread's share has. More even out a slow core, but refill the scratch."""
    if step.scratch_bytes > _CHEAP_SCRATCH_BYTES:
        return 1
    return min(max(step.flops // _FLOPS_PER_PART, 1), launcher.MOST_PARTS)


class CpuMachine:
    def __init__(self, executable: Executable, evaluate: Evaluate) -> None:
        check_host(executable)
        self.executable = executable
        self.evaluate = evaluate
        self.steps = executable.steps or ()
        symbols = dict.fromkeys(step.symbol for step in self.steps if step.kind == "kernel")
        self.library = Library(executable.objects, [*launcher.SYMBOLS, *symbols])
        self._is_worth_sharing = sum(step.flops for step in self.steps) >= _LEAST_SHARED_FLOPS
        self._idle: list[_Workspace] = []

    def run(self, inputs: Sequence[Array], threads: int, times: Array | None = None) -> list[Array]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self.executable, self.library, self.evaluate)
        try:
            return workspace.run(inputs, threads if self._is_worth_sharing else 1, times)
        finally:
            self._idle.append(workspace)


class _Workspace:
    """The memory and tables of one run at a time."""

    def __init__(self, executable: Executable, library: Library, evaluate: Evaluate) -> None:
        self._executable = executable
        self._library = library
        self._steps = executable.steps or ()
        self._scratch = np.empty((0, 0), np.uint8)
        self._memory = _Memory(executable, evaluate)
        pointers: list[Pointer] = []
        launches = []
        for step in self._steps:
            otherwise = launcher.FAIL if step.otherwise is None else step.otherwise
            launches.append(
                launcher.LaunchRecord(
                    self._address(step),
                    len(pointers),
                    step.work_items,
                    step.next,
                    otherwise,
                    _parts(step),
                )
            )
            pointers += step.pointers
        runnable = (s for s, launch in zip(self._steps, launches, strict=True) if launch.kernel)
        self._scratch_bytes = max((step.scratch_bytes for step in runnable), default=0)
        self._plan = launcher.LaunchTable(launches)
        self._table = np.zeros(len(pointers), np.int64)
        self._moving = [
            (slot, p) for slot, p in enumerate(pointers) if p.space in ("input", "output")
        ]
        for slot, pointer in enumerate(pointers):
            if pointer.space in ("arena", "constant"):
                self._table[slot] = self._memory.address(pointer)

    def _address(self, step: Step) -> int:
        if step.kind == "numpy" or not _fits(step):
            return 0
        if step.kind == "kernel":
            return self._library.address(step.symbol)
        return self._library.address("ge_copy" if step.kind == "copy" else "ge_is_false")

    def run(self, inputs: Sequence[Array], threads: int, times: Array | None) -> list[Array]:
        if len(self._scratch) < threads:
            size = round_up(self._scratch_bytes + 1, ALIGNMENT)
            self._scratch = aligned_bytes(threads * size).reshape(threads, size)
        spaces = self._memory.spaces
        spaces["input"] = [np.require(array, requirements=("C", "A")) for array in inputs]
        spaces["output"] = outputs = empty_outputs(self._executable)
        try:
            for slot, pointer in self._moving:
                self._table[slot] = self._memory.address(pointer)
            status, index = launcher.run_steps(
                self._library,
                self._plan,
                self._table,
                self._scratch,
                threads,
                times,
                self._run_numpy,
            )
        finally:
            del spaces["input"], spaces["output"]
        if status:
            raise GeError(fault_message(status, self._steps[index].label))
        return outputs

    def _run_numpy(self, index: int) -> None:
        if (step := self._steps[index]).kind != "numpy" or not _fits(step):
            size = step.branch_bytes + step.scratch_bytes
            raise MemoryError(f"this part of the graph needs {size} bytes")
        self._memory.run_numpy(step)


def _fits(step: Step) -> bool:
    """Whether this machine has the memory for a step. One that does not fails only if reached."""
    try:
        if (size := step.branch_bytes + step.scratch_bytes) > LARGE_BRANCH:
            np.empty(size, np.uint8)
    except MemoryError:
        return False
    return True


def _arena(executable: Executable) -> Array:
    """Allocate the arena. If only a branch is too large, that fails no run that passes it by."""
    if all(_fits(step) for step in executable.steps or ()):
        return aligned_bytes(executable.arena_bytes)
    try:
        pages = mmap.mmap(-1, executable.arena_bytes, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    except OSError as error:
        raise MemoryError(
            f"the arena of {executable.arena_bytes} bytes: {error.strerror}"
        ) from None
    return np.frombuffer(pages, np.uint8)


class _Memory:
    def __init__(self, executable: Executable, evaluate: Evaluate) -> None:
        self.spaces = {
            "arena": [_arena(executable)],
            "constant": [*executable.constants],
        }
        self._evaluate = evaluate

    def address(self, pointer: Pointer) -> int:
        return self.spaces[pointer.space][pointer.number].ctypes.data + pointer.offset

    def run_numpy(self, step: Step) -> None:
        operands = [
            view_of(self.spaces[space][number], offset, layout)
            for (space, number, offset), layout in step.operand_places
        ]
        for pointer, layout, result in evaluate_step(step, self._evaluate, operands):
            memories = self.spaces[pointer.space]
            if layout.shape is None:
                memories[pointer.number] = np.array(result, order="C")
            else:
                view_of(memories[pointer.number], pointer.offset, layout)[...] = result

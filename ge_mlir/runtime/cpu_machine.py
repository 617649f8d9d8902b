"""Running one executable on the CPU: linking its kernels, and giving each run its own memory."""

from __future__ import annotations

import mmap
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import starmap
from typing import Any

from ge_mlir.runtime import calculator, launcher
from ge_mlir.runtime.abi import ALIGNMENT, fault_message
from ge_mlir.runtime.executable import (
    LARGE_BRANCH,
    BufferView,
    Executable,
    Pointer,
    Profile,
    Step,
    aligned_bytes,
)
from ge_mlir.runtime.host import architecture, host_architecture, host_features, usable_cores
from ge_mlir.runtime.in_place import Overwrites, from_stored, to_stored, with_room
from ge_mlir.runtime.jit import Library
from ge_mlir.runtime.misfits import OVERFLOW, AssumptionError, misfit, unequal_sizes
from ge_mlir.runtime.numpy_steps import Evaluate, evaluate_step, measured, view_of
from ge_mlir.runtime.routines import Arrays, PhaseRoutines, Routines
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import round_up
from ge_mlir.tensors.symbolic import value_at

_HUGE_PAGE_BYTES = 1 << 21
_MAP_NORESERVE = 0x4000  # Linux's; Python names it only from 3.13

ALLOCATE: ContextVar[Callable[[list[int], Any], Array] | None] = ContextVar(
    "allocate", default=None
)
"""What makes the arrays of the outputs, if not NumPy."""


def check_host(executable: Executable) -> None:
    advice = "compile it again on this machine, or with --target cpu:generic"
    if architecture(executable.triple) != host_architecture():
        raise GeError(
            f"the program is for {executable.triple}, and this machine is {host_architecture()}; "
            f"{advice}"
        )
    if missing := [name for name in executable.features if name not in host_features()]:
        raise GeError(f"the program needs {', '.join(missing)}, which this CPU lacks; {advice}")


class CpuMachine:
    def __init__(self, executable: Executable, evaluate: Evaluate) -> None:
        check_host(executable)
        self.executable = executable
        self.evaluate = evaluate
        self.steps = executable.steps or ()
        symbols = dict.fromkeys(step.symbol for step in self.steps if step.kind == "kernel")
        has_calculator = calculator.SYMBOL.encode() in executable.objects[0]
        wanted = [*launcher.SYMBOLS, *[calculator.SYMBOL] * has_calculator, *symbols]
        self.library = Library(executable.objects, wanted)
        self.calculate: calculator.Calculate = (
            calculator.NATIVE(self.library.address(calculator.SYMBOL))
            if has_calculator
            else calculator.calculate_in_python
        )
        self.too_large = {index for index, step in enumerate(self.steps) if not _fits(step)}
        self.routines = Routines(
            executable, [*map(self._address, range(len(self.steps)))], Arrays()
        )
        self.code = np.array(self.routines.words.code, np.int64)
        self._idle: list[Workspace] = []

    def _address(self, index: int) -> int:
        if (step := self.steps[index]).kind in ("numpy", "plan") or index in self.too_large:
            return 0
        return self.library.address(launcher.symbol_of(step))

    def run(
        self, inputs: Sequence[Array], threads: int | None, profile: Profile | None = None
    ) -> list[Array]:
        axes = self.executable.leading_axes
        inputs = [to_stored(x, axes[n]) if n in axes else x for n, x in enumerate(inputs)]
        outputs = self.run_stored(inputs, threads, profile, None)
        for _, output, axis, _ in self.executable.state:
            if axis is not None:
                outputs[output] = from_stored(outputs[output], axis)
        return outputs

    def run_stored(
        self,
        inputs: Sequence[Array],
        threads: int | None,
        profile: Profile | None,
        overwrites: Overwrites | None,
    ) -> list[Array]:
        """`run`, with the state that is updated in place as kernels see it."""
        axes, ports = self.executable.leading_axes, enumerate(self.executable.inputs)
        arrays = (
            x if n in axes else np.require(x, None, "C").view(spec.dtype.numpy)
            for x, (n, (_, spec)) in zip(inputs, ports, strict=True)
        )
        outputs = self.try_run(tuple(arrays), threads, profile, overwrites)
        if outputs is None:
            raise unequal_sizes(self.executable, inputs)
        return outputs

    def try_run(
        self,
        inputs: tuple[Any, ...],
        threads: int | None,
        profile: Profile | None = None,
        overwrites: Overwrites | None = None,
    ) -> list[Array] | None:
        """`run_stored`, on unchecked values. None unless kernels can read each as it is."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self)
        try:
            return workspace.run(inputs, threads, profile, overwrites)
        finally:
            self._idle.append(workspace)


class Workspace:
    """The memory and tables of one run at a time."""

    def __init__(self, machine: CpuMachine) -> None:
        # Not the machine itself: in a cycle, the weights would wait for the collector.
        self._executable, self._evaluate = machine.executable, machine.evaluate
        self._routines = routines = machine.routines
        self._table, self._steps = routines.table, machine.steps
        words = np.array(routines.words.initial, np.int64)
        self._words, self._code = words.data, machine.code.ctypes.data
        self._calculate = partial(machine.calculate, words.ctypes.data)
        self._words[routines.own_address] = start = words.ctypes.data
        self._crew = partial(
            launcher.Crew, machine.library, start + 8 * routines.rows, len(self._steps), start
        )
        self._alone = self._crew(1, None)
        self._first_row = self._table.row_of(0)
        self._scratch = np.empty((0, 0), np.uint8)
        self._arenas: dict[int, Array] = defaultdict(partial(np.empty, 0, np.uint8))
        for number, constant in enumerate(self._executable.constants):
            self._place("constant", number, constant)
        if not self._executable.is_planned:
            size = self._executable.arena_bytes
            self._set_arena(0, _unreserved(size) if machine.too_large else aligned_bytes(size))
        self._calculate(self._code + routines.setup, None)

    def _place(self, space: str, number: int, memory: Array) -> None:
        if (space, number) in self._routines.bases:
            self._words[self._routines.bases[space, number]] = memory.ctypes.data

    def _set_arena(self, number: int, memory: Array) -> None:
        self._arenas[number] = memory
        self._place("arena", number, memory)

    def run(
        self,
        inputs: tuple[Any, ...],
        threads: int | None,
        profile: Profile | None,
        overwrites: Overwrites | None,
    ) -> list[Array] | None:
        routines, count = self._routines, len(self._steps)
        if self._calculate(self._code + routines.binding, inputs):
            return None
        outputs: list[Any] = [None] * len(self._executable.outputs)
        times = None if profile is None else profile.nanoseconds[::-1].copy()
        crew = self._alone if times is None else self._crew(1, times)
        row, phase = self._first_row, routines.only_phase
        try:
            while row != count or phase:
                if phase:
                    self._plan(phase, inputs, outputs, overwrites)
                    is_worth_sharing = self._words[phase.flops] >= launcher.LEAST_SHARED_FLOPS
                    if is_worth_sharing and crew.threads == 1 and threads != 1:
                        crew = self._crew(threads := threads or usable_cores(), times)
                        crew.start()
                    self._supply_scratch(crew, self._words[phase.scratch_bytes])
                    phase = None
                elif row < count:
                    row, status = crew.lead(row)
                    if status:
                        raise GeError(fault_message(status, self._steps[count - 1 - row].label))
                else:
                    index = row - count - 1
                    if not (phase := routines.phases.get(index)):
                        self._run_in_python(index, inputs, outputs, times)
                    row = self._table.row_of(self._steps[index].next)
        finally:
            if crew is not self._alone:
                crew.dismiss()
        if profile is not None and times is not None:
            profile.nanoseconds[:] = times[::-1]
            profile.sizes |= self._values()
        return outputs

    def _plan(
        self,
        phase: PhaseRoutines,
        inputs: Sequence[Array],
        outputs: list[Array],
        overwrites: Overwrites | None,
    ) -> None:
        words = self._words
        if phase.sizes is not None and (code := self._calculate(self._code + phase.sizes, None)):
            if code == calculator.OVERFLOW:
                raise AssumptionError(OVERFLOW)
            raise misfit(self._executable, phase.requirements[code - 1], self._values())
        for number, word in phase.arenas:
            self._reserve(number, words[word])
        try:
            for number, shape, dtype in phase.outputs:
                outputs[number] = (ALLOCATE.get() or np.empty)(words[shape].tolist(), dtype)
        except ValueError as error:
            raise MemoryError(error) from None
        for number, input, shape, start, stop in phase.state:
            past, count = inputs[input], words[shape.start]
            if (room := past.base) is None or len(room) < count:
                outputs[number] = present = with_room(words[shape].tolist(), past.dtype)
                present[: len(past)] = past[:count]
                continue
            outputs[number] = room[:count]
            if words[start] < len(past) and overwrites is not None:
                overwrites.append((rows := past[words[start] : words[stop]], rows.copy()))
        self._calculate(self._code + phase.links, tuple(outputs))

    def _reserve(self, number: int, size: int) -> None:
        if self._arenas[number].size < size:
            del self._arenas[number]  # first, so that the two never take memory together
            self._set_arena(number, _pages(size))

    def _supply_scratch(self, crew: launcher.Crew, size: int) -> None:
        rows, width = self._scratch.shape
        if rows < crew.threads or width <= size:
            rows, width = max(rows, crew.threads), max(width, round_up(size + 1, ALIGNMENT))
            self._scratch = _pages(rows * width)[: rows * width].reshape(rows, width)
            self._alone.use_scratch(self._scratch)
        if crew is not self._alone:
            crew.use_scratch(self._scratch)

    def _values(self) -> dict[str, int]:
        return {name: self._words[word] for name, word in self._routines.variables.items()}

    def _run_in_python(
        self, index: int, inputs: Sequence[Array], outputs: list[Array], times: Array | None
    ) -> None:
        step, start, values = self._steps[index], time.monotonic_ns(), self._values()
        if step.kind != "numpy" or not _fits(step):
            raise MemoryError(f"this part of the graph needs {_large_bytes(step)} bytes")
        sizes = step.own_sizes(values)
        spaces: dict[str, Any] = {"input": inputs, "output": outputs, "arena": self._arenas}
        spaces["constant"] = self._executable.constants

        def view(pointer: Pointer, layout: BufferView) -> Array:
            memory = spaces[pointer.space][pointer.number]
            return view_of(memory, value_at(pointer.offset, values), layout, sizes)

        operands = list(starmap(view, step.operand_places))
        for pointer, layout, result in evaluate_step(step, self._evaluate, operands, sizes):
            if layout.shape is None:
                outputs[pointer.number] = np.array(result, order="C")
            elif found := measured(step, layout, result):
                self._set_arena(pointer.number, np.array(result, order="C"))
                for name, size in found.items():
                    self._words[self._routines.variables[name]] = size
            else:
                view(pointer, layout)[...] = result
        if times is not None:
            times[-1 - index] += time.monotonic_ns() - start


def _large_bytes(step: Step) -> int:
    return step.branch_bytes + (step.scratch_bytes if isinstance(step.scratch_bytes, int) else 0)


def _fits(step: Step) -> bool:
    """Whether this machine has the memory for a step. One that does not fails only if reached."""
    try:
        if (size := _large_bytes(step)) > LARGE_BRANCH:
            np.empty(size, np.uint8)
    except MemoryError:
        return False
    return True


def _pages(size: int) -> Array:
    """Memory for something that grows: it has room to spare, and returns to the system."""
    try:
        pages = mmap.mmap(-1, round_up(size + size // 4, mmap.PAGESIZE), mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise MemoryError(f"unable to allocate {size} bytes") from None
    if size >= _HUGE_PAGE_BYTES:
        with suppress(AttributeError, OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def _unreserved(size: int) -> Array:
    """An arena of which a branch's part is too large. That fails no run that passes it by."""
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    except OSError as error:
        raise MemoryError(f"the arena of {size} bytes: {error.strerror}") from None
    return np.frombuffer(pages, np.uint8)

"""A compiled model, as its user sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol
from weakref import WeakValueDictionary

from ge_mlir.runtime.executable import Executable, Port
from ge_mlir.runtime.gem import write_gem
from ge_mlir.runtime.host import usable_cores
from ge_mlir.runtime.machines import Machine, new_machine, require_driver
from ge_mlir.support import forks
from ge_mlir.support.errors import GeError, exhaustion, memory_errors, require
from ge_mlir.support.files import PathArg
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs

_MOST_KEPT_SHAPES = 64
_MOST_THREADS = 1024
_Shapes = tuple[tuple[int, ...], ...]


class GraphServices(Protocol):
    """What the runtime needs from the compiler, and only for a program that is not all native."""

    def evaluate(self, function: str, arguments: Sequence[Array]) -> Sequence[Array]: ...
    def specialize(self, shapes: dict[str, tuple[int, ...]]) -> Program: ...


@dataclass(frozen=True)
class GroupProfile:
    group: int
    title: str
    seconds: float
    flops: int
    is_native: bool


class Program:
    """A compiled model, from `compile` or `load_program`. Any threads may run it at once.

    If its inputs have dynamic shapes, it compiles for those that it is called with, and keeps the
    64 programs used last.
    """

    def __init__(self, executable: Executable, services: GraphServices) -> None:
        self._executable = executable
        self._services = services
        self._machine: Machine | None = None
        self._by_shapes: dict[_Shapes, Program] = {}
        self._compiling: WeakValueDictionary[_Shapes, forks.Lock] = WeakValueDictionary()
        self._lock = forks.Lock()

    @property
    def inputs(self) -> Sequence[Port]:
        """The name and spec of each input."""
        return tuple(self._executable.inputs)

    @property
    def outputs(self) -> Sequence[Port]:
        return tuple(self._executable.outputs)

    @property
    def defaults(self) -> Mapping[str, Array]:
        """The values of the inputs that may be left out."""
        return dict(self._executable.defaults)

    @property
    def fallbacks(self) -> list[str]:
        """The steps that run by NumPy; with dynamic shapes, for the shapes seen so far."""
        own = [step.label for step in self._executable.steps or () if step.kind == "numpy"]
        return list(
            dict.fromkeys(
                own + [label for p in [*self._by_shapes.values()] for label in p.fallbacks]
            )
        )

    def run(self, inputs: Inputs = (), threads: int | None = None) -> list[Array]:
        """The outputs, as new arrays, for inputs given by name or in order.

        `threads` defaults to the usable cores, and never changes a result. A GPU ignores it.
        """
        try:
            arrays = self._bind(inputs)
            return self._machine_for(arrays).run(arrays, _thread_count(threads))
        except MemoryError as error:
            raise GeError(exhaustion(error)) from None

    def profile(
        self, inputs: Inputs = (), threads: int | None = None, runs: int = 10
    ) -> list[GroupProfile]:
        """The median time that each group takes within whole runs."""
        require(runs >= 1, "at least 1 run", runs)
        with memory_errors():
            arrays = self._bind(inputs)
            machine = self._machine_for(arrays)
            times = np.zeros((runs + 1, len(machine.steps)), np.int64)
            for row in times:
                machine.run(arrays, _thread_count(threads), row)
        return [
            GroupProfile(
                step.group, step.title, float(nanoseconds) / 1e9, step.flops, step.kind == "kernel"
            )
            for step, nanoseconds in zip(machine.steps, np.median(times[1:], 0), strict=True)
            if step.group >= 0
        ]

    def save(self, path: PathArg) -> None:
        """Write a `.gem` file, whole or not at all."""
        with memory_errors():
            write_gem(self._executable, path)

    def _bind(self, inputs: Inputs) -> list[Array]:
        ports = self._executable.inputs
        return bind_inputs(
            inputs, [p.name for p in ports], [p.spec for p in ports], self._executable.defaults
        )

    def _machine_for(self, arrays: Sequence[Array]) -> Machine:
        if self._executable.steps is None:
            return self._program_for(tuple(array.shape for array in arrays))._machine_for(arrays)
        if self._machine is None:
            with self._lock:
                evaluate = self._services.evaluate
                self._machine = self._machine or new_machine(self._executable, evaluate)
        return self._machine

    def _program_for(self, shapes: _Shapes) -> Program:
        """The program for these shapes, compiled if new. Callers wait only for their own shapes."""
        with self._lock:
            if program := self._by_shapes.get(shapes):
                return self._keep(shapes, program)
            compiling = self._compiling.setdefault(shapes, forks.Lock())
        with compiling:
            with self._lock:
                program = self._by_shapes.get(shapes)
            if program is None:
                require_driver(self._executable.triple)
                names = (port.name for port in self._executable.inputs)
                program = self._services.specialize(dict(zip(names, shapes, strict=True)))
            with self._lock:
                return self._keep(shapes, program)

    def _keep(self, shapes: _Shapes, program: Program) -> Program:
        self._by_shapes.pop(shapes, None)
        self._by_shapes[shapes] = program
        if len(self._by_shapes) > _MOST_KEPT_SHAPES:
            del self._by_shapes[next(iter(self._by_shapes))]
        return program


def _thread_count(threads: int | None) -> int:
    if threads is None:
        return usable_cores()
    require(
        isinstance(threads, Integral) and 1 <= threads <= _MOST_THREADS,
        f"1 to {_MOST_THREADS} threads",
        threads,
    )
    return int(threads)

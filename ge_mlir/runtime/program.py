"""A compiled model, as its user sees it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol
from weakref import WeakValueDictionary

from ge_mlir.runtime.abi import SEED
from ge_mlir.runtime.cpu_machine import CpuMachine
from ge_mlir.runtime.executable import Executable, Port, Profile, seed_array
from ge_mlir.runtime.gem import gem_bytes, write_gem
from ge_mlir.runtime.host import usable_cores
from ge_mlir.runtime.in_place import Overwrites, to_stored
from ge_mlir.runtime.launcher import MOST_THREADS
from ge_mlir.runtime.machines import Machine, new_machine, require_driver
from ge_mlir.runtime.misfits import AssumptionError
from ge_mlir.runtime.session import Session
from ge_mlir.support import forks
from ge_mlir.support.errors import GeError, exhaustion, memory_errors, require
from ge_mlir.support.files import PathArg
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs
from ge_mlir.tensors.symbolic import value_at

_MOST_KEPT_SHAPES = 64
_OTHER_CODE = re.compile(r"\.(a|c|dll|dylib|h|lib|obj|so(\.\d+)+)$", re.IGNORECASE)
_Shapes = tuple[tuple[int, ...], ...]


class GraphServices(Protocol):
    """What the runtime needs from the compiler, and only for a program that is not all native."""

    def evaluate(
        self, function: str, arguments: Sequence[Array], sizes: Mapping[str, int]
    ) -> Sequence[Array]: ...
    def specialize(self, shapes: dict[str, tuple[int, ...]]) -> Program: ...


@dataclass(frozen=True)
class GroupProfile:
    group: int
    title: str
    seconds: float
    flops: int
    is_native: bool

    @property
    def sums_bytes(self) -> bool:
        """Whether its product is one of 8-bit integers."""
        return not {"MatMulInteger", "ConvInteger", "round_blocks"}.isdisjoint(self.title.split())


class Program:
    """A compiled model, from `compile` or `load_program`. Any threads may run it at once.

    Its code serves every shape, as a rule. For shapes that it does not serve, the program compiles
    the graph again, and keeps the 64 results used last.
    """

    def __init__(self, executable: Executable, services: GraphServices) -> None:
        self._executable = executable
        self._services = services
        self._machine: Machine | None = None
        self._by_shapes: dict[_Shapes, Program] = {}
        self._compiling: WeakValueDictionary[_Shapes, forks.Lock] = WeakValueDictionary()
        self._lock = forks.Lock()
        self._names = tuple(port.name for port in executable.inputs)
        self._try_run: Callable[[tuple[Any, ...], int | None], list[Array] | None] | None = None
        self._has_evaluated = False
        self._draws = executable.draws

    @property
    def inputs(self) -> Sequence[Port]:
        """The name and spec of each input."""
        return tuple(self._executable.own_inputs)

    @property
    def outputs(self) -> Sequence[Port]:
        return tuple(self._executable.outputs)

    @property
    def defaults(self) -> Mapping[str, Array]:
        """The values of the inputs that may be left out."""
        return {name: x for name, x in self._executable.defaults.items() if name != SEED}

    @property
    def metadata(self) -> dict[str, Any]:
        """What an ONNX model says of itself, such as its `producer_name`."""
        return deepcopy(dict(self._executable.metadata))

    @property
    def target(self) -> str:
        """What it was compiled for, such as `cpu:avx2`."""
        return self._executable.target

    @property
    def compiles_when_run(self) -> bool:
        """Whether it has no code of its own, and compiles for each new set of shapes."""
        return self._executable.steps is None

    @property
    def fallbacks(self) -> list[str]:
        """The steps that run by NumPy, those for the shapes that were compiled again included."""
        own = [step.label for step in self._executable.steps or () if step.kind == "numpy"]
        if self._has_evaluated:
            own.append("the whole graph, where its data gave sizes that the code cannot take")
        others = [label for program in [*self._by_shapes.values()] for label in program.fallbacks]
        return list(dict.fromkeys(own + others))

    def run(
        self, inputs: Inputs = (), threads: int | None = None, *, seed: int | None = None
    ) -> list[Array]:
        """The outputs, as new arrays, for inputs given by name or in order.

        `threads` defaults to the usable cores, and never changes a result. A GPU ignores it.
        The same `seed` gives the same random numbers. Without one, each run draws new ones.
        """
        return self._run(self._seeded(inputs, seed) if self._draws else inputs, threads)

    def _seeded(self, inputs: Inputs, seed: int | None) -> list[Array]:
        ports, defaults = self.inputs, self._executable.defaults
        arrays = bind_inputs(inputs, [p.name for p in ports], [p.spec for p in ports], defaults)
        return [*arrays, seed_array(seed)]

    def _run(self, inputs: Inputs, threads: int | None) -> list[Array]:
        if threads is not None and not (type(threads) is int and 1 <= threads <= MOST_THREADS):
            threads = _thread_count(threads)
        try:
            try:
                if self._try_run and (values := self._in_order(inputs)) is not None:
                    outputs = self._try_run(values, threads)
                    if outputs is not None:
                        return outputs
                inputs = self._bind(inputs)
                if self.compiles_when_run:
                    return self._program_for(inputs)._run(inputs, threads)
                return self._machine_for(inputs).run(inputs, threads)
            except AssumptionError as error:
                return self._run_slowly(self._bind(inputs), threads, error)
        except MemoryError as error:
            raise GeError(exhaustion(error)) from None

    def session(self) -> Session:
        """A new session, which keeps the state that the program was compiled with."""
        return Session(self._executable, self._advance)

    def _advance(
        self, values: Sequence[Any], threads: int | None, overwrites: Overwrites
    ) -> list[Array]:
        """`run` for a session, which holds state as kernels see it."""
        if not (axes := self._executable.leading_axes):
            return self._run(values, threads)
        machine, threads = self._machine or self._machine_for(values), _thread_count(threads)
        assert isinstance(machine, CpuMachine)

        def checked() -> list[Array]:
            return self._bind(
                [np.moveaxis(x, 0, axes[n]) if n in axes else x for n, x in enumerate(values)]
            )

        try:
            outputs = machine.try_run(tuple(values), threads, None, overwrites)
            if outputs is None:
                arrays = [values[n] if n in axes else x for n, x in enumerate(checked())]
                outputs = machine.run_stored(arrays, threads, None, overwrites)
            return outputs
        except MemoryError as error:
            raise GeError(exhaustion(error)) from None
        except AssumptionError:
            overwrites.undo()
        outputs = self._run(checked(), threads)
        for _, output, axis, _ in self._executable.state:
            outputs[output] = to_stored(outputs[output], axis)
        return outputs

    def profile(
        self, inputs: Inputs = (), threads: int | None = None, runs: int = 10
    ) -> list[GroupProfile]:
        """The median time that each group takes within whole runs."""
        require(runs >= 1, "at least 1 run", runs)
        with memory_errors():
            arrays = self._seeded(inputs, None) if self._draws else self._bind(inputs)
            machine = self._machine_for(arrays)
            times = np.zeros((runs + 1, len(machine.steps)), np.int64)
            try:
                for row in times:
                    machine.run(arrays, _thread_count(threads), run := Profile(row))
            except AssumptionError:
                if not self._can_specialize:
                    raise
                return self._program_for(arrays).profile(inputs, threads, runs)
        return [
            GroupProfile(
                step.group,
                step.title,
                float(nanoseconds) / 1e9,
                value_at(step.flops, step.own_sizes(run.sizes)),
                step.kind == "kernel",
            )
            for step, nanoseconds in zip(machine.steps, np.median(times[1:], 0), strict=True)
            if step.group >= 0
        ]

    def save(self, path: PathArg) -> None:
        """Write a `.gem` file, whole or not at all. For a `.so` or `.o`, write a C library."""
        suffix, other = Path(path).suffix.lower(), _OTHER_CODE.search(Path(path).name)
        require(not other, "an output that ends in .gem, .so or .o", other and other[0])
        with memory_errors():
            if suffix in (".so", ".o"):
                from ge_mlir.runtime.standalone.library import write_library

                write_library(self._executable, path)
            else:
                write_gem(self._executable, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name("ge_mlir:load_program"), (gem_bytes(self._executable),)

    def __copy__(self) -> Program:
        """Nothing changes a program, so a copy shares its code and its weights."""
        return Program(self._executable, self._services)

    def __deepcopy__(self, _: object) -> Program:
        return self.__copy__()

    def _in_order(self, inputs: Inputs) -> tuple[Any, ...] | None:
        """The inputs as a tuple, if they are given in one of the two usual ways."""
        kind: type = type(inputs)
        if kind not in (dict, list, tuple) or len(inputs) != len(self._names):
            return None
        return tuple(map(inputs.get, self._names) if isinstance(inputs, dict) else inputs)

    @property
    def _can_specialize(self) -> bool:
        is_dynamic = not all(port.spec.is_static for port in self._executable.inputs)
        return is_dynamic and self._executable.keeps_open_graph

    def _run_slowly(self, arrays: list[Array], threads: int | None, error: GeError) -> list[Array]:
        """Run what the code assumed would not come: by code for these shapes, or else by NumPy."""
        if self._can_specialize:
            try:
                program = self._program_for(arrays)
            except GeError as refusal:
                raise GeError(f"{refusal.message} ({error.message})") from None
            return program._run(arrays, threads)
        entry = self._executable.graph().entry
        if entry is None or not self._executable.keeps_open_graph:
            advice = "a program built from a dump has no other way; compile the model itself"
            raise GeError(f"{error.message}; {advice}") from None
        self._has_evaluated = True
        return [np.array(y, order="C") for y in self._services.evaluate(entry, arrays, {})]

    def _bind(self, inputs: Inputs) -> list[Array]:
        ports = self._executable.inputs
        return bind_inputs(
            inputs, [p.name for p in ports], [p.spec for p in ports], self._executable.defaults
        )

    def _machine_for(self, arrays: Sequence[Array]) -> Machine:
        if self._executable.steps is None:
            return self._program_for(arrays)._machine_for(arrays)
        if self._machine is None:
            with self._lock:
                evaluate = self._services.evaluate
                self._machine = self._machine or new_machine(self._executable, evaluate)
                if not self._executable.leading_axes:
                    self._try_run = getattr(self._machine, "try_run", None)
        return self._machine

    def _program_for(self, arrays: Sequence[Array]) -> Program:
        """The program for these shapes, compiled if new. Callers wait only for their own shapes."""
        shapes = tuple(array.shape for array in arrays)
        with self._lock:
            if program := self._by_shapes.get(shapes):
                return self._keep(shapes, program)
            compiling = self._compiling.setdefault(shapes, forks.Lock())
        with compiling:
            with self._lock:
                program = self._by_shapes.get(shapes)
            if program is None:
                require_driver(self._executable.triple)
                program = self._services.specialize(dict(zip(self._names, shapes, strict=True)))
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
        isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS,
        f"1 to {MOST_THREADS} threads",
        threads,
    )
    return int(threads)

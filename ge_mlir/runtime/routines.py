"""The calculator's routines for one executable: binding its inputs, and each of its plans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ge_mlir.runtime import launcher
from ge_mlir.runtime.calculator import ARGUMENT, Operation, Routine, Words
from ge_mlir.runtime.executable import (
    Allocation,
    Definition,
    Executable,
    Pointer,
    Port,
    Reading,
    Requirement,
    Statement,
    Step,
)
from ge_mlir.support.lazy import np
from ge_mlir.tensors.symbolic import Dim, clamped, variable_name

_FLOPS_PER_PART = 20_000_000
_CHEAP_SCRATCH_BYTES = 4096

# Where CPython keeps an object's type and a tuple's items, and NumPy's C API an array's parts.
_TYPE, _ITEMS = object.__basicsize__ - 8, tuple.__basicsize__
_DATA, _RANK, _SHAPE, _, _, _DTYPE, _FLAGS = (object.__basicsize__ + 8 * n for n in range(7))
_CONTIGUOUS = 1


@dataclass
class PhaseRoutines:
    """What one plan does. Each number is that of a word, or the offset of a routine."""

    sizes: int | None = None
    """The routine that computes and checks; it returns 1 more than a requirement's index."""
    links: int = 0
    """The routine that fills the launcher's tables. It is given the outputs so far."""
    scratch_bytes: int = 0
    flops: int = 0
    requirements: list[Requirement] = field(default_factory=list)
    sides: list[tuple[int, int]] = field(default_factory=list)
    """The two sizes of each requirement."""
    arenas: list[tuple[int, int]] = field(default_factory=list)
    """Each one's number, and its size."""
    outputs: list[tuple[int, slice, Any]] = field(default_factory=list)
    """Each one's number, its shape, and its NumPy type."""
    state: list[tuple[int, int, slice, int, int]] = field(default_factory=list)
    """Those that start as the old state: the output, the input, the shape and the changed rows."""


class Passing(Protocol):
    """How a routine finds tensors from its argument. The methods give the numbers of words."""

    def input(self, routine: Routine, index: int, port: Port, rank: int) -> tuple[int, int]:
        """The addresses of an input's shape and of its data."""

    def output(self, routine: Routine, index: int) -> int: ...


class Arrays:
    """A tuple of NumPy arrays. A routine returns 1 for an input that kernels cannot read."""

    def input(self, routine: Routine, index: int, port: Port, rank: int) -> tuple[int, int]:
        array = routine.load(ARGUMENT, _ITEMS + 8 * index)

        def expect(offset: int, number: int, mask: int = 0) -> None:
            word = routine.load(array, offset)
            masked = routine.apply(Operation.AND, word, routine.constant(mask)) if mask else word
            routine.check(masked, routine.constant(number), 1)

        expect(_TYPE, id(np.ndarray))
        expect(_DTYPE, id(port.spec.dtype.numpy))
        expect(_FLAGS, _CONTIGUOUS, _CONTIGUOUS)
        expect(_RANK, rank, 0xFFFF)
        return routine.load(array, _SHAPE), routine.load(array, _DATA)

    def output(self, routine: Routine, index: int) -> int:
        return routine.load(routine.load(ARGUMENT, _ITEMS + 8 * index), _DATA)


class Routines:
    """`addresses` has the code of each step, or 0 for one that Python runs."""

    def __init__(self, executable: Executable, addresses: Sequence[int], passing: Passing) -> None:
        self._executable, self._addresses, self._passing = executable, addresses, passing
        self.words = words = Words()
        self._pasts = {pair.output: pair.input for pair in executable.state}
        self.variables: dict[str, int] = {}
        self.bases: dict[tuple[str, int], int] = {}
        """The word that holds the address of each memory."""
        steps = self._steps = executable.steps or ()
        self.own_address = words.reserve([0])
        self._slots = [words.reserve([0] * (len(s.pointers) + bool(s.sizes))) for s in steps]
        self.table = launcher.LaunchTable(list(map(_record, steps, addresses, self._slots)))
        self.rows = words.reserve(number for row in self.table.rows for number in row)
        self._setup = Routine(words)
        self.size_checks: list[tuple[int, int, int, int]] = []
        """Each input and axis that the binding checks, and the words of the size due and found."""
        self.binding = self._binding()
        """Takes the inputs, and returns 0, or 1 more than the index of a check that fails."""
        starts = [index for index, step in enumerate(steps) if step.kind == "plan"]
        self.phases = {
            start: self._phase(steps[start].plan, range(start + 1, stop))
            for start, stop in zip(starts, [*starts[1:], len(steps)], strict=False)
        }
        self.only_phase = (
            None if starts else self._phase(_static_plan(executable), range(len(steps)))
        )
        self.setup = self._setup.finish()
        """Links what never moves, once the addresses of the words and the constants are stored."""

    def base(self, space: str, number: int) -> int:
        if (space, number) not in self.bases:
            self.bases[space, number] = self.words.reserve([0])
        return self.bases[space, number]

    def _variable(self, name: str) -> int:
        if name not in self.variables:
            self.variables[name] = self.words.reserve([0])
        return self.variables[name]

    def _binding(self) -> int:
        routine = Routine(self.words)
        ports = zip(self._executable.inputs, self._executable.shapes_of_inputs, strict=True)
        others: list[tuple[int, int, int, Dim]] = []
        for index, (port, shape) in enumerate(ports):
            sizes, data = self._passing.input(routine, index, port, len(shape))
            for axis, dim in enumerate(shape):
                size, name = routine.load(sizes, 8 * axis), variable_name(dim)
                if name is None or name in self.variables:
                    others.append((index, axis, size, dim))
                else:
                    routine.store(self._variable(name), size)
            routine.store(self.base("input", index), data)
        for index, axis, size, dim in others:
            self.size_checks.append((index, axis, due := routine.value(dim, self.variables), size))
            routine.check(size, due, len(self.size_checks))
        return routine.finish()

    def _phase(self, plan: Sequence[Statement], steps: range) -> PhaseRoutines:
        phase, sizes, links = PhaseRoutines(), Routine(self.words), Routine(self.words)
        # A static program's sizes are all numbers, which the words hold from the start.
        value: Callable[[Dim], int] = lambda dim: sizes.value(dim, self.variables)  # noqa: E731
        for statement in plan:
            match statement:
                case Definition(name, formula):
                    sizes.store(self._variable(name), value(formula))
                case Reading(Pointer(space, number, offset), names):
                    start = sizes.apply(Operation.ADD, self.base(space, number), value(offset))
                    for index, name in enumerate(names):
                        if name:
                            sizes.store(self._variable(name), sizes.load(start, 8 * index))
                case Requirement(left, relation, right):
                    phase.requirements.append(statement)
                    phase.sides.append((value(left), value(right)))
                    sides = _RELATIONS[relation](sizes, *phase.sides[-1])
                    sizes.check(*sides, len(phase.requirements))
                case Allocation("arena", number, (size,)):
                    phase.arenas.append((number, value(size)))
                case Allocation(_, number, shape, changed):
                    first = self.words.reserve(dim if isinstance(dim, int) else 0 for dim in shape)
                    for axis, dim in enumerate(shape):
                        if not isinstance(dim, int):
                            sizes.store(first + axis, value(dim))
                    links.store(self.base("output", number), self._passing.output(links, number))
                    dtype = self._executable.outputs[number].spec.dtype.numpy
                    words = slice(first, first + len(shape))
                    if changed:
                        start, stop = map(value, changed)
                        phase.state.append((number, self._pasts[number], words, start, stop))
                    else:
                        phase.outputs.append((number, words, dtype))
        counts = [self._link(index, sizes, links) for index in steps]
        phase.scratch_bytes = _total(sizes, Operation.MAXIMUM, [count[0] for count in counts])
        phase.flops = _total(sizes, Operation.ADD, [count[1] for count in counts])
        phase.sizes = sizes.finish() if self._executable.is_planned else None
        phase.links = links.finish()
        return phase

    def _link(self, index: int, sizes: Routine, links: Routine) -> tuple[_Count, _Count]:
        """Fill in a step's slots and row. Gives its scratch bytes and its flops."""
        step, slot = self._steps[index], self._slots[index]
        for name in step.defines:
            self._variable(name)
        if not self._addresses[index]:
            return 0, 0
        for at, (space, number, offset) in enumerate(step.pointers, slot):
            is_fixed = space == "constant" or (space == "arena" and not self._executable.is_planned)
            routine = self._setup if is_fixed and isinstance(offset, int) else links
            routine.store(at, self.base(space, number), sizes.value(offset, self.variables))
        own = {name: sizes.value(formula, self.variables) for name, formula in step.sizes}
        if own:
            first = self.words.reserve([0] * len(own))
            self._setup.store(
                slot + len(step.pointers), self.own_address, links.constant(8 * first)
            )
            for at, word in enumerate(own.values(), first):
                sizes.store(at, word)

        def count(dim: Dim) -> _Count:
            return dim if isinstance(dim, int) else (sizes.value(dim, own or self.variables),)

        for name, formula in (("work_items", step.work_items), ("parts", _parts(step))):
            if not isinstance(found := count(formula), int):
                sizes.store(self.rows + self.table.place_of(index, name), *found)
        return count(step.scratch_bytes), count(step.flops)


_Count = int | tuple[int]
"""A number, or else the word that will hold it."""


def _total(routine: Routine, operation: Operation, counts: Sequence[_Count]) -> int:
    numbers = [count for count in counts if isinstance(count, int)]
    known = sum(numbers) if operation is Operation.ADD else max(numbers, default=0)
    words = [count[0] for count in counts if not isinstance(count, int)]
    return routine.fold(operation, [routine.constant(min(known, 2**62)), *words])


def _static_plan(executable: Executable) -> list[Statement]:
    ports = enumerate(executable.outputs)
    return [Allocation("output", n, spec.static_shape) for n, (_, spec) in ports if spec.is_static]


def _record(step: Step, address: int, slot: int) -> launcher.LaunchRecord:
    items, parts = (n if isinstance(n, int) else 0 for n in (step.work_items, _parts(step)))
    otherwise = launcher.FAIL if step.otherwise is None else step.otherwise
    return launcher.LaunchRecord(address, slot, items, step.next, otherwise, parts)


def _parts(step: Step) -> Dim:
    """How many parts each thread's share has. More even out a slow core, but refill the scratch."""
    if not isinstance(step.scratch_bytes, int) or step.scratch_bytes > _CHEAP_SCRATCH_BYTES:
        return 1
    return clamped(step.flops // _FLOPS_PER_PART, 1, launcher.MOST_PARTS)


def _is_among(routine: Routine, *pairs: tuple[int, int]) -> tuple[int, int]:
    tests = (routine.apply(Operation.EQUAL, *pair) for pair in pairs)
    return routine.fold(Operation.MAXIMUM, tests), routine.constant(1)


_RELATIONS: dict[str, Callable[[Routine, int, int], tuple[int, int]]] = {
    "equal": lambda r, a, b: (a, b),
    "differ from": lambda r, a, b: (r.apply(Operation.EQUAL, a, b), r.constant(0)),
    "be at least": lambda r, a, b: (r.apply(Operation.MAXIMUM, a, b), a),
    "broadcast to": lambda r, a, b: _is_among(r, (a, b), (a, r.constant(1))),
    "broadcast with": lambda r, a, b: _is_among(r, (a, b), (a, r.constant(1)), (b, r.constant(1))),
}
"""For each relation, two words that are equal just if it holds."""

"""Evaluating as much of a function as can be, and keeping a bounded record of every value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.analysis.calls import callee_of, check_expansion
from ge_mlir.analysis.constants import has_reference, readable_constant
from ge_mlir.analysis.interpreter import run_function
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.foreign import as_ours
from ge_mlir.dialects.ge.location import location_of, type_name
from ge_mlir.dialects.ge.regions import Watcher, run_block
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.lazy import Array, np

_RECORD_BYTES = 64 << 20
_MIN_SAMPLE_BYTES = 1 << 10

Runner: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]
Distortion: TypeAlias = Callable[[Operation, Runner, Sequence[Array]], Sequence[Array]]
"""Runs an op in another way than as it is, such as with noise."""

StandIn: TypeAlias = Callable[[Operation, Sequence[Array]], tuple[Hashable, Sequence[Array]]]
"""Makes up an op's results. The key is the same wherever they are."""


@dataclass(frozen=True)
class Unknown:
    """Stands for a value that could not be computed."""

    reason: str
    location: Location
    is_failure: bool = False
    """Whether an op refused its operands, rather than having no reference."""


@dataclass(frozen=True)
class Sample:
    """A tensor's elements: all, or for a large one a subset that is the same in every run."""

    shape: tuple[int, ...]
    elements: Array

    @staticmethod
    def of(array: Array, max_bytes: int) -> Sample:
        if array.nbytes <= max_bytes:
            return Sample(array.shape, np.array(array))
        picks = np.random.default_rng(0).integers(array.size, size=max_bytes // array.itemsize)
        return Sample(array.shape, array[np.unravel_index(picks, array.shape)])


@dataclass
class RunRecord:
    """The outputs and the intermediate values of one run of a function.

    The *carrier* of an op in a region or a callee is the op of the function that ran it.
    """

    outputs: list[Array | Unknown] = field(default_factory=list)
    values: dict[SSAValue, Sample] = field(default_factory=dict)
    whole: dict[SSAValue, Array] = field(default_factory=dict)
    """The values that were asked for."""
    made_up: dict[Operation, dict[Hashable, Unknown]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By carrier, the keys of the results that were made up, and why each was."""
    carriers: dict[Block, set[Operation]] = field(default_factory=lambda: defaultdict(set))
    """For each inner block that ran."""
    branches: list[tuple[Operation, bool]] = field(default_factory=list)
    """Each If that ran, with its condition."""


def sample_bytes(function: FuncOp) -> int:
    """How many bytes of each value a trace of this function may keep."""
    count = sum(len(op.results) for op in function.body.block.ops)
    return max(_RECORD_BYTES // max(count, 1), _MIN_SAMPLE_BYTES)


class _NoReference(GeError):
    pass


class Tracer(Watcher):
    """Runs the ops of one function, and records up to `max_bytes` of each value."""

    def __init__(
        self,
        max_bytes: int = 0,
        stand_in: StandIn | None = None,
        distortion: Distortion | None = None,
        wanted: Collection[SSAValue] = (),
    ) -> None:
        self.record = RunRecord()
        self._max_bytes, self._stand_in = max_bytes, stand_in
        self._distortion, self._wanted = distortion, wanted
        self._carrier: Operation | None = None
        self._guessed: set[SSAValue] = set()
        """The values that follow from made-up ones, and so may have the wrong sizes."""

    def trace(self, function: FuncOp, arguments: Sequence[Array | Unknown]) -> RunRecord:
        check_expansion(function)
        self._keep(function.args, arguments)
        # `run_block` only passes values on, so an `Unknown` goes through it as an array does.
        arrays = cast(Sequence[Array], arguments)
        self.record.outputs += run_block(function.body.block, arrays, self.step)
        return self.record

    def step(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        """Run an op of the function itself. What it cannot give is `Unknown`."""
        if unknown := next((x for x in operands if isinstance(x, Unknown)), None):
            return [unknown] * len(op.results)
        self._carrier, run = op, partial(self._carry, op)
        try:
            results = self._distortion(op, run, operands) if self._distortion else run(operands)
        except GeError as error:
            is_failure = not isinstance(error, _NoReference)
            if is_failure and isinstance(op, ge.Const):
                raise  # damaged weights are an error, which no other inputs would avoid
            return [Unknown(error.message, error.location, is_failure)] * len(op.results)
        if op in self.record.made_up or not self._guessed.isdisjoint(op.operands):
            self._guessed.update(op.results)
        if isinstance(op, ge.If):
            self.record.branches.append((op, bool(operands[0].all())))
        self._keep(op.results, results)
        return results

    def _carry(self, op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
        try:
            with self.active():
                return self.run(op, operands)
        except GeError as error:
            if self._guessed.isdisjoint(op.operands) and op not in self.record.made_up:
                raise
            reason = f"'{op.name}' does not fit the made-up results that it reads"
            return self._make_up(op, operands, Unknown(reason, error.location))

    def _keep(self, values: Sequence[SSAValue], arrays: Sequence[Array | Unknown]) -> None:
        for value, array in zip(values, arrays, strict=True):
            if self._max_bytes and not isinstance(array, Unknown):
                self.record.values[value] = Sample.of(array, self._max_bytes)
            if value in self._wanted and not isinstance(array, Unknown):
                self.record.whole[value] = array

    def enter(self, block: Block) -> None:
        assert self._carrier is not None
        self.record.carriers[block].add(self._carrier)

    def run(self, op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
        if callee := callee_of(op):
            return run_function(callee, operands)
        if reason := obstacle(op):
            return self._make_up(op, operands, Unknown(reason, location_of(op)))
        ours = as_ours(op)
        assert ours is not None
        return ours.run(operands)

    def _make_up(self, op: Operation, operands: Sequence[Array], why: Unknown) -> Sequence[Array]:
        if self._stand_in is None:
            raise _NoReference(why.reason, why.location)
        key, results = self._stand_in(op, operands)
        assert self._carrier is not None
        self.record.made_up[self._carrier][key] = why
        return results


def obstacle(op: Operation) -> str | None:
    """Why the op cannot be evaluated on any operands. Those in its regions are not looked at."""
    op = as_ours(op) or op
    if isinstance(op, ge.Const):
        return None if readable_constant(op.y) else "the weights of a constant are not available"
    if isinstance(op, ge.Random):
        return f"'{op.name}' draws random numbers"
    if isinstance(op, ge.Opaque):
        return None if op.fault else f"'{op.type}' has no NumPy reference"
    if has_reference(op) and (op.regions or op.is_pure or isinstance(op, ge.Check | ge.TensorMove)):
        return None
    return None if callee_of(op) else f"'{type_name(op)}' has no NumPy reference"

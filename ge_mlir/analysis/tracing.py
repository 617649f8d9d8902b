"""Evaluating as much of a function as can be, and keeping a bounded record of every value."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from ge_mlir.analysis.calls import callee_of, callees_first, check_expansion
from ge_mlir.analysis.constants import has_reference, readable_constant
from ge_mlir.analysis.interpreter import run_function
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of, node_name
from ge_mlir.dialects.ge.regions import run_block
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.lazy import Array, np

_RECORD_BYTES = 64 << 20
_MIN_SAMPLE_BYTES = 1 << 10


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
    """The outputs and the intermediate values of one run of a function."""

    outputs: list[Array | Unknown] = field(default_factory=list)
    values: dict[Hashable, Sample] = field(default_factory=dict)
    handovers: dict[Hashable, tuple[SSAValue, Sample]] = field(default_factory=dict)
    """The operands of the ops that have no reference: all that can be known of what those do."""
    branches: list[tuple[Operation, bool]] = field(default_factory=list)
    """Each If that ran, with its condition."""

    def sample_of(self, value: SSAValue) -> Sample | None:
        return next((self.values[key] for key in _keys(value) if key in self.values), None)


def sample_bytes(function: FuncOp) -> int:
    """How many bytes of each value a trace of this function may keep."""
    count = sum(len(op.results) for op in function.body.block.ops)
    return max(_RECORD_BYTES // max(count, 1), _MIN_SAMPLE_BYTES)


def trace(function: FuncOp, arguments: Sequence[Array | Unknown], max_bytes: int) -> RunRecord:
    """Evaluate `function` as far as possible, and record up to `max_bytes` of each value."""
    check_expansion(function)
    record = RunRecord()

    def run(op: Operation, operands: Sequence[Array | Unknown]) -> Sequence[Any]:
        results = _results(op, operands, record, max_bytes)
        for value, result in zip(op.results, results, strict=True):
            if not isinstance(result, Unknown):
                record.values.update(dict.fromkeys(_keys(value), Sample.of(result, max_bytes)))
        return results

    # `run_block` only passes values on, so an `Unknown` goes through it as an array does.
    record.outputs += run_block(function.body.block, cast(Sequence[Array], arguments), run)
    return record


def _keys(value: SSAValue) -> Iterator[Hashable]:
    """The keys that find `value` again after a pass: itself, its uses, and its node's name."""
    yield value
    yield from ((use.operation, "operand", use.index) for use in value.uses)
    if isinstance(value, OpResult) and (name := node_name(value.op)):
        yield name, value.index


def _results(
    op: Operation, operands: Sequence[Array | Unknown], record: RunRecord, max_bytes: int
) -> Sequence[Array | Unknown]:
    unknown = next((operand for operand in operands if isinstance(operand, Unknown)), None)
    if obstacle := _obstacle(op):
        for index, (value, array) in enumerate(zip(op.operands, operands, strict=True)):
            if not isinstance(array, Unknown):
                record.handovers[op, index] = (value, Sample.of(array, max_bytes))
    if unknown := unknown or obstacle:
        return [unknown] * len(op.results)
    arrays = [operand for operand in operands if not isinstance(operand, Unknown)]
    if isinstance(op, ge.Const):  # damaged weights are an error, which no other inputs would avoid
        return op.run(arrays)
    try:
        if callee := callee_of(op):
            return run_function(callee, arrays)
        assert isinstance(op, ge.GeOp)
        if isinstance(op, ge.If):
            record.branches.append((op, bool(arrays[0].all())))
        return op.run(arrays)
    except GeError as error:
        return [Unknown(error.message, error.location, is_failure=True)] * len(op.results)


def _obstacle(root: Operation) -> Unknown | None:
    """Why `root` cannot be evaluated on any operands, if it cannot."""
    for op in (op for each in (root, *callees_first(root)) for op in each.walk()):
        if isinstance(op, FuncOp) or op.has_trait(IsTerminator, value_if_unregistered=False):
            continue
        if callee_of(op):
            continue
        if isinstance(op, ge.Const) and not readable_constant(op.y):
            return Unknown("the weights of a constant are not available", location_of(op))
        if isinstance(op, ge.Random):
            return Unknown(f"'{op.name}' draws random numbers", location_of(op))
        if not has_reference(op) or not (op.regions or op.is_pure or isinstance(op, ge.Check)):
            what = op.type if isinstance(op, ge.Opaque) else op.name
            return Unknown(f"'{what}' has no NumPy reference", location_of(op))
    return None

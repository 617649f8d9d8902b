"""Shapes across a whole function, with symbols for the sizes that are known only at run time.

Each dynamic dimension of an input is a symbol of its own, whatever its name: ONNX runtimes do not
check that sizes of one name are equal, so an optimised file may not rely on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import prod

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects.ge import GeOp, spec_of
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled
from ge_mlir.support.errors import GeError, require
from ge_mlir.tensors.shapes import MAX_TRACKED_VALUES, Spec


class Specs:
    """The same facts as `infer_specs` gives, worked out only for the values that are asked about.

    A rewrite never changes what a value means, so the answers stay true while a pass runs.
    """

    def __init__(self) -> None:
        self._known: dict[SSAValue, Spec] = {}

    def __getitem__(self, value: SSAValue) -> Spec:
        pending = [value]
        while pending:
            last = pending[-1]
            if last in self._known:
                pending.pop()
            else:
                pending += self._learn(last)
        return self._known[value]

    def _learn(self, value: SSAValue) -> list[SSAValue]:
        """Record the spec of `value`, or else give the values that must be known first."""
        known, owner, declared = self._known, value.owner, spec_of(value)
        if isinstance(owner, GeOp) and _leaves_questions(declared) and on_tensors(owner):
            if missing := [operand for operand in owner.operands if operand not in known]:
                return missing
            # An op that cannot take its operands fails when it runs; it is not ours to report.
            with suppress(GeError):
                inferred = owner.infer_results([known[operand] for operand in owner.operands])
                for result, spec in zip(owner.results, inferred, strict=False):
                    known.setdefault(result, spec.refined_by(spec_of(result)))
        known.setdefault(value, declared)
        return []


def _leaves_questions(spec: Spec) -> bool:
    if not spec.is_static:
        return True
    is_tracked = not spec.dtype.is_float and prod(spec.static_shape) <= MAX_TRACKED_VALUES
    return is_tracked and spec.values is None


def on_tensors(op: Operation) -> bool:
    """Whether every operand and result has a `Spec`."""
    return all(is_modelled(value.type) for value in (*op.operands, *op.results))


def infer_specs(function: FuncOp) -> dict[SSAValue, Spec]:
    """All that types and shape rules say of each tensor in `function`."""
    specs: dict[SSAValue, Spec] = {}
    for block in function.body.blocks:
        _infer_block(block, specs)
    return specs


def infer_op(op: GeOp, operands: Sequence[Spec]) -> dict[SSAValue, Spec]:
    """What the op's shape rule and its results' types say together. Raises if they disagree."""
    specs: dict[SSAValue, Spec] = {}
    for result, spec in zip(op.results, op.infer_results(operands), strict=False):
        declared = spec if result.type == UNTYPED else spec_of(result)
        require(spec.agrees_with(declared), f"the result type {spec}", result.type)
        specs[result] = spec.refined_by(declared)
    return specs


def _infer_block(block: Block, specs: dict[SSAValue, Spec]) -> None:
    _take_declared(block.args, specs)
    for op in block.ops:
        for inner in (inner for region in op.regions for inner in region.blocks):
            _infer_block(inner, specs)
        if isinstance(op, GeOp) and all(operand in specs for operand in op.operands):
            try:
                specs.update(infer_op(op, [specs[operand] for operand in op.operands]))
            except GeError as error:
                raise error_at(op, error.message) from None
        _take_declared(op.results, specs)


def _take_declared(values: Sequence[SSAValue], specs: dict[SSAValue, Spec]) -> None:
    for value in values:
        if value not in specs and is_modelled(value.type):
            specs[value] = spec_of(value)

"""Shapes across a whole function, with symbols for the sizes that are known only at run time.

Each dynamic dimension of an input is a symbol of its own, whatever its name: ONNX runtimes do not
check that sizes of one name are equal, so an optimised file may not rely on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.dialects.ge import GeOp, spec_of
from ge_mlir.dialects.ge.propagation import ShapePropagation
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.post_order import post_order
from ge_mlir.tensors.shapes import MAX_TRACKED_VALUES, Spec


class Specs(ShapePropagation):
    """The spec of any value, inferred on demand: `specs[value]`.

    A rewrite never changes what a value means, so the answers stay true while a pass runs.
    """

    def __getitem__(self, value: SSAValue) -> Spec:
        known = self.known
        for each in () if value in known else post_order([value], self._operands_needed):
            if each not in known and isinstance(each, OpResult):
                self.propagate([each.op])
            if each not in known:
                known[each] = spec_of(each)
        return known[value]

    def _operands_needed(self, value: SSAValue) -> Sequence[SSAValue]:
        """The values to infer before `value`: none if it is known, or its type says it all."""
        if value not in self.known:
            owner, declared = value.owner, spec_of(value)
            if isinstance(owner, GeOp) and _is_incomplete(declared) and on_tensors(owner):
                return owner.operands
            self.known[value] = declared
        return ()


def _is_incomplete(spec: Spec) -> bool:
    if not spec.is_static:
        return True
    is_tracked = not spec.dtype.is_float and prod(spec.static_shape) <= MAX_TRACKED_VALUES
    return is_tracked and spec.values is None


def on_tensors(op: Operation) -> bool:
    """Whether every operand and result has a `Spec`."""
    return all(is_modelled(value.type) for value in (*op.operands, *op.results))


def infer_specs(function: FuncOp) -> dict[SSAValue, Spec]:
    """Infer the specs of the tensors in `function`. Raises if an op rejects its operands."""
    specs = CheckedSpecs()
    specs.propagate(function.walk(region_first=True))
    return specs.known


class CheckedSpecs(ShapePropagation):
    """Propagation that raises if an op's shape rule and its types disagree."""

    is_strict = True

    def __getitem__(self, value: SSAValue) -> Spec:
        # Kept, so that all readers see the same symbols for its dynamic sizes.
        return self.known.get(value) or self.known.setdefault(value, spec_of(value))

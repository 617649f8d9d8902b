"""Shape propagation: the one loop that applies the ops' shape rules across a graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import ClassVar

from xdsl.ir import Operation, SSAValue

from ge_mlir.dialects.ge.base import GeOp, spec_of
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.shapes import Spec


class ShapePropagation:
    """Carries specs from operands to results. A subclass overrides the steps that differ."""

    is_strict: ClassVar[bool] = False
    """Whether an op that rejects its operands is an error. If not, its results keep their types."""

    def __init__(self, known: Mapping[SSAValue, Spec] | None = None) -> None:
        self.known = dict(known or {})

    def __getitem__(self, value: SSAValue) -> Spec:
        """The spec that was inferred for `value`, or else the one that its type declares."""
        return self.known.get(value) or spec_of(value)

    def propagate(self, ops: Iterable[Operation]) -> None:
        """Infer the results of each op. Producers must come before their readers."""
        for op in ops:
            if isinstance(op, GeOp) and self.enter(op):
                try:
                    results = self.infer(op, [self[operand] for operand in op.operands])
                except GeError as error:
                    if self.is_strict:
                        raise error_at(op, error.message) from None
                else:
                    self.record(op, results)

    def enter(self, op: GeOp) -> bool:
        """Prepare `op` for inference, or return False to skip it."""
        return all(value in self.known or is_modelled(value.type) for value in op.operands)

    def infer(self, op: GeOp, operands: list[Spec]) -> dict[SSAValue, Spec]:
        """Apply the op's shape rule, and refine each result by what its type declares."""
        results: dict[SSAValue, Spec] = {}
        for result, spec in zip(op.results, op.infer_results(operands), strict=False):
            declared = spec if result.type == UNTYPED else spec_of(result)
            agrees = spec.agrees_with(declared)
            if self.is_strict and not agrees:
                raise GeError(f"expected the result type {spec}, found {result.type}")
            results[result] = spec.refined_by(declared) if agrees else declared
        return results

    def record(self, op: GeOp, results: dict[SSAValue, Spec]) -> None:
        """Keep what was inferred for the op's results."""
        self.known.update(results)

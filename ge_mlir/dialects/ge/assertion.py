"""Checks that a graph makes as it runs."""

from __future__ import annotations

from xdsl.irdl import traits_def

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.constant import constant_of
from ge_mlir.dialects.ge.fields import STRING, attr, operand, result
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec


class Check(GeOp):
    """Ends the run with an error that gives `message`, unless `condition` is true. y is true.

    It runs whether or not y is read, and is removed only once `condition` is the constant true.
    """

    name = "ge.Check"
    extension = True
    traits = traits_def()

    condition = operand(DTypes.BOOL)
    y = result()
    message = attr(STRING, "")

    @property
    def is_pure(self) -> bool:
        constant = constant_of(self.condition)
        return constant is not None and constant.is_inline and bool(constant.array().all())

    def infer(self, condition: Spec) -> Spec:
        require(not condition.shape, "'condition' to have rank 0", condition)
        return Spec(DType.BOOL, ())

    def evaluate(self, condition: Array) -> Array:
        if not condition:
            raise GeError(f"fails: {self.message}" if self.message else "fails")
        return condition

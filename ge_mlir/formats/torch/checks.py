"""What torch checks as it runs, as `ge.Check` ops."""

from __future__ import annotations

from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.values import Operand, Tracer, folded, lifted, op
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.moves import reshaped
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType


def check(builder: OpBuilder, condition: Operand, message: str) -> None:
    """End the run unless `condition` holds. If no run could go on, end the import."""
    condition = folded(condition)
    if not isinstance(condition, Tracer):
        if condition:
            return
        if builder.block is builder.root:
            raise GeError(f"a check fails: {message}")
    op(ge.Check, reshaped(lifted(builder, condition), []).to(DType.BOOL), message=message)


def check_range(
    builder: OpBuilder, value: Operand, least: int | None, most: int | None, what: str
) -> None:
    if least is not None:
        check(builder, value >= least, f"expected {what} to be at least {least}")
    if most is not None:
        check(builder, value <= most, f"expected {what} to be at most {most}")

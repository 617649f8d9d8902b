"""Where the difference between 0.0 and -0.0 can grow into one between infinities."""

from __future__ import annotations

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from ge_mlir.analysis.constants import small_array
from ge_mlir.dialects import ge

_HIDE_THE_SIGN = (
    ge.Abs,
    ge.Exp,
    ge.Square,
    ge.Sigmoid,
    ge.Softplus,
    ge.Cos,
    ge.SoftmaxLike,
    ge.LayerNormLike,
    ge.GroupNormLike,
    ge.Shape,
)


class SignedZeros:
    """Says whether the sign of a zero can reach a divisor, or an op that we cannot see into."""

    def __init__(self) -> None:
        self._matters: dict[SSAValue, bool] = {}

    def matter_in(self, value: SSAValue) -> bool:
        known, pending = self._matters, [value]
        while pending:
            last = pending[-1]
            uses = [] if last in known else list(last.uses)
            if any(_exposes_sign(use.operation, use.index) for use in uses):
                known[last] = True
            onward = [
                y for use in uses if _keeps_sign(use.operation) for y in use.operation.results
            ]
            if last not in known and (missing := [y for y in onward if y not in known]):
                pending += missing
            else:
                known.setdefault(pending.pop(), any(known.get(y) for y in onward))
        return known[value]


def _exposes_sign(reader: Operation, position: int) -> bool:
    match reader:
        case ge.Div() | ge.FloorDiv():
            return position == 1
        case ge.Pow():
            exponents = small_array(reader.x2)
            return position == 0 and (exponents is None or bool((exponents < 0).any()))
        case ge.Reciprocal() | ge.Rsqrt() | ge.Opaque():
            return True
    return bool(reader.regions) or not isinstance(reader, ge.GeOp | ReturnOp)


def _keeps_sign(reader: Operation) -> bool:
    if not isinstance(reader, ge.GeOp) or isinstance(reader, (ge.Opaque, *_HIDE_THE_SIGN)):
        return False
    if isinstance(reader, ge.Add | ge.Sub):
        arrays = map(small_array, reader.operands)
        return not any(array is not None and array.all() for array in arrays)
    return reader.kind is not ge.FusionKind.CONTRACTION and not reader.regions

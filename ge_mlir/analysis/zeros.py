"""Finding where the sign of a zero matters, as it does in 1 / -0.0."""

from __future__ import annotations

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue, Use

from ge_mlir.analysis.constants import small_array
from ge_mlir.dialects import ge
from ge_mlir.support.post_order import post_order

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
    """Says whether the sign of a zero in a value can reach a divisor or an opaque op."""

    def __init__(self) -> None:
        self._matters: dict[SSAValue, bool] = {}

    def matter_in(self, value: SSAValue) -> bool:
        known = self._matters
        for each in post_order([value], self._dependencies):
            if each not in known:
                known[each] = any(map(known.get, _carriers(each)))
        return known[value]

    def _dependencies(self, value: SSAValue) -> list[SSAValue]:
        """The values to answer for before `value`: none if its own answer is already clear."""
        if value not in self._matters and any(map(_exposes_sign, value.uses)):
            self._matters[value] = True
        return [] if value in self._matters else _carriers(value)


def _carriers(value: SSAValue) -> list[SSAValue]:
    """The results to which the readers of `value` pass the sign of a zero."""
    return [y for use in value.uses if _keeps_sign(use.operation) for y in use.operation.results]


def _exposes_sign(use: Use) -> bool:
    reader, position = use.operation, use.index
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

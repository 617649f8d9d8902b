"""Collapsing chains of casts."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import missed, replace

_FLOAT_DIGITS = {DType.BF16: 8, DType.F16: 11, DType.F32: 24, DType.F64: 53}


class MergeCasts(RewritePattern):
    """cast(cast(x, a), b) -> cast(x, b), where `a` holds every value that x can have."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outer: ge.Cast, rewriter: PatternRewriter) -> None:
        if not isinstance(inner := outer.x.owner, ge.Cast):
            return None
        source, middle, target = ge.spec_of(inner.x).dtype, inner.target, outer.target
        if not _holds(middle, source):
            return missed(outer, f"two casts stay apart: {middle} does not hold every {source}")
        if (
            source.is_integer
            and middle.is_float
            and target.is_integer
            and not _holds(target, source)
        ):
            return missed(outer, f"two casts stay apart: floats overflow {target} in another way")
        if source is DType.F16 and target is not source and isinstance(inner.x.owner, ge.Cast):
            return missed(outer, "two casts stay apart: onnxruntime would skip the one to f16")
        value = inner.x if source is target else outer.with_operands(inner.x).y
        return replace(rewriter, outer, results=[value])


def _holds(wide: DType, narrow: DType) -> bool:
    if narrow is DType.BOOL or narrow is wide:
        return True
    if narrow.is_float:
        return wide.is_float and wide.size > narrow.size
    return _digits(wide) >= _digits(narrow) and (narrow.is_unsigned or not wide.is_unsigned)


def _digits(dtype: DType) -> int:
    """The number of bits up to which the type holds every whole number exactly."""
    if dtype.is_integer:
        return 8 * dtype.size - (not dtype.is_unsigned)
    return _FLOAT_DIGITS.get(dtype, 1)


@dataclass(frozen=True)
class CollapseCasts(PatternPass):
    """Skip a Cast that loses nothing and is followed by another."""

    name = "collapse-casts"

    def patterns(self) -> list[RewritePattern]:
        return [MergeCasts()]

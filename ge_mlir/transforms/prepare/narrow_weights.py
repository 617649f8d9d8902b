"""Storing float32 weights in 16 bits where that changes no value.

Most published models were trained in 16 bits, and exported with their weights widened.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.analysis.quantized import takes_weights
from ge_mlir.dialects import ge
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.weights import Blob
from ge_mlir.transforms.rewrite.derived import MAX_GROWTH, DerivedBlob
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import replace

_SPARE_BITS = (1 << 13) - 1
"""The bits of a float32 that neither 16-bit type has."""


def _origins(blob: Blob) -> Iterator[Blob]:
    if isinstance(blob, DerivedBlob):
        return (origin for source in blob.sources for origin in _origins(source))
    return iter([blob])


def _narrowed(constant: ge.Const | None) -> ge.Const | None:
    """The same values in 16 bits, if either type holds them."""
    if constant is None or constant.spec.dtype is not DType.F32:
        return None
    # A glance spares computing and reading weights that have all their digits.
    start = next(max(_origins(constant.blob), key=lambda blob: blob.size).chunks())
    if (np.frombuffer(start, np.uint32, start.nbytes // 4) & _SPARE_BITS).any():
        return None
    array = constant.array()
    words = array.view(np.uint32)
    if not np.bitwise_or.reduce(words, None) & 0xFFFF:
        return ge.Const((words >> 16).astype(np.uint16).view(DType.BF16.numpy))
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float16)
    return ge.Const(narrow) if (narrow == array).all() else None


class NarrowMatrix(RewritePattern):
    """weights -> cast(weights in 16 bits), for a matrix that only products and lookups read."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Const, rewriter: PatternRewriter) -> None:
        uses = [(use.operation, use.index) for use in op.y.uses]
        if op.spec.nbytes <= 2 * MAX_GROWTH or not uses:
            return
        if any(isinstance(each, ge.ConvLike) or not takes_weights(each, n) for each, n in uses):
            return
        if narrow := _narrowed(readable_constant(op.y)):
            replace(rewriter, op, ge.Cast(narrow, dst_type=DType.F32))


class NarrowScales(RewritePattern):
    """dequantize(codes, scales of blocks) -> the same, with the scales in 16 bits."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.DequantizeLinear, rewriter: PatternRewriter) -> None:
        has_fractions = op.zero_point is not None and ge.spec_of(op.zero_point).dtype.is_float
        if not op.block_size or has_fractions or not ge.spec_of(op.scale).size:
            return
        if narrow := _narrowed(readable_constant(op.scale)):
            rewriter.insert(narrow, InsertPoint.before(op))
            result = str(ge.spec_of(op.y).dtype)
            replace(
                rewriter, op, op.with_operands(op.x, narrow, op.zero_point, output_dtype=result)
            )


@dataclass(frozen=True)
class NarrowWeights(PatternPass):
    """Store weights and scales in 16 bits where that changes no value."""

    name = "narrow-weights"

    def patterns(self) -> list[RewritePattern]:
        return [NarrowMatrix(), NarrowScales()]

"""Computing on a quantised model's integers, and dequantising only where a kernel needs floats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ge_mlir.analysis.constants import readable_constant, scalar_of, splat_of
from ge_mlir.analysis.groups import is_sized
from ge_mlir.analysis.quantized import dequantized_bytes, is_decoder
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.quantization import check_scale, is_single
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import at_least, larger, product
from ge_mlir.transforms.prepare.expand_quantized import ExpandQuantizedOps
from ge_mlir.transforms.rewrite.editing import only_reader
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import forward, missed, replace
from ge_mlir.transforms.rewrite.shaping import ints, with_trailing_axes

_LONGEST_SUM = (2**31 - 1) // 255**2
"""More products than this may wrap around in i32, which they do not in floats."""
_USUAL_SCALES = 1e-30, 1e30
"""Between these, multiplying a code by its scale and dividing again gives the code back."""


def _applied_to(op: Operation, x: SSAValue) -> SSAValue:
    """A copy of an op that moves elements, on an `x` of another element type."""
    copy = op.clone({op.operands[0]: x})
    set_type(
        copy.results[0], type_of_spec(ge.spec_of(x).with_shape(ge.spec_of(op.results[0]).shape))
    )
    return copy.results[0]


def _recoded(op: Any, x: SSAValue) -> SSAValue:
    """A copy of an op that quantises or decodes, on another `x`."""
    return op.with_operands(x, *op.by_port(op.operands)[1:]).y


class MoveCodes(RewritePattern):
    """move(dequantize(q)) -> dequantize(move(q)), and likewise for a maximum over a window."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ge.View | ge.Transpose | ge.SliceLike | ge.MaxPoolLike, rewriter: PatternRewriter
    ) -> None:
        decoder = op.x.owner
        if (
            not is_decoder(decoder)
            or ge.spec_of(decoder.x).dtype not in op.prototype.inputs[0].dtypes.members
        ):
            return None
        if isinstance(decoder, ge.Cast) and not ge.constant_of(decoder.x):
            return None
        if isinstance(op, ge.MaxPoolLike) and not _keeps_maximum(decoder, op):
            return missed(op, "it pools floats: the largest code may not be the largest value")
        if isinstance(decoder, ge.Cast) or decoder.is_per_tensor:
            return replace(rewriter, op, results=[_recoded(decoder, _applied_to(op, decoder.x))])
        if not isinstance(op, ge.Transpose) or (order := op.permutation) is None:
            return None
        tables = (_applied_to(op, x) if x is decoder.x else x for x in decoder.operands)
        if decoder.block_size:
            tables = (ge.Transpose(x, op.perm).y for x in decoder.operands)
        axis = order.index(decoder.axis % len(order))
        return replace(rewriter, op, decoder.with_operands(*tables, axis=axis))


def _keeps_maximum(decoder: Any, pool: ge.MaxPoolLike) -> bool:
    """Whether the scale is positive, and no window lies wholly in the padding."""
    slides = pool.slides(ge.spec_of(pool.x))
    return bool(
        dequantized_bytes(decoder.y)
        and (scalar_of(decoder.scale) or 0) > 0
        and slides
        and all(s.dilation == 1 and at_least(s.size - 1, larger(s.before, s.after)) for s in slides)
    )


class QuantizeEarly(RewritePattern):
    """quantize(concat(a, b)) -> concat(quantize(a), quantize(b)), and likewise for a view."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.QuantizeLinear, rewriter: PatternRewriter) -> None:
        source = op.x.owner
        if not isinstance(source, ge.ConcatLike | ge.View) or only_reader(op.x) is not op:
            return
        if not op.is_per_tensor or ge.spec_of(op.y).dtype.is_storage:
            return
        if isinstance(source, ge.View):
            replace(rewriter, op, results=[_applied_to(source, _recoded(op, source.x))])
        else:
            replace(rewriter, op, source.with_inputs([_recoded(op, x) for x in source.inputs]))


class DropRequantization(RewritePattern):
    """quantize(dequantize(q)) -> q, where the two have one scale and zero point."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.QuantizeLinear, rewriter: PatternRewriter) -> None:
        source = dequantized_bytes(op.x)
        if source is None or ge.spec_of(source.x).dtype is not ge.spec_of(op.y).dtype:
            return
        scales = {scalar_of(each.scale) for each in (op, source)}
        zeros = {scalar_of(each.zero_point) if each.zero_point else 0 for each in (op, source)}
        least, greatest = _USUAL_SCALES
        is_same = len(scales) == len(zeros) == 1 and None not in zeros
        if is_same and least < abs(scales.pop() or 0) < greatest:
            forward(rewriter, op, source.x)


class FormIntegerProduct(RewritePattern):
    """product(dequantize(a), dequantize(b)) -> integer product(a, b) * scales."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.ConvLike | ge.MatMulLike, rewriter: PatternRewriter) -> None:
        left, right = map(dequantized_bytes, op.operands[:2])
        if left is None or right is None or None in (ge.spec_of(x).rank for x in op.operands):
            return None
        tables = *op.operands[2:], *(() if right.is_per_tensor else right.operands)
        if not all(map(is_sized, tables)):
            return None  # until sizes are bound, a size of 1 must not come to broadcast
        shape = ge.spec_of(right.x).shape or ()
        if isinstance(op, ge.ConvLike):
            column, bias = op.filter_layout.index("N"), op.bias
            depth = product(size for axis, size in enumerate(shape) if axis != column)
            trailing = len(op.layout) - 1 - op.layout.index("C")
        else:
            column, bias, trailing = len(shape) - 1 - op.transposes[1], op.addend, 0
            depth = shape[len(shape) - 2 + op.transposes[1]] if shape[1:] else shape[0]
        is_by_column = len(shape) > 1 and right.axis % len(shape) == column
        if not left.is_per_tensor or not (right.is_per_tensor or is_by_column):
            return missed(op, "it multiplies floats: a scale varies along the axis that it sums")
        if not isinstance(depth, int) or depth > _LONGEST_SUM:
            return missed(op, "it multiplies floats: its sums might not fit in 32 bits")
        if len(shape) == 1 and bias is not None:
            return None
        unit = ge.Mul(*(_per_channel(each.scale, trailing) for each in (left, right))).y
        terms = [unit, *([with_trailing_axes(bias, trailing)] if bias else [])]
        if quantize := _quantizer_of(op.y):
            step = ge.Const(scalar_of(quantize.scale), DType.F32)  # its own may come later
            terms = [ge.Div(term, step).y for term in terms]
            replace(
                rewriter, quantize, quantize.with_operands(quantize.x, None, quantize.zero_point)
            )
        sums = ge.Cast(_integer_product(op, left, right), dst_type=DType.F32)
        return replace(rewriter, op, (ge.FusedMulAdd if bias else ge.Mul)(sums, *terms))


def _per_channel(table: SSAValue, trailing: int) -> SSAValue:
    if not is_single(ge.spec_of(table)):
        return with_trailing_axes(table, trailing)
    return ge.Reshape(table, ints(())).y if ge.spec_of(table).rank else table


def _quantizer_of(y: SSAValue) -> ge.QuantizeLinear | None:
    """The op that alone reads `y`, perhaps through a Relu, if `y` can take over its division."""
    reader = only_reader(y)
    if isinstance(reader, ge.Relu):
        reader = only_reader(reader.y)
    if not isinstance(reader, ge.QuantizeLinear) or reader.parent is not y.owner.parent:
        return None
    least, greatest = _USUAL_SCALES
    is_usual = least < (scalar_of(reader.scale) or 0) < greatest
    is_plain = reader.is_per_tensor and ge.spec_of(reader.y).dtype.is_integer
    return (
        reader
        if is_usual and is_plain and ge.spec_of(reader.operands[1]).dtype is DType.F32
        else None
    )


def _integer_product(op: Any, left: ge.DequantizeLinear, right: ge.DequantizeLinear) -> SSAValue:
    zeros = left.zero_point, right.zero_point
    if isinstance(op, ge.ConvLike):
        names = ("strides", "pads", "dilations", "groups", "data_format")
        attrs = {name: getattr(op, name) for name in names}
        attrs |= {"filter_format": op.filter_layout, "auto_pad": op.padding}
        return ge.ConvInteger(left.x, right.x, *zeros, **attrs).y

    def swapped(x: SSAValue, swap: bool) -> SSAValue:
        rank = ge.spec_of(x).rank or 0
        order = *range(rank - 2), rank - 1, rank - 2
        return ge.Transpose(x, ints(order)).y if swap and rank > 1 else x

    return ge.MatMulInteger(*map(swapped, (left.x, right.x), op.transposes), *zeros).y


class ShareZeroPoint(RewritePattern):
    """A product whose zero points are all equal -> one that has a single number, or none for 0."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ge.MatMulInteger | ge.ConvInteger, rewriter: PatternRewriter
    ) -> None:
        def shared(zero: SSAValue | None) -> SSAValue | None:
            number = splat_of(zero)
            if zero is None or number is None or (number and not ge.spec_of(zero).rank):
                return zero
            return ge.Const(number, ge.spec_of(zero).dtype).y if number else None

        if (zeros := tuple(map(shared, op.zero_points))) != op.zero_points:
            replace(rewriter, op, op.with_operands(*op.operands[:2], *zeros))


class DecodeForEachReader(RewritePattern):
    """Give each reader of dequantised or widened weights a decoder that can join its kernel."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ge.DequantizeLinear | ge.Cast, rewriter: PatternRewriter
    ) -> None:
        if not is_decoder(op) or (isinstance(op, ge.Cast) and not ge.constant_of(op.x)):
            return
        for use in list(op.y.uses)[1:]:
            reader = use.operation
            reader.operands[use.index] = rewriter.insert(op.clone(), InsertPoint.before(reader)).y
            rewriter.notify_op_modified(reader)


def _check_tables(op: Any) -> None:
    """Check the values of constants that are too large to be read when a model is loaded."""
    try:
        for name in ("scale", "scales", "zero_points"):
            divides = isinstance(op, ge.QuantizeLinear)
            check_scale(getattr(op, name, None), name, divides=divides, any_size=True)
        if isinstance(op, ge.MatMulNBits) and (places := readable_constant(op.g_idx)):
            op.check_places(places.array())
    except GeError as error:
        raise error_at(op, error.message) from None


@dataclass(frozen=True)
class LowerQuantized(PatternPass):
    """Turn DequantizeLinear, op and QuantizeLinear into integer ops, as compiling does."""

    name = "lower-quantized"

    def run(self, module: ModuleOp) -> bool:
        for op in module.walk():
            if isinstance(op, ge.Quantization | ge.MatMulNBits | ge.GatherBlockQuantized):
                _check_tables(op)
        return super().run(module)

    def patterns(self) -> list[RewritePattern]:
        return [
            ExpandQuantizedOps(),
            MoveCodes(),
            DropRequantization(),
            QuantizeEarly(),
            FormIntegerProduct(),
            ShareZeroPoint(),
            DecodeForEachReader(),
        ]

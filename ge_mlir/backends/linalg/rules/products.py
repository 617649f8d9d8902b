"""Products, convolutions and pools, as named ops. Windows have their channels last."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import Index
from ge_mlir.backends.emit.mathlib import value_range
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, index_value
from ge_mlir.backends.fused.rules.windows import pool_divisor
from ge_mlir.backends.linalg.converter import CONVERSIONS, Converter
from ge_mlir.backends.linalg.nests import Nest, converted, mapped
from ge_mlir.backends.linalg.tensors import Tensor
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import Slide, channels_last, permutation, reorder, spatial_axes
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Shape, broadcast
from ge_mlir.tensors.symbolic import fixed, larger, product


def _factor(c: Converter, x: Tensor, zero: SSAValue | None, axis: int, dtype: DType) -> Tensor:
    """An operand in the type of the sums, less its zero point. A vector of those lies on `axis`."""
    if zero is None:
        return converted(c, x, dtype)
    if len((table := c[zero]).shape) == 1:
        table = c.reshape(table, [*table.shape, *[1] * (len(x.shape) - 1 - axis % len(x.shape))])
    return mapped(c, lambda x, zero: x.to(dtype) - zero.to(dtype), dtype, x.shape, x, table)


def _biased(c: Converter, op: Any, total: Tensor) -> Tensor:
    if (bias := getattr(op, "bias", None)) is None:
        return converted(c, total, c.dtype_of(op))
    return mapped(c, operator.add, c.dtype_of(op), total.shape, total, c[bias])


def matrix_product(c: Converter, a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, for operands of rank 2 or more."""
    (*left, rows, depth), (*right, _, columns) = a.shape, b.shape
    batch, b = broadcast(tuple(left), tuple(right)) or (), c.cast(b, (*right, depth, columns))
    if product(right) == 1:
        name, lead, tall = "matmul", [], product(left) * rows
    else:
        name, lead, tall = "batch_matmul", [product(batch)], rows
        a, b = (converted(c, x, x.dtype, (*batch, *x.shape[-2:])) for x in (a, b))
    a, b = c.reshape(a, (*lead, tall, depth)), c.reshape(b, (*lead, depth, columns))
    total = c.named(name, a, b, c.filled(0, a.dtype, (*lead, tall, columns)))
    return c.reshape(total, (*batch, rows, columns))


@CONVERSIONS.add(ge.MatMulLike, ge.MatMulInteger)
def _matmul(c: Converter, op: Any) -> Tensor:
    dtype, zeros = computed_as(ge.spec_of(op.y).dtype), getattr(op, "zero_points", (None, None))
    factors = []
    for x, swaps, zero, axis in zip(
        (c[op.x1], c[op.x2]), op.transposes, zeros, (-2, -1), strict=True
    ):
        if (rank := len(x.shape)) == 1:
            x = c.reshape(x, (1, *x.shape) if axis == -2 else (*x.shape, 1))
        elif swaps:
            x = c.transpose(x, [*range(rank - 2), rank - 1, rank - 2])
        factors.append(_factor(c, x, zero, axis, dtype))
    return _biased(c, op, c.reshape(matrix_product(c, *factors), ge.dims_of(op.y)))


class _Window:
    """An op's geometry, with the channels last."""

    def __init__(self, c: Converter, op: Any) -> None:
        self._c, self._layouts = c, (op.layout, channels_last(op.layout))
        self.x = c.transpose(c[op.x], permutation(*self._layouts))
        self.shape: Shape = reorder(ge.dims_of(op.y), *self._layouts)
        self.slides: list[Slide] = op.explicit_slides()
        self.axes = spatial_axes(op.layout).lower()

    def padded(self, x: Tensor, fill: float) -> Tensor:
        """`x` with all that the windows reach, which `ceil_mode` may put beyond the padding."""
        margins = [
            (s.before, larger((steps - 1) * s.stride + s.span - s.before - length, 0))
            if s.ceil_mode
            else (s.before, s.after)
            for s, length, steps in zip(self.slides, x.shape[1:], self.shape[1:], strict=False)
        ]
        return self._c.pad(x, [(0, 0), *margins, (0, 0)], fill)

    def slid(
        self, name: str, x: Tensor, filter: Tensor, start: float, shape: Sequence[Any]
    ) -> Tensor:
        strides, dilations = ([getattr(s, n) for s in self.slides] for n in ("stride", "dilation"))
        # IREE drops the stride of an axis with one window, and then rejects what lies beyond it.
        reach = [
            slide.span if steps == 1 and slide.stride > 1 else length
            for slide, steps, length in zip(self.slides, shape[1:], x.shape[1:], strict=False)
        ]
        x = self._c.slice(x, [0] * len(x.shape), (x.shape[0], *reach, *x.shape[1 + len(reach) :]))
        total = self._c.filled(start, x.dtype, shape)
        return self._c.named(name, x, filter, total, strides=strides, dilations=dilations)

    def restored(self, y: Tensor) -> Tensor:
        return self._c.transpose(y, permutation(*self._layouts[::-1]))


@CONVERSIONS.add(ge.ConvLike, ge.ConvInteger, when=lambda op: ge.spec_of(op.filter).is_static)
def _convolution(c: Converter, op: Any) -> Tensor:
    window, dtype, groups = _Window(c, op), computed_as(ge.spec_of(op.y).dtype), op.groups
    zeros, axes = getattr(op, "zero_points", (None, None)), window.axes
    *pixels, outputs = window.shape
    *taps, inputs = reorder(ge.shape_of(op.filter), op.filter_layout, f"{axes.upper()}C")
    x = c.cast(window.x, (*window.x.shape[:-1], inputs * groups))
    x, form = (
        window.padded(_factor(c, x, zeros[0], -1, dtype), 0),
        f"conv_{len(axes)}d_n{axes}c_{axes}c",
    )

    def filter_as(layout: str) -> Tensor:
        filter = c.transpose(c[op.filter], permutation(op.filter_layout, layout))
        return _factor(c, filter, zeros[1], layout.index("N"), dtype)

    share = fixed(outputs) // groups
    if groups > 1 and inputs == share == 1:
        filter = c.reshape(filter_as(f"{axes.upper()}CN"), (*taps, outputs))
        y = window.slid(f"depthwise_{form}", x, filter, 0, window.shape)
    elif groups > 1 and len(axes) < 3:  # upstream has groups for images alone
        row = [1] * (2 - len(axes))
        window.slides = [Slide(1)] * len(row) + window.slides
        x = c.reshape(x, (x.shape[0], *row, *x.shape[1:-1], groups, inputs))
        filter = c.reshape(filter_as(f"N{axes.upper()}C"), (groups, share, *row, *taps, inputs))
        shape = pixels[0], *row, *pixels[1:], groups, share
        y = c.reshape(window.slid("conv_2d_nhwgc_gfhwc", x, filter, 0, shape), window.shape)
    else:
        filter, origin, parts = filter_as(f"{axes.upper()}CN"), [0] * len(pixels), []
        for group in range(groups):
            seen = c.slice(x, (*origin, group * inputs), (*x.shape[:-1], inputs))
            own = c.slice(filter, (*origin, group * share), (*taps, inputs, share))
            parts.append(window.slid(f"{form}f", seen, own, 0, (*pixels, share)))
        y = c.concat(parts, len(pixels), window.shape)
    return window.restored(_biased(c, op, y))


def _pooled(c: Converter, window: _Window, x: Tensor, combiner: str, start: float) -> Tensor:
    taps = c.empty(x.dtype, [slide.size for slide in window.slides])
    name = f"pooling_n{window.axes}c_{combiner}"
    return window.slid(name, window.padded(x, start), taps, start, window.shape)


@CONVERSIONS.add(ge.AdaptiveAvgPool2d)
def _adaptive_pool(c: Converter, op: ge.AdaptiveAvgPool2d) -> Tensor:
    """Windows of unequal sizes, each of which is summed by loops of its own."""
    x, nest = c[op.x], Nest(c, ge.dims_of(op.y))
    axes = list(zip(nest.indices[-2:], x.shape[-2:], nest.shape[-2:], strict=True))
    top, left = (at * size // count for at, size, count in axes)
    bottom, right = ((at * size + size + count - 1) // count for at, size, count in axes)

    def add_row(row: Index, totals: list[Val]) -> list[Val]:
        def add(column: Index, now: list[Val]) -> list[Val]:
            return [now[0] + nest.read(x, (*nest.indices[:-2], row, column))]

        return fold(nest.builder, right, totals, add, start=left)

    zero = constant(nest.builder, 0, computed_as(x.dtype))
    (total,) = fold(nest.builder, bottom, [zero], add_row, start=top)
    count = index_value(nest.builder, bottom - top) * index_value(nest.builder, right - left)
    return nest.tensor(total / count.to(total.dtype), c.dtype_of(op))


def _has_fixed_window(op: ge.Pool) -> bool:
    return op.slides(ge.spec_of(op.x)) is not None and ge.spec_of(op.x).dtype is not DType.U64


@CONVERSIONS.add(ge.MaxPoolLike, when=_has_fixed_window)
def _max_pool(c: Converter, op: ge.MaxPoolLike) -> Tensor:
    window = _Window(c, op)
    dtype = computed_as(window.x.dtype)
    # The named op compares integers as signed ones.
    wide = DType.integer(16 * dtype.size, is_unsigned=False) if dtype.is_unsigned else dtype
    y = _pooled(c, window, converted(c, window.x, wide), "max", value_range(dtype)[0])
    return window.restored(converted(c, y, c.dtype_of(op)))


@CONVERSIONS.add(ge.AvgPoolLike, when=_has_fixed_window)
def _average_pool(c: Converter, op: ge.AvgPoolLike) -> Tensor:
    window = _Window(c, op)
    totals = _pooled(c, window, converted(c, window.x, computed_as(window.x.dtype)), "sum", 0)
    total = (nest := Nest(c, window.shape)).read(totals)
    divisor = pool_divisor(op, total, nest.indices[1:-1], window.slides, window.x.shape[1:-1])
    return window.restored(nest.tensor(total / divisor, c.dtype_of(op)))

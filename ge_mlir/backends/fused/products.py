"""Convolution and matmul as the three parts of one implicit matrix product, for any target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, broadcast_indices, delinearize
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.window_input import Conversion, IndexMap, WindowInput, window_input_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import Slide, permutation, spatial_axes
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Shape
from ge_mlir.tensors.symbolic import Dim, product

LONGEST_SUM = 8192
"""The rounding errors of more terms in one f32 accumulator could exceed the 1e-4 bound."""


@dataclass(frozen=True)
class ProductOutput:
    """Where the sums for a batch, a position and a span of channels go."""

    elements: Elements
    value: SSAValue
    place: IndexMap
    bias: SSAValue | None

    def __call__(self, batch: Indices, position: Indices, channels: Index, sums: Val) -> None:
        if self.bias is not None:
            sums += self.elements.read(self.bias, [channels])
        self.elements.finish(self.value, self.place(batch, position, channels), sums)

    def prefetch(self, batch: Indices, position: Indices, channel: Index) -> None:
        self.elements.prefetch(self.value, self.place(batch, position, channel))


@dataclass(frozen=True)
class RightOperand:
    """The right operand of a product, with its batch, depth and column axes."""

    value: SSAValue
    batch_axes: Sequence[int]
    depth_axes: Sequence[int]
    column_axis: int | None
    groups: int = 1
    conversion: Conversion | None = None

    def sizes(self, axes: Sequence[int]) -> Shape:
        return tuple(ge.dims_of(self.value)[axis] for axis in axes)

    @property
    def columns(self) -> Dim:
        """The number of columns in each group."""
        return 1 if self.column_axis is None else self.sizes([self.column_axis])[0] // self.groups

    def can_be_packed(self, kernel: Kernel) -> bool:
        return kernel.is_constant(self.value) and self.column_axis is not None

    def own_batch(self, batch: Indices) -> Indices:
        sizes = self.sizes(self.batch_axes)
        return (ZERO,) * len(sizes) if product(sizes) == 1 else broadcast_indices(batch, sizes)

    def place(self, batch: Indices, depth: Indices, column: Index) -> Indices:
        axes = (*self.batch_axes, *self.depth_axes, self.column_axis)
        at = dict(zip(axes, (*self.own_batch(batch), *depth, column), strict=True))
        return tuple(at[axis] for axis in range(len(ge.dims_of(self.value))))

    def read(self, elements: Elements, batch: Indices, depth: Indices, column: Index) -> Val:
        indices = self.place(batch, depth, column)
        element = elements.read(self.value, indices)
        return self.conversion.apply(element, indices) if self.conversion else element

    def read_packed(self, elements: Elements, batch: Indices, depth: Indices, column: Index) -> Val:
        """`read`; a constant is laid out so that neighbouring columns are neighbours in memory."""
        if not self.can_be_packed(elements.kernel):
            return self.read(elements, batch, depth, column)
        assert self.column_axis is not None
        packing = Packing().then("transpose", *self.batch_axes, *self.depth_axes, self.column_axis)
        if self.conversion and self.conversion.dtype is DType.F32:
            packing = packing.then("widen")
        stored = elements.kernel.packed(self.value, packing)[
            (*self.own_batch(batch), *depth, column)
        ]
        if self.conversion is None:
            return stored
        return self.conversion.apply(stored, self.place(batch, depth, column))


def is_depthwise(source: WindowInput, weights: RightOperand) -> bool:
    return weights.groups == source.channels != 1 and weights.columns == 1


def convolution_parts(
    elements: Elements, op: Any
) -> tuple[WindowInput, RightOperand, ProductOutput]:
    source, place = window_input_of(elements, op)
    *depth, column = permutation(op.filter_layout, f"{spatial_axes(op.layout)}CN")
    return (
        source,
        RightOperand(op.filter, (), depth, column, op.groups),
        ProductOutput(elements, op.y, place, getattr(op, "bias", None)),
    )


def matmul_parts(
    elements: Elements, op: ge.MatrixProduct, *, flatten: bool = True
) -> tuple[WindowInput, RightOperand, ProductOutput]:
    """A matmul's input, weights and output. `flatten` turns batches that share weights to rows."""
    left, right, result = (ge.dims_of(value) for value in (op.x1, op.x2, op.y))
    swap_left, swap_right = op.transposes
    has_rows, has_columns = len(left) > 1, len(right) > 1
    depth_axis, column_axis = (len(right) - 2, len(right) - 1)[:: -1 if swap_right else 1]
    weights = (
        RightOperand(op.x2, range(len(right) - 2), [depth_axis], column_axis)
        if has_columns
        else RightOperand(op.x2, (), [0], None)
    )
    outer = result[: len(result) - has_columns]
    split = 0 if flatten and product(right[:-2]) == 1 else len(outer) - has_rows

    def place(batch: Indices, position: Indices, channel: Index) -> Indices:
        if not has_rows:
            return (channel,)
        *whole, row = (*batch, *delinearize(position[0], outer[split:]))
        return (*broadcast_indices(whole, left[:-2]), *(row, channel)[:: -1 if swap_left else 1])

    def result_place(batch: Indices, position: Indices, channel: Index) -> Indices:
        return (*batch, *delinearize(position[0], outer[split:]), *[channel] * has_columns)

    (depth,) = weights.sizes(weights.depth_axes)
    rows = (product(outer[split:]),)
    source = WindowInput(elements, op.x1, place, outer[:split], rows, depth, [Slide(1)], rows)
    return source, weights, ProductOutput(elements, op.y, result_place, op.addend)

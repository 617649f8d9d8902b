"""Choosing the schedule for a group."""

from __future__ import annotations

from typing import Any

from ge_mlir.backends.backend import Schedules
from ge_mlir.backends.cpu.attention import lower_attention
from ge_mlir.backends.cpu.block_product import BlockProduct, sums_blocks
from ge_mlir.backends.cpu.boxes import lower_select_boxes
from ge_mlir.backends.cpu.byte_product import ByteProduct
from ge_mlir.backends.cpu.coded_weights import CodedWeights, DecodedProduct
from ge_mlir.backends.cpu.contraction import FloatProduct, Product
from ge_mlir.backends.cpu.loops import lower_map
from ge_mlir.backends.cpu.lrn import lower_lrn
from ge_mlir.backends.cpu.recurrence import lower_recurrence
from ge_mlir.backends.cpu.rows import lower_nonzero, lower_rows, lower_scan
from ge_mlir.backends.cpu.scatter import lower_scatter_elements, lower_scatter_slices
from ge_mlir.backends.cpu.sorting import lower_top_indices
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.cpu.unpacked import lower_unpacked
from ge_mlir.backends.cpu.window import lower_window
from ge_mlir.backends.cpu.winograd import lower_winograd, plan_winograd
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.integer_products import integer_depthwise
from ge_mlir.backends.fused.products import (
    ProductOutput,
    RightOperand,
    convolution_parts,
    is_depthwise,
    matmul_parts,
)
from ge_mlir.backends.fused.rules.windows import average_pool, depthwise, max_pool
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.dialects import ge


def _has_fixed_window(op: ge.Pool) -> bool:
    return op.slides(ge.spec_of(op.x)) is not None


SCHEDULES = Schedules(lower_map, lower_rows, lower_attention)
SCHEDULES.others.add(ge.MaxPoolLike, when=_has_fixed_window)(
    lambda e, op, cpu: lower_window(max_pool(e, op), cpu)
)
SCHEDULES.others.add(ge.AvgPoolLike, when=_has_fixed_window)(
    lambda e, op, cpu: lower_window(average_pool(e, op), cpu)
)
SCHEDULES.others.add(ge.NonZero, when=lambda op: op.transpose and not ge.spec_of(op.y).is_static)(
    lower_nonzero
)
SCHEDULES.others.add(ge.TopIndices)(lower_top_indices)
SCHEDULES.others.add(ge.SelectBoxes)(lower_select_boxes)
SCHEDULES.others.add(ge.Recurrence)(lower_recurrence)
SCHEDULES.others.add(ge.ScatterElements)(lower_scatter_elements)
SCHEDULES.others.add(
    ge.TensorScatterUpdate, when=lambda op: isinstance(ge.dims_of(op.indices)[-1], int)
)(lower_scatter_slices)
SCHEDULES.others.add(ge.LRN)(lower_lrn)
SCHEDULES.others.add(ge.Cumsum, ge.Cumprod)(lower_scan)


def _has_fixed_filter(op: ge.Convolution) -> bool:
    return ge.spec_of(op.filter).is_static


@SCHEDULES.others.add(ge.ConvLike, when=_has_fixed_filter)
def _lower_convolution(elements: Elements, op: Any, target: Target) -> None:
    source, weights, finish = convolution_parts(elements, op)
    if is_depthwise(source, weights):
        lower_window(depthwise(source, weights, finish), target)
    elif plan := plan_winograd(source, weights, target):
        lower_winograd(source, weights, finish, plan)
    else:
        _float_product(source, weights, finish, target).lower()


@SCHEDULES.others.add(ge.MatMulLike)
def _lower_matmul(elements: Elements, op: ge.MatMulLike, target: Target) -> None:
    parts = matmul_parts(elements, op)
    if CodedWeights.of(*parts[:2]) or not lower_unpacked(*parts, target):
        _float_product(*parts, target).lower()


def _float_product(
    source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
) -> Product:
    if (coded := CodedWeights.of(source, weights)) is None:
        return FloatProduct(source, weights, output, target)
    if sums_blocks(source, coded):
        return BlockProduct(source, coded, output, target)
    return DecodedProduct(source, coded, output, target)


@SCHEDULES.others.add(ge.ConvInteger, when=_has_fixed_filter)
def _lower_integer_convolution(elements: Elements, op: ge.ConvInteger, target: Target) -> None:
    source, weights, finish = convolution_parts(elements, op)
    if is_depthwise(source, weights):
        lower_window(integer_depthwise(op, source, weights, finish), target)
    else:
        ByteProduct(op, source, weights, finish, target).lower()


@SCHEDULES.others.add(ge.MatMulInteger)
def _lower_integer_matmul(elements: Elements, op: ge.MatMulInteger, target: Target) -> None:
    ByteProduct(op, *matmul_parts(elements, op), target).lower()

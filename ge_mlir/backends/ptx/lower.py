"""Choosing the schedule for a group."""

from __future__ import annotations

from typing import Any

from ge_mlir.backends.backend import Schedules
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.integer_products import centred
from ge_mlir.backends.fused.products import convolution_parts, is_depthwise, matmul_parts
from ge_mlir.backends.fused.rules.windows import average_pool, depthwise, max_pool
from ge_mlir.backends.ptx.attention import lower_attention
from ge_mlir.backends.ptx.contraction import lower_product
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.ptx.maps import lower_lrn, lower_map, lower_scan, lower_window
from ge_mlir.backends.ptx.rows import lower_rows
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType

SCHEDULES = Schedules(lower_map, lower_rows, lower_attention)
SCHEDULES.others.add(ge.MaxPoolLike)(lambda e, op, grid: lower_window(max_pool(e, op), grid))
SCHEDULES.others.add(ge.AvgPoolLike)(lambda e, op, grid: lower_window(average_pool(e, op), grid))
SCHEDULES.others.add(ge.MatMulLike)(lambda e, op, grid: lower_product(*matmul_parts(e, op), grid))
SCHEDULES.others.add(ge.LRN)(lower_lrn)
SCHEDULES.others.add(ge.Cumsum, ge.Cumprod)(lower_scan)


@SCHEDULES.others.add(ge.MatMulInteger)
def _lower_integer_matmul(elements: Elements, op: ge.MatMulInteger, grid: Grid) -> None:
    source, weights, output = matmul_parts(elements, op)
    lower_product(*centred(op, source, weights, DType.I32), output, grid)


@SCHEDULES.others.add(ge.ConvLike, ge.ConvInteger)
def _lower_convolution(elements: Elements, op: Any, grid: Grid) -> None:
    source, weights, output = convolution_parts(elements, op)
    if isinstance(op, ge.ConvInteger):
        source, weights = centred(op, source, weights, DType.I32)
    if is_depthwise(source, weights):
        lower_window(depthwise(source, weights, output), grid)
    else:
        lower_product(source, weights, output, grid)

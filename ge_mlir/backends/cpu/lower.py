"""Choosing the schedule for a group."""

from __future__ import annotations

from typing import Any

from ge_mlir.backends.backend import Schedules
from ge_mlir.backends.cpu.attention import lower_attention
from ge_mlir.backends.cpu.contraction import convolution_parts, lower_product, matmul_parts
from ge_mlir.backends.cpu.loops import lower_map
from ge_mlir.backends.cpu.lrn import lower_lrn
from ge_mlir.backends.cpu.rows import lower_rows, lower_scan
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.cpu.window import lower_average_pool, lower_depthwise, lower_max_pool
from ge_mlir.backends.cpu.winograd import lower_winograd, plan_winograd
from ge_mlir.backends.elements import Elements
from ge_mlir.dialects import ge

SCHEDULES = Schedules(lower_map, lower_rows, lower_attention)
SCHEDULES.others.add(ge.MaxPoolLike)(lower_max_pool)
SCHEDULES.others.add(ge.AvgPoolLike)(lower_average_pool)
SCHEDULES.others.add(ge.LRN)(lower_lrn)
SCHEDULES.others.add(ge.Cumsum, ge.Cumprod)(lower_scan)


@SCHEDULES.others.add(ge.ConvLike)
def _lower_convolution(elements: Elements, op: Any, target: Target) -> None:
    image, weights, finish = convolution_parts(elements, op)
    if weights.groups == image.channels > 1 and weights.columns == 1:
        lower_depthwise(image, weights, finish, target)
    elif plan := plan_winograd(image, weights, target):
        lower_winograd(image, weights, finish, plan)
    else:
        lower_product(image, weights, finish, target)


@SCHEDULES.others.add(ge.MatMulLike)
def _lower_matmul(elements: Elements, op: ge.MatMulLike, target: Target) -> None:
    lower_product(*matmul_parts(elements, op), target)

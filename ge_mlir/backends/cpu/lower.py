"""Choosing the schedule for a group, and saying which ops have one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ge_mlir.analysis.groups import anchors, data_operands, epilogue_end, is_attention
from ge_mlir.backends.cpu.attention import lower_attention
from ge_mlir.backends.cpu.contraction import convolution_parts, lower_product, matmul_parts
from ge_mlir.backends.cpu.loops import lower_map
from ge_mlir.backends.cpu.lrn import lower_lrn
from ge_mlir.backends.cpu.rows import lower_rows, lower_scan
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.cpu.window import lower_average_pool, lower_depthwise, lower_max_pool
from ge_mlir.backends.cpu.winograd import lower_winograd, plan_winograd
from ge_mlir.backends.elements import FORMULAS, GENERAL, INDEX_MAPS, Elements, Rules
from ge_mlir.backends.kernel import Kernel
from ge_mlir.backends.rules.reductions import REDUCTIONS
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.types import is_modelled

_SCHEDULES: Rules[Callable[[Elements, Any, Target], None]] = Rules()
_SCHEDULES.add(ge.MaxPoolLike)(lower_max_pool)
_SCHEDULES.add(ge.AvgPoolLike)(lower_average_pool)
_SCHEDULES.add(ge.LRN)(lower_lrn)
_SCHEDULES.add(ge.Cumsum, ge.Cumprod)(lower_scan)


@_SCHEDULES.add(ge.ConvLike)
def _lower_convolution(elements: Elements, op: Any, target: Target) -> None:
    image, weights, finish = convolution_parts(elements, op)
    if weights.groups == image.channels > 1 and weights.columns == 1:
        lower_depthwise(image, weights, finish, target)
    elif plan := plan_winograd(image, weights, target):
        lower_winograd(image, weights, finish, plan)
    else:
        lower_product(image, weights, finish, target)


@_SCHEDULES.add(ge.MatMulLike)
def _lower_matmul(elements: Elements, op: ge.MatMulLike, target: Target) -> None:
    lower_product(*matmul_parts(elements, op), target)


def has_kernel(op: Operation) -> bool:
    """Whether `op` can be part of a kernel. Any other runs by NumPy."""
    values = (*op.operands, *op.results)
    if not isinstance(op, ge.GeOp) or not all(
        is_modelled(v.type) and ge.spec_of(v).is_static for v in values
    ):
        return False
    data = data_operands(op)
    return (
        all(
            ge.constant_of(x)
            for x, port in zip(op.operands, op.operand_ports(), strict=True)
            if port.structural
        )
        and all(ge.spec_of(value).size for value in (*data, *op.results[:1]))
        and not any(result.first_use for result in op.results[1:])
        and any(rules.find(op) for rules in (FORMULAS, INDEX_MAPS, GENERAL, REDUCTIONS, _SCHEDULES))
    )


def can_lower(group: ge.FusionGroup) -> bool:
    """Whether the group has the form of some schedule, as those of `--fuse-groups` do."""
    results = yielded(group.body)
    if len(results) != 1 or not ge.spec_of(results[0]).is_static:
        return False
    if not ge.spec_of(results[0]).size:
        return True
    for op in group.body.block.ops:
        if not isinstance(op, ge.Const | ge.Yield) and (
            not has_kernel(op) or any(map(ge.constant_of, data_operands(op)))
        ):
            return False
    found = anchors(group)
    ends = list(map(epilogue_end, found))
    if ge.constant_of(results[0]) or ends[-1:] not in ([], [*results]):
        return False
    return len(found) < 2 or (len(found) == 3 and is_attention(found, ends[:2]))


def lower_group(group: ge.FusionGroup, target: Target, name: str) -> FuncOp:
    """The kernel for a group that `can_lower` accepts."""
    elements = Elements(Kernel(group))
    match anchors(group):
        case _ if not ge.spec_of(elements.kernel.root).size:
            pass
        case []:
            lower_map(elements, target)
        case [anchor] if schedule := _SCHEDULES.find(anchor):
            schedule(elements, anchor, target)
        case [anchor] if rule := REDUCTIONS.find(anchor):
            lower_rows(elements, rule(anchor), anchor.results[0], target)
        case several:
            lower_attention(elements, several, target)
    return elements.kernel.finish(name)

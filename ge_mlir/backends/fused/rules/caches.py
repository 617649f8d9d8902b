"""The kernel rule for the ops that write into a cache."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, from_lanes, index_value, select
from ge_mlir.backends.fused.elements import GENERAL, Elements
from ge_mlir.dialects import ge
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.dtypes import DType


@GENERAL.add(ge.TensorScatter)
@GENERAL.add(ge.AppendToCache)
def _updated(elements: Elements, op: ge.CacheUpdate, indices: Indices) -> Val:
    builder, axis, lanes = elements.builder, op.axis % len(indices), max(i.lanes for i in indices)
    if indices[0].lanes > 1 or indices[axis].lanes > 1:
        each = (tuple(index.at_lane(lane) for index in indices) for lane in range(lanes))
        return from_lanes([elements.read(op.y, at) for at in each])

    def read_if(condition: Val, x: SSAValue, slot: Val, otherwise: Val) -> Val:
        """x may be empty, so the load is in a loop of one turn or none, and uses its counter."""
        place = slot.as_index(ge.dims_of(x)[axis])

        def read(turn: Index, _: list[Val]) -> list[Val]:
            return [elements.read(x, (*indices[:axis], place + turn, *indices[axis + 1 :]))]

        return fold(builder, condition.as_index(3), [otherwise], read, "taken")[0]

    length, count = (ge.dims_of(x)[axis] for x in (op.cache, op.update))
    slot, start = index_value(builder, indices[axis]), elements.read(op.starts, indices[:1])
    step, is_old = slot - start, (slot < start) & (slot < length)
    if isinstance(op, ge.TensorScatter):
        is_outside = start < 0
        if op.mode == "linear":
            is_outside |= start > length - count
        else:
            step = slot - start.apply("arith.remui", length)
            step = select(step < 0, step + length, step)
        elements.fail_if(is_outside, KernelFault.INDEX_OUT_OF_RANGE)
        is_old = step.bits_as(DType.U64) >= count
    zero = constant(builder, 0, computed_as(ge.spec_of(op.y).dtype)).splat(lanes)
    old = read_if(is_old, op.cache, slot, zero)
    return read_if(step.bits_as(DType.U64) < count, op.update, step, old)

"""What the tensor-core ops and 16-bit floats mean, in ops that the emulator's host can run.

There a 16-bit float is its bits, as an i16, and a fragment is a flat vector.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.backends.builder import Builder, value_type
from ge_mlir.backends.indexing import Index, lane_index
from ge_mlir.backends.memory import Memory, narrow_to_half, widen_half
from ge_mlir.backends.ptx.grid import WARP
from ge_mlir.backends.values import Val, constant, fold, from_lanes
from ge_mlir.dialects.nvgpu import LoadMatrix
from ge_mlir.support.dtypes import DType

_HALVES = {builtin.f16: DType.F16, builtin.bf16: DType.BF16}


def lanes_of(type: Attribute) -> int:
    return type.element_count() if isinstance(type, VectorType) else 1


def half_in(type: Any) -> DType | None:
    """The 16-bit float that a scalar, a vector or a memref is made of."""
    return _HALVES.get(getattr(type, "element_type", type))


def host_type(type: Any) -> Attribute:
    """Of a scalar or a vector."""
    if half_in(type):
        return value_type(DType.U16, lanes_of(type))
    if isinstance(type, VectorType) and type.get_num_dims() > 1:
        return VectorType(type.element_type, [type.element_count()])
    return type


def is_conversion(op: Operation) -> bool:
    """Whether `converted` stands in for it."""
    if op.name in ("arith.bitcast", "arith.extf", "arith.truncf"):
        return any(map(half_in, (*op.operand_types, *op.result_types)))
    return op.name == "vector.shape_cast"


def converted(builder: Builder, op: Operation, source: SSAValue) -> SSAValue:
    half, lanes = half_in(op.operands[0].type) or half_in(op.results[0].type), lanes_of(source.type)
    if half and op.name == "arith.extf":
        return widen_half(Val(builder, source, DType.U16, lanes), half).ssa
    if half and op.name == "arith.truncf":
        return narrow_to_half(Val(builder, source, DType.F32, lanes), half).ssa
    return source


def loaded_fragment(op: LoadMatrix, thread: Index, load: Callable[[Index, Index], Val]) -> SSAValue:
    """`load(giver, column)` reads from the row whose index the thread `giver` gave."""
    warp, lane = divmod(thread, WARP)
    row, pair = divmod(lane, 4)
    places = [(row, 2 * pair + n)[:: -1 if op.transpose else 1] for n in range(2)]
    tiles = range(op.numTiles.value.data)
    return from_lanes([load(warp * WARP + 8 * n + y, x) for n in tiles for y, x in places]).ssa


def multiplied_fragments(thread: Index, a: Memory, b: Memory, c: Memory) -> SSAValue:
    """This thread's part of `a @ b + c`. Each memory holds every thread's fragment, in turn."""
    warp, lane = divmod(thread, WARP)
    row, pair = divmod(lane, 4)

    def step(k: Index, sums: list[Val]) -> list[Val]:
        half, (holder, place) = k // 8, divmod(k % 8, 2)
        holder += warp * WARP
        lefts = [a.load((holder + 4 * row) * 8 + 4 * half + 2 * n + place) for n in range(2)]
        rights = [b.load((holder + 8 * pair + 4 * n) * 4 + 2 * half + place) for n in range(2)]
        left, right = from_lanes([x for x in lefts for _ in range(2)]), from_lanes(rights * 2)
        return [left.fma(right, sums[0])]

    (products,) = fold(c.builder, 16, [constant(c.builder, 0, DType.F32).spread(4)], step)
    return (products + c.load(thread * 4 + lane_index(4))).ssa

"""Short ways to build the ops that reshape, permute and cut static tensors.

Each gives back its operand where it would do nothing. The new ops are in no block yet.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END


def ints(values: Sequence[int]) -> ge.Const:
    return ge.Const.of_ints(list(values))


def reshaped(x: SSAValue, shape: Sequence[int]) -> SSAValue:
    if tuple(shape) == ge.shape_of(x):
        return x
    return ge.Reshape(x, ints(shape), allowzero=int(0 in shape)).y


def transposed(x: SSAValue, perm: Sequence[int]) -> SSAValue:
    """Transpose `x`, by a Reshape if only axes of size 1 move."""
    shape = ge.shape_of(x)
    moving = [axis for axis in perm if shape[axis] != 1]
    if moving == sorted(moving):
        return reshaped(x, [shape[axis] for axis in perm])
    return ge.Transpose(x, ints(perm)).y


def sliced(x: SSAValue, ranges: Sequence[range]) -> SSAValue:
    if list(ranges) == [range(size) for size in ge.shape_of(x)]:
        return x
    picks = [picked or range(0) for picked in ranges]
    stops = [picked.stop if picked.stop >= 0 else -END for picked in picks]
    return ge.StridedSlice(
        x, ints([p.start for p in picks]), ints(stops), ints([p.step for p in picks])
    ).y


def padded(x: SSAValue, shape: Sequence[int]) -> SSAValue:
    """Pad `x` with zeros at the end of each axis, up to `shape`."""
    amounts = [
        amount for new, old in zip(shape, ge.shape_of(x), strict=True) for amount in (0, new - old)
    ]
    return ge.PadV3(x, ints(amounts)).y if any(amounts) else x


def along(vector: SSAValue, axis: int, rank: int) -> SSAValue:
    """Reshape a vector so that it broadcasts along one axis of a tensor of this rank."""
    return reshaped(vector, [*ge.shape_of(vector), *[1] * (rank - 1 - axis % rank)])


def cast_like(x: SSAValue, model: SSAValue) -> SSAValue:
    dtype = ge.spec_of(model).dtype
    return x if ge.spec_of(x).dtype is dtype else ge.Cast(x, dst_type=dtype).y

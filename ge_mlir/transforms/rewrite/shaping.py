"""Short ways to build the ops that reshape, permute and cut tensors of known sizes.

Each gives back its operand where it would do nothing. The new ops are in no block yet.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.sizes import literal_of
from ge_mlir.dialects.ge.slicing import END, Stretch
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.shapes import integers
from ge_mlir.tensors.symbolic import Dim


def ints(values: Iterable[Dim]) -> ge.Const | ge.Sizes:
    spec = integers(values)
    return literal_of(spec) if spec.ints is None else ge.Const.of_ints(spec.ints)


def reshaped(x: SSAValue, shape: Sequence[Dim]) -> SSAValue:
    if tuple(shape) == ge.dims_of(x):
        return x
    may_be_empty = any(size == 0 or not isinstance(size, int) for size in shape)
    return ge.Reshape(x, ints(shape), allowzero=int(may_be_empty)).y


def transposed(x: SSAValue, perm: Sequence[int]) -> SSAValue:
    """Transpose `x`, by a Reshape if only axes of size 1 move."""
    shape = ge.dims_of(x)
    moving = [axis for axis in perm if shape[axis] != 1]
    if moving == sorted(moving):
        return reshaped(x, [shape[axis] for axis in perm])
    return ge.Transpose(x, ints(perm)).y


def sliced(x: SSAValue, ranges: Sequence[range | Stretch | None]) -> SSAValue:
    """Take a range of each axis, or for None all of it."""
    spec, shape, bounds = ge.spec_of(x), list[Dim](), list[tuple[Dim, Dim, Dim]]()
    for picked, size in zip(ranges, spec.shape or (), strict=True):
        if isinstance(picked, range):
            picked = picked or range(0)
            bounds.append((picked.start, picked.stop if picked.stop >= 0 else -END, picked.step))
            shape.append(len(picked))
            continue
        start, length, step = picked or Stretch(0, size)
        if (start, length, step) == (0, size, 1) and not isinstance(size, int):
            bounds.append((0, END, 1))
        else:  # going back, the end is counted from the axis's end, or it could be -1
            goes_back = isinstance(step, int) and step < 0
            bounds.append((start, start + length * step - size * goes_back, step))
        shape.append(length)
    if tuple(shape) == spec.shape and all((a, step) == (0, 1) for a, _, step in bounds):
        return x
    operands = map(ints, zip(*bounds, strict=True))
    return ge.StridedSlice.typed([type_of_spec(spec.with_shape(shape))], x, *operands).y


def sliced_along(x: SSAValue, axis: int, picked: range | Stretch) -> SSAValue:
    rank = ge.spec_of(x).rank or 0
    return sliced(x, [picked if each == axis % rank else None for each in range(rank)])


def padded(x: SSAValue, shape: Sequence[int]) -> SSAValue:
    """Pad `x` with zeros at the end of each axis, up to `shape`."""
    amounts = [
        amount for new, old in zip(shape, ge.shape_of(x), strict=True) for amount in (0, new - old)
    ]
    return ge.PadV3(x, ints(amounts)).y if any(amounts) else x


def padded_along(x: SSAValue, axis: int, count: int) -> SSAValue:
    """Append `count` zeros along one axis. Unlike `padded`, it needs no sizes."""
    amounts = [0] * 2 * (ge.spec_of(x).rank or 0)
    amounts[2 * axis + 1] = count
    return ge.PadV3(x, ints(amounts)).y if count else x


def along(vector: SSAValue, axis: int, rank: int) -> SSAValue:
    """Reshape a vector so that it broadcasts along one axis of a tensor of this rank."""
    return reshaped(vector, [*ge.dims_of(vector), *[1] * (rank - 1 - axis % rank)])


def with_trailing_axes(x: SSAValue, count: int) -> SSAValue:
    """Append axes of size 1. Unlike `along`, it needs no sizes."""
    return ge.Unsqueeze(x, axes=range(-count, 0)).y if count else x


def cast_like(x: SSAValue, model: SSAValue) -> SSAValue:
    dtype = ge.spec_of(model).dtype
    return x if ge.spec_of(x).dtype is dtype else ge.Cast(x, dst_type=dtype).y


def uncopied(value: SSAValue) -> SSAValue:
    """The value itself, behind any Identity ops that give it another type."""
    while isinstance(value.owner, ge.Identity):
        value = value.owner.x
    return value

"""The memory of state that a program updates where it lies.

Kernels see such a tensor with one axis moved to the front. They expect the output that is its next
value to hold its rows already, so the two share a mapping, which has room to grow.
"""

from __future__ import annotations

import mmap
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from ge_mlir.runtime.executable import Executable, Requirement
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, variable_name

_LIKENESSES = ("equal", "broadcast to", "broadcast with")
_LEAST_ROOM = 2 << 20
GROWTH = 4
"""Spare pages take no memory until they are written."""


def first_shapes(executable: Executable, given: Mapping[int, Sequence[Any]]) -> list[list[Any]]:
    """The shape that each tensor of the state starts with, from the shapes of the first inputs.

    A size is fixed, or that of an input which the program requires it to be like, or else 0.
    """
    sizes: dict[Dim, Any] = {}
    for index, shape in given.items():
        sizes.update(zip(executable.model_shape(index), shape, strict=False))
    for statement in (each for step in executable.steps or () for each in step.plan):
        if isinstance(statement, Requirement) and statement.relation in _LIKENESSES:
            sides = statement.left, statement.right
            for own, other in (sides, sides[::-1]):
                if variable_name(own) and (isinstance(other, int) or other in sizes):
                    sizes.setdefault(own, other if isinstance(other, int) else sizes[other])

    def size(dim: Dim, following: Dim) -> Any:
        usual = following if isinstance(following, int) else 0
        return dim if isinstance(dim, int) else sizes.get(dim, usual)

    shapes = (
        (executable.model_shape(i), executable.outputs[o].spec) for i, o, *_ in executable.state
    )
    return [list(map(size, own, following.shape or own)) for own, following in shapes]


def to_stored(array: Array, axis: int | None) -> Array:
    """A copy of a tensor, as kernels see it. It has no `base`, so nothing will be written to it."""
    moved = np.moveaxis(array, axis, 0) if axis else array
    return moved.view(DType.from_numpy(array.dtype).numpy).copy()


def from_stored(array: Array, axis: int | None) -> Array:
    return np.array(np.moveaxis(array, 0, axis) if axis else array, order="C")


def with_room(shape: Sequence[int], dtype: Any) -> Array:
    """An array whose `base` has more rows."""
    rows, *others = shape
    row_bytes = max(prod(others), 1) * np.dtype(dtype).itemsize
    capacity = max(GROWTH * rows, _LEAST_ROOM // row_bytes, 1)
    try:
        pages = mmap.mmap(-1, capacity * row_bytes, mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise MemoryError(f"unable to allocate {rows * row_bytes} bytes of state") from None
    return np.ndarray((capacity, *others), dtype, pages)[:rows]


class Overwrites(list[tuple["Array", "Array"]]):
    """The rows of the old state that a run may write to, each with a copy."""

    def undo(self) -> None:
        for rows, saved in self:
            rows[...] = saved

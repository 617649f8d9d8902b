"""The memory of state that a program updates where it lies.

Kernels see such a tensor with one axis moved to the front. They expect the output that is its next
value to hold its rows already, so the two share a mapping, which has room to grow.
"""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from math import prod
from typing import Any

from ge_mlir.support.lazy import Array, np

_LEAST_ROOM = 2 << 20
_GROWTH = 4
"""Spare pages take no memory until they are written."""


def to_stored(array: Array, axis: int | None) -> Array:
    """A copy of a tensor, as kernels see it."""
    return np.array(np.moveaxis(array, axis, 0) if axis else array, order="C")


def from_stored(array: Array, axis: int | None) -> Array:
    return np.array(np.moveaxis(array, 0, axis) if axis else array, order="C")


class Overwrites:
    """Gives one run the outputs that lie over its inputs, and can undo what it wrote there."""

    def __init__(self) -> None:
        self._saved: list[tuple[Array, Array]] = []

    def output(self, past: Array, shape: Sequence[int], dtype: Any, changed: slice | None) -> Array:
        """The next value of `past`. It holds the old rows, unless `changed` is None."""
        room: Any = past.base
        size = prod(shape) * past.itemsize
        if changed and isinstance(room, mmap.mmap) and len(room) >= size:
            if changed.start < len(past):
                self._saved.append((rows := past[changed], rows.copy()))
            return np.ndarray(shape, dtype, room)
        try:
            room = mmap.mmap(-1, max(_GROWTH * size, _LEAST_ROOM), mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            raise MemoryError(f"unable to allocate {size} bytes of state") from None
        array = np.ndarray(shape, dtype, room)
        if changed:
            array[: len(past)] = past[: len(array)]
        return array

    def undo(self) -> None:
        for rows, saved in self._saved:
            rows[...] = saved

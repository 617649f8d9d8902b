"""16-bit floats in the NumPy reference.

They are computed in 32 bits. As in onnxruntime, the next op goes on from the unrounded result, so a
chain of ops is rounded once; a value that overflows or vanishes in 16 bits still does.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from ge_mlir.support.dtypes import DType
from ge_mlir.support.lazy import Array, np

HALVES = (DType.F16, DType.BF16)


@cache
def _remembering() -> Any:
    return type("Rounded", (np.ndarray,), {"unrounded": None})


def widened(array: Array, *, is_exact: bool) -> Array:
    """With `is_exact`, just what the 16 bits hold."""
    if DType.from_numpy(array.dtype) not in HALVES:
        return array
    unrounded = None if is_exact else getattr(array, "unrounded", None)
    return np.asarray(array, np.float32) if unrounded is None else unrounded


def narrowed(array: Array, dtype: DType, *, is_exact: bool) -> Array:
    """`array` as a `dtype`; unless `is_exact`, a 16-bit one remembers what was rounded away."""
    rounded = np.asarray(array).astype(dtype.numpy, copy=False)
    if is_exact or dtype not in HALVES or array.dtype != np.float32:
        return rounded
    remembering = rounded.view(_remembering())
    held = rounded.astype(np.float32)
    remembering.unrounded = np.where(np.isfinite(held) & (held != 0), array, held)
    return remembering

"""The rule for 16-bit floats, and how the NumPy reference follows it.

An op computes in 32 bits, and rounds once. ONNX models split one op into several, and onnxruntime
does not round between them, so there a chain of ops counts as one. A chain ends at a Cast to
16 bits, at IsInf, at a quantisation op, and at the edge of a branch, a loop or the graph.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType

HALVES = (DType.F16, DType.BF16)

UNROUNDED = "ge.unrounded"
"""On a 16-bit product: the Cast that reads it takes its float32 sums as they are."""


@cache
def _remembering() -> Any:
    return type("Rounded", (np.ndarray,), {"unrounded": None})


def widened(array: Array, *, is_exact: bool) -> Array:
    """Convert a 16-bit array to float32: its unrounded values, unless `is_exact`."""
    if DType.from_numpy(array.dtype) not in HALVES:
        return array
    unrounded = None if is_exact else getattr(array, "unrounded", None)
    return np.asarray(array, np.float32) if unrounded is None else unrounded


def narrowed(array: Array, dtype: DType, *, is_exact: bool) -> Array:
    """`array` as a `dtype`; unless `is_exact`, a 16-bit one remembers what was rounded away."""
    rounded = np.asarray(array).astype(dtype.numpy, copy=False)
    if is_exact or dtype not in HALVES or array.dtype not in (np.float32, np.float64):
        return rounded
    remembering = rounded.view(_remembering())
    remembering.unrounded = array.astype(np.float32, copy=False)
    return remembering

"""Comparing a computed tensor with its reference."""

from __future__ import annotations

from dataclasses import dataclass

from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

TOLERANCES = {DType.F16: 1e-2, DType.BF16: 5e-2, DType.F32: 1e-4, DType.F64: 1e-6}
"""The largest difference allowed, as a share of the reference's largest finite magnitude."""


@dataclass(frozen=True)
class Difference:
    error: float
    """The largest difference, as a share of the largest magnitude."""
    mismatch: str | None = None
    """Where and by how much the tensors differ, if that is more than rounding explains."""


def compare(found: Array, expected: Array) -> Difference:
    """Compare two arrays: shapes, types, integers, NaNs and infinities exactly, floats nearly."""
    dtype = DType.from_numpy(expected.dtype)
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        types = Spec(dtype, expected.shape), Spec(DType.from_numpy(found.dtype), found.shape)
        return Difference(float("inf"), f"expected {types[0]}, found {types[1]}")
    if np.array_equal(found, expected):
        return Difference(0.0)
    with np.errstate(all="ignore"):
        ours, theirs = found.astype(np.float64), expected.astype(np.float64)
        is_same = (found == expected) | (np.isnan(ours) & np.isnan(theirs))
        gaps = np.where(is_same, 0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))
        worst = np.unravel_index(np.argmax(gaps if gaps.any() else ~is_same), gaps.shape)
        largest = abs(theirs[np.isfinite(theirs)]).max(initial=np.finfo(np.float32).tiny)
        error = float(gaps[worst] / largest)
    if dtype.is_float and error <= TOLERANCES.get(dtype, 0):
        return Difference(error)
    place = f"at {[int(index) for index in worst]}: " if worst else ""
    return Difference(
        error,
        f"{place}expected {expected[worst]!s}, found {found[worst]!s} "
        f"(off by {gaps[worst]:.3g}, {error:.3g} of the largest value)",
    )

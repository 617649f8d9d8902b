"""The operands for which an op has no one right result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ge_mlir.analysis.groups import kind_of
from ge_mlir.analysis.rounding import SUMS
from ge_mlir.dialects import ge
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DType
from ge_mlir.testing.graphs.case import Case


def is_sound(case: Case) -> bool:
    try:
        return not any(is_undefined(op, operands) for op, operands, _ in case.steps)
    except GeError:
        return False


def may_fail(op: Any, operands: Sequence[Array]) -> bool:
    """Whether operands that pass the shape rule can be wrong, as an index or a divisor can."""
    if not isinstance(op, ge.GeOp):
        return True
    ports = zip(op.operand_ports(), operands, strict=True)
    return bool(op.regions) or any(
        port.structural or not x.size or not DType.from_numpy(x.dtype).is_float for port, x in ports
    )


def is_undefined(op: Any, operands: Sequence[Array]) -> bool:
    """No graph is made that holds such an op, since no result could be called wrong."""
    if isinstance(op, ge.Cast):
        return not _holds(op.target, operands[0])
    if isinstance(op, ge.Adds | ge.Muls):
        real = operands[0].astype(np.float64)
        exact = real + op.value if isinstance(op, ge.Adds) else real * op.value
        return not _holds(DType.from_numpy(operands[0].dtype), exact)
    if isinstance(op, ge.Pow) and DType.from_numpy(operands[1].dtype).is_float:
        exact = np.power(*(x.astype(np.float64) for x in operands))
        return not _holds(DType.from_numpy(operands[0].dtype), exact)
    if isinstance(op, ge.ScatterLike) and op.reduction == "none":
        data, indices, updates = operands
        counter = op.typed(
            [op.results[0].type], *op.operands, **op.properties | {"reduction": "add"}
        )
        counts = counter.run([np.zeros(data.shape), indices, np.ones(updates.shape)])[0]
        counter.erase()
        return bool((counts > 1).any())
    if isinstance(op, ge.DynamicQuantizeLinear):  # its scale would not be a number
        return is_not_finite(op, *operands) or is_huge(operands[0])
    if isinstance(op, ge.MatMulNBits) and op.rounds_activations and is_not_finite(op, operands[0]):
        return True
    if isinstance(
        op, ge.Quantization | ge.MatMulNBits | ge.GatherBlockQuantized
    ) and _has_bad_scale(op, operands):
        return True
    if isinstance(op, ge.ReduceL2) and operands[0].dtype in (np.int64, np.uint64):
        return bool((abs(operands[0].astype(np.float64)) > 2**40).any())  # the order shows
    if isinstance(op, ge.ReduceProd) and _may_multiply_zero_by_infinity(op, operands[0]):
        return True
    if (
        kind_of(op) in SUMS
    ):  # whether a partial sum overflows depends on the order and the precision
        return any(map(is_huge, operands))
    return False


def _has_bad_scale(op: Any, operands: Sequence[Array]) -> bool:
    scale = op.by_port(operands)[1 if isinstance(op, ge.Quantization) else 2]
    if scale is None:
        return False
    return is_not_finite(op, scale) or (isinstance(op, ge.QuantizeLinear) and not scale.all())


def _may_multiply_zero_by_infinity(op: Any, x: Array) -> bool:
    """Whether one is a factor, and a partial product becomes the other in some order."""
    if not DType.from_numpy(x.dtype).is_float:
        return False
    logs, axes = np.log10(abs(x.astype(np.float64))), op.reduced_axes
    limit, finite = 307 if x.itemsize == 8 else 37, np.where(np.isfinite(logs), logs, 0)
    return any(
        ((logs == -end * np.inf).any(axes) & ((end * finite).clip(0).sum(axes) > limit)).any()
        for end in (1, -1)
    )


def is_huge(array: Array) -> bool:
    """Whether the square of some element is near the end of the range that it is computed in."""
    dtype = DType.from_numpy(array.dtype)
    sizes = abs(array.astype(np.float64))
    limit = 1e150 if dtype is DType.F64 else 1e17
    return dtype.is_float and bool(((sizes > limit) & (sizes < np.inf)).any())


def _holds(dtype: DType, array: Array) -> bool:
    """Whether converting floats to this type is defined."""
    if not dtype.is_integer or not DType.from_numpy(array.dtype).is_float:
        return True
    limits, wide = np.iinfo(dtype.numpy), array.astype(np.float64)
    return bool(((wide >= limits.min) & (wide < limits.max)).all())


def is_not_finite(op: Any, *operands: Any) -> bool:
    return not all(np.isfinite(x.astype(np.float64)).all() for x in operands)

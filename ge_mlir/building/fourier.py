"""Fourier transforms as matrix products. A long one is factored, as Cooley and Tukey do."""

from __future__ import annotations

from math import isqrt, tau

from ge_mlir.building.arrays import (
    arange,
    concat,
    cut,
    flip,
    matmul,
    merge,
    moveaxis,
    pad,
    reshape,
    stack,
    take,
    transpose,
    unsqueeze,
)
from ge_mlir.building.values import Extent, Tracer, equal, greatest, op, where
from ge_mlir.dialects import ge
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import fixed

_LONGEST_DIRECT = 512
"""Up to this length, one product with a whole table is the faster way."""


def _turns(rows: Tracer, columns: Tracer, length: Extent, sign: int) -> Tracer:
    """exp(sign * 2 pi i * row * column / length), as [rows, columns, 2]. Its zeros are exact."""
    steps = unsqueeze(rows, 1) * columns % length
    angle = steps.to(DType.F64) * tau / length
    is_real = equal(steps * 2 % length, 0)
    is_imaginary = equal(steps * 4 % length, 0) & ~is_real
    parts = where(is_imaginary, 0, op(ge.Cos, angle)), where(is_real, 0, op(ge.Sin, angle) * sign)
    return stack(parts, 2)


def _times_i(z: Tracer) -> Tracer:
    return stack([-take(z, 1, -1), take(z, 0, -1)], z.rank - 1)


def _by_table(x: Tracer, table: Tracer) -> Tracer:
    """[rows, length, parts] times a table of [length, count, 2] -> [rows, count, 2]."""
    table = table.to(x.dtype)
    table = stack([table, _times_i(table)][: fixed(x.dims[2])], 1)
    y = matmul(merge(x, 1), merge(merge(table, 2), 0, 2))
    return reshape(y, [x.size(0), table.size(2), 2])


def _transformed(x: Tracer, count: Extent, sign: int) -> Tracer:
    """The first `count` bins of each row of [rows, length, parts]."""
    rows, length, parts = x.shape
    is_long = isinstance(length, int) and length > _LONGEST_DIRECT
    a = max(n for n in range(1, isqrt(length) + 1) if not length % n) if is_long else 1  # type: ignore[arg-type]
    if a == 1:
        return _by_table(x, _turns(arange(x, length), arange(x, count), length, sign))
    b = length // a
    y = merge(transpose(reshape(x, [rows, a, b, parts]), 0, 2, 1, 3), 0, 2)
    y = reshape(_transformed(y, a, sign), [rows, b, a, 2])
    twiddles = _turns(arange(x, b), arange(x, a), length, sign).to(x.dtype)
    y = cut(y, 3, 0, 1) * twiddles + cut(y, 3, 1) * _times_i(twiddles)
    y = reshape(_transformed(merge(transpose(y, 0, 2, 1, 3), 0, 2), b, sign), [rows, a, b, 2])
    return cut(merge(transpose(y, 0, 2, 1, 3), 1, 3), 1, 0, count)


def _with_length(x: Tracer, length: Extent) -> Tracer:
    return pad(cut(x, 1, 0, length), {1: (0, greatest(length - x.size(1), 0))})


def dft(
    x: Tracer, axis: int, length: Extent | None, *, is_inverse: bool, is_onesided: bool
) -> Tracer:
    """Transform along `axis`, without scaling. The last axis has a real part, and perhaps another.

    One-sided, it gives half the spectrum of a real signal, or for an inverse, takes that.
    """
    fits = x.rank >= 2 and x.dims[-1] in (1, 2)
    require(fits, "a last axis of 1 or 2, for real or complex numbers", x.spec)
    require(x.axis(axis) < x.rank - 1, "an axis other than the last", axis)
    moved = moveaxis(x.widened(), axis, -2)
    rows, sign = merge(unsqueeze(moved, 0), 0, -2), 1 if is_inverse else -1
    if is_inverse and is_onesided:
        length = 2 * (rows.size(1) - 1) if length is None else length
        half = _with_length(rows, length // 2 + 1)
        mirrored = flip(cut(half, 1, 1, (length + 1) // 2), 1) * rows.constant(
            [1, -1][: fixed(x.dims[-1])]
        )
        y = cut(_transformed(concat([half, mirrored], 1), length, sign), 2, 0, 1)
    else:
        rows = rows if length is None else _with_length(rows, length)
        y = _transformed(rows, rows.size(1) // 2 + 1 if is_onesided else rows.size(1), sign)
    return moveaxis(reshape(y, [*moved.shape[:-2], *y.shape[1:]]), -2, x.axis(axis))


def frames(x: Tracer, length: Extent, step: Extent) -> Tracer:
    """[batch, samples, ...] -> [batch, frames, length, ...]."""
    starts = arange(x, (x.size(1) - length) // step + 1) * step
    return take(x, unsqueeze(starts, 1) + arange(x, length), 1)

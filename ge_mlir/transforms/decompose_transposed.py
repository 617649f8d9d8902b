"""Transposed convolution, as plain convolutions or as a matrix product.

Neither form multiplies by a zero that it added, which would turn an infinity into a NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.ge.window import channels_last, pad_pairs, permutation, reorder, spatial_axes
from ge_mlir.support.dtypes import DType
from ge_mlir.support.lazy import np
from ge_mlir.support.shapes import ceil_div
from ge_mlir.transforms.shaping import cast_like, ints, padded, reshaped, sliced, transposed


def transposed_convolution(op: ge.ConvTransposeLike) -> SSAValue:
    known = readable_constant(op.filter)
    is_finite = known is not None and np.isfinite(known.array()).all()
    inner, axes = channels_last(op.layout), spatial_axes(op.layout)
    x = transposed(op.x, permutation(op.layout, inner))
    weights = transposed(op.filter, permutation(op.filter_layout, f"{axes}NC"))
    batch, *sizes, outputs = reorder(ge.shape_of(op.y), op.layout, inner)
    kept = [range(a, a + n) for (a, _), n in zip(pad_pairs(op.pads, op.layout), sizes, strict=True)]
    strides, dilations = (reorder(values, op.layout, axes) for values in (op.strides, op.dilations))
    spell = _by_convolutions if is_finite else _by_overlapping
    y = spell(x, weights, op.groups, strides, dilations, [each.stop for each in kept])
    y = sliced(y, [range(batch), *kept, range(outputs)])
    return transposed(y if op.bias is None else ge.Add(y, op.bias).y, permutation(inner, op.layout))


def _by_overlapping(
    x: SSAValue,
    weights: SSAValue,
    groups: int,
    strides: Sequence[int],
    dilations: Sequence[int],
    ends: Sequence[int],
) -> SSAValue:
    """Each input times the whole filter; then these windows are added up, one axis at a time."""
    batch, *lengths, channels = ge.shape_of(x)
    *window, _, width = ge.shape_of(weights)
    count, depth = len(window), channels // groups
    rows = transposed(reshaped(x, [batch * prod(lengths), groups, depth]), [1, 0, 2])
    columns = transposed(reshaped(weights, [prod(window), groups, depth, width]), [1, 2, 0, 3])
    factors = [rows, reshaped(columns, [groups, depth, prod(window) * width])]
    if ge.spec_of(x).dtype in HALVES:  # or each window would be rounded before the sum
        factors = [ge.Cast(factor, dst_type=DType.F32).y for factor in factors]
    y = reshaped(ge.BatchMatMulV2(*factors).y, [groups, batch, *lengths, *window, width])
    spatial = _pairs(range(2 + count, 2 + 2 * count), range(2, 2 + count))
    y, done = transposed(y, [1, *spatial, 0, 2 + 2 * count]), [batch]
    for size, length, stride, dilation, end in zip(
        window, lengths, strides, dilations, ends, strict=True
    ):
        outer, total = prod(done), max(length * stride + (size - 1) * dilation, end)
        inner = prod(ge.shape_of(y)) // (outer * size * length)
        y = reshaped(y, [outer, size, length, 1, inner])
        y = padded(y, [outer, size, length, stride, inner])
        y = reshaped(y, [outer, size, length * stride, inner])
        # Read as shorter rows, each row starts one dilation later than the one before it.
        y = padded(y, [outer, size, total + dilation, inner])
        y = reshaped(y, [outer, size * (total + dilation), inner])
        y = sliced(y, [range(outer), range(size * total), range(inner)])
        y = ge.ReduceSum(reshaped(y, [outer, size, total, inner]), ints([1])).y
        done.append(total)
    return cast_like(reshaped(y, [*done, groups * width]), x)


class _Phases(NamedTuple):
    """Neighbouring offsets within a stride, whose outputs read the same inputs."""

    offsets: range
    taps: range
    """How many steps back those inputs lie."""


def _phases(size: int, stride: int, dilation: int) -> list[_Phases]:
    def taps(offset: int) -> range:
        places = range(0, size * dilation, dilation)
        found = [place // stride for place in places if place % stride == offset]
        step = found[1] - found[0] if found[1:] else 1
        return range(found[0], found[-1] + 1, step) if found else range(0)

    runs = [(list(offsets), key) for key, offsets in groupby(range(stride), taps)]
    return [_Phases(range(offsets[0], offsets[-1] + 1), key) for offsets, key in runs]


def _by_convolutions(
    x: SSAValue,
    weights: SSAValue,
    groups: int,
    strides: Sequence[int],
    dilations: Sequence[int],
    ends: Sequence[int],
) -> SSAValue:
    """A convolution computes, as extra channels, the outputs in a stride that read the same inputs.

    So no zeros lie between the inputs or in the filters. Those around x need a finite filter.
    """
    batch, *lengths, channels = ge.shape_of(x)
    *window, _, width = ge.shape_of(weights)
    count = len(window)
    rest = [channels, width]
    weights = padded(
        reshaped(weights, [*_pairs(window, [1] * count), *rest]),
        [*_pairs(window, dilations), *rest],
    )
    spans = [size * dilation for size, dilation in zip(window, dilations, strict=True)]
    taps = list(map(ceil_div, spans, strides))
    weights = padded(reshaped(weights, [*spans, *rest]), [*map(int.__mul__, taps, strides), *rest])
    rest = [groups, channels // groups, width]
    weights = reshaped(weights, [*_pairs(taps, strides), *rest])
    phases = list(map(_phases, window, strides, dilations))
    steps = [
        max(ceil_div(last, stride), length + max(run.taps.start for run in runs))
        for last, stride, length, runs in zip(ends, strides, lengths, phases, strict=True)
    ]
    end = 2 * count

    def convolved(*runs: _Phases) -> SSAValue:
        if len(runs) < count:
            parts = [convolved(*runs, run) for run in phases[len(runs)]]
            return ge.ConcatD(parts, concat_dim=count + 2 + len(runs)).y if parts[1:] else parts[0]
        shape = [batch, *steps, groups, *(len(run.offsets) for run in runs), width]
        if not all(run.taps for run in runs):
            return ge.Expand(ge.Const(0, ge.spec_of(x).dtype), ints(shape)).y
        cuts = _pairs([run.taps[::-1] for run in runs], [run.offsets for run in runs])
        part = sliced(weights, [*cuts, *map(range, rest)])
        part = transposed(part, [*range(0, end, 2), end + 1, end, *range(1, end, 2), end + 2])
        sizes = zip(steps, lengths, runs, strict=True)
        y = (ge.Conv1D, ge.Conv2D, ge.Conv3D)[count - 1](
            x,
            reshaped(part, [*ge.shape_of(part)[: count + 1], prod(shape[count + 1 :])]),
            strides=[1] * (count + 2),
            dilations=[1, *(run.taps.step for run in runs), 1],
            pads=_pairs([run.taps[-1] for run in runs], (a - b - r.taps[0] for a, b, r in sizes)),
            groups=groups,
            data_format=f"N{'DHW'[-count:]}C",
        ).y
        return reshaped(y, shape)

    y = convolved()
    y = transposed(
        y, [0, *_pairs(range(1, count + 1), range(count + 2, end + 2)), count + 1, end + 2]
    )
    return reshaped(y, [batch, *map(int.__mul__, steps, strides), groups * width])


def _pairs(firsts: Any, seconds: Any) -> list[Any]:
    return [item for pair in zip(firsts, seconds, strict=True) for item in pair]

"""Decomposing a transposed convolution into plain convolutions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from xdsl.ir import Block, Region, SSAValue

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import Stretch
from ge_mlir.dialects.ge.window import channels_last, pad_pairs, permutation, reorder, spatial_axes
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import product
from ge_mlir.transforms.rewrite.patterns import end_with
from ge_mlir.transforms.rewrite.shaping import cast_like, ints, padded, reshaped, sliced, transposed

_Convolve = Callable[[SSAValue, SSAValue], SSAValue]


def transposed_convolution(op: ge.ConvTransposeLike) -> SSAValue | None:
    if not ge.spec_of(op.filter).is_static:
        return None
    known = readable_constant(op.filter)
    is_finite = known is not None and np.isfinite(known.array()).all()
    inner, axes = channels_last(op.layout), spatial_axes(op.layout)
    x = transposed(op.x, permutation(op.layout, inner))
    weights = transposed(op.filter, permutation(op.filter_layout, f"{axes}NC"))
    _, *sizes, _ = reorder(ge.dims_of(op.y), op.layout, inner)
    kept = [Stretch(a, n) for (a, _), n in zip(pad_pairs(op.pads, op.layout), sizes, strict=True)]
    strides, dilations = (reorder(values, op.layout, axes) for values in (op.strides, op.dilations))
    wanted = (ceil_div(a + n, stride) for (a, n, _), stride in zip(kept, strides, strict=True))
    extras = list(map(operator.sub, wanted, ge.dims_of(x)[1:]))
    if not all(isinstance(extra, int) for extra in extras):
        return None
    convolve = partial(_by_convolutions, op.groups, strides, dilations, extras)
    y = convolve(x, weights) if is_finite else _with_any_filter(convolve, x, weights)
    y = sliced(y, [None, *kept, None])
    return transposed(y if op.bias is None else ge.Add(y, op.bias).y, permutation(inner, op.layout))


def _with_any_filter(convolve: _Convolve, x: SSAValue, weights: SSAValue) -> SSAValue:
    """Convolve with a filter that may hold infinities or NaNs, which must not meet padding.

    Each is replaced by its sign, and its effect, which a branch computes, is added afterwards.
    """
    y = convolve(x, ge.SelectV2(_is_finite(weights), weights, _sign_or_zero(weights)).results[0])
    every_axis = ints(range(len(ge.shape_of(weights))))
    all_finite = ge.ReduceMin(_as_f32(_is_finite(weights)), every_axis)
    plain, mended = (Block(arg_types=[x.type, weights.type]) for _ in range(2))
    end_with(plain, [ge.Expand(ge.Const(-0.0, ge.spec_of(y).dtype), ints(ge.dims_of(y))).y])
    end_with(mended, [_effect_of_non_finite(convolve, *mended.args)])
    is_plain = ge.Cast(all_finite, dst_type=DType.BOOL)
    effect = ge.If(is_plain, [x, weights], Region(plain), Region(mended), num_results=1)
    return ge.Add(y, effect.results[0]).y  # outside the If, whose edge would round 16-bit sums


def _effect_of_non_finite(convolve: _Convolve, x: SSAValue, weights: SSAValue) -> SSAValue:
    """What the non-finite taps add to each output: 0, an infinity, or NaN if they disagree."""
    zero, half, infinity, nan = (ge.Const(n, DType.F32) for n in (0, 0.5, math.inf, math.nan))
    taps = _as_f32(ge.LogicalNot(_is_finite(weights)).y)
    reached = convolve(ge.Expand(ge.Const(1, DType.F32), ints(ge.dims_of(x))).y, taps)
    signed = convolve(_as_f32(_sign_or_zero(x)), ge.Mul(taps, _as_f32(_sign_or_zero(weights))).y)
    agree = ge.Less(ge.Sub(reached, ge.Abs(signed)), half)
    effect = ge.SelectV2(agree, ge.Mul(signed, infinity), nan)
    return cast_like(ge.SelectV2(ge.Less(reached, half), zero, effect).results[0], x)


def _is_finite(x: SSAValue) -> SSAValue:
    return ge.Less(ge.Abs(x), ge.Const(math.inf, ge.spec_of(x).dtype)).y


def _sign_or_zero(x: SSAValue) -> SSAValue:
    return ge.SelectV2(ge.IsNan(x), ge.Const(0, ge.spec_of(x).dtype), ge.Sign(x)).results[0]


def _as_f32(x: SSAValue) -> SSAValue:
    return ge.Cast(x, dst_type=DType.F32).y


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
    groups: int,
    strides: Sequence[int],
    dilations: Sequence[int],
    extras: Sequence[int],
    x: SSAValue,
    weights: SSAValue,
) -> SSAValue:
    """Build one convolution per run of phases, and interleave their channels as the outputs.

    So no zeros lie between the inputs or in the filters. Those around x need a finite filter.
    `extras` are how many more strides of output are wanted than x has pixels.
    """
    batch, *lengths, _ = ge.dims_of(x)
    *window, channels, width = ge.shape_of(weights)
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
        length + max(extra, *(run.taps.start for run in runs))
        for extra, length, runs in zip(extras, lengths, phases, strict=True)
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
            reshaped(part, [*ge.shape_of(part)[: count + 1], product(shape[count + 1 :])]),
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
    return reshaped(y, [batch, *map(operator.mul, steps, strides), groups * width])


def _pairs(firsts: Any, seconds: Any) -> list[Any]:
    return [item for pair in zip(firsts, seconds, strict=True) for item in pair]

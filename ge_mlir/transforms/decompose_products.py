"""GEMM, Einsum and transposed convolution, as plain matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import channels_last, pad_pairs, permutation, reorder, spatial_axes
from ge_mlir.support.lazy import np
from ge_mlir.support.shapes import ceil_div
from ge_mlir.transforms.shaping import cast_like, ints, padded, reshaped, sliced, transposed


def gemm(op: ge.GEMM) -> SSAValue | None:
    dtypes = {ge.spec_of(value).dtype for value in (op.a, op.b, op.c, op.y)}
    if len(dtypes) > 1 or not dtypes.pop().is_float:
        return None
    alpha, beta = (cast_like(reshaped(factor, ()), op.y) for factor in (op.alpha, op.beta))
    product = ge.MatMulV2(op.a, op.b, transpose_x1=op.transpose_a, transpose_x2=op.transpose_b)
    return ge.Add(ge.Mul(product, alpha), ge.Mul(op.c, beta)).y


class _Labelled(NamedTuple):
    value: SSAValue
    labels: list[Hashable]

    def arranged(self, *groups: Sequence[Hashable]) -> SSAValue:
        """With one axis per group of labels."""
        sizes = dict(zip(self.labels, ge.shape_of(self.value), strict=True))
        order = [self.labels.index(label) for group in groups for label in group]
        return reshaped(
            transposed(self.value, order),
            [prod(sizes[label] for label in group) for group in groups],
        )

    def summed(self, kept: set[Hashable]) -> _Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        value = ge.ReduceSum(self.value, ints(axes)).y if axes else self.value
        return _Labelled(value, [label for label in self.labels if label in kept])


def einsum(op: ge.Einsum) -> SSAValue | None:
    """Pairwise, from the left. Diagonals are left to NumPy."""
    terms, result = op.terms
    wanted = _labels(result, len(ge.shape_of(op.y)))
    named = [
        list(zip(_labels(term, len(ge.shape_of(x))), ge.shape_of(x), strict=True))
        for term, x in zip(terms, op.x, strict=True)
    ]
    if any(len(dict(axes)) < len(axes) for axes in named):
        return None
    # Without the axes of size 1, which may broadcast, equal labels have equal sizes.
    named = [[(label, size) for label, size in axes if size != 1] for axes in named]
    sizes = dict(pair for axes in named for pair in axes)
    operands = [
        _Labelled(reshaped(x, [size for _, size in axes]), [label for label, _ in axes])
        for x, axes in zip(op.x, named, strict=True)
    ]
    left, *waiting = operands
    while waiting:
        right = waiting.pop(0)
        later = {*wanted, *(label for other in waiting for label in other.labels)}
        left, right = left.summed(later | {*right.labels}), right.summed(later | {*left.labels})
        shared = [label for label in left.labels if label in right.labels]
        batch, depth = (
            [label for label in shared if (label in later) == side] for side in (True, False)
        )
        rows, columns = (
            [label for label in x.labels if label not in shared] for x in (left, right)
        )
        product = ge.BatchMatMulV2(
            left.arranged(batch, rows, depth), right.arranged(batch, depth, columns)
        )
        labels = [*batch, *rows, *columns]
        left = _Labelled(reshaped(product.y, [sizes[label] for label in labels]), labels)
    left = left.summed({*wanted})
    return left.arranged(*([label] if label in left.labels else [] for label in wanted))


def _labels(term: str, rank: int) -> list[Hashable]:
    """The axes under an ellipsis are numbered from its end, as they broadcast."""
    before, dots, after = term.partition(".")
    return [*before, *(range(len(term) - 1 - rank, 0) if dots else ()), *after]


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


def transposed_convolution(op: ge.ConvTransposeLike) -> SSAValue | None:
    """A convolution computes, as extra channels, the outputs in a stride that read the same inputs.

    So no zeros lie between the inputs, and none in the filters, where they would spread a NaN.
    A filter that is known not to be finite would meet the zeros around x, and is left to NumPy.
    """
    if (known := readable_constant(op.filter)) and not np.isfinite(known.array()).all():
        return None
    layout, axes, groups = op.layout, spatial_axes(op.layout), op.groups
    inner, count = channels_last(layout), len(axes)
    batch, *lengths, channels = reorder(ge.shape_of(op.x), layout, inner)
    _, *sizes, outputs = reorder(ge.shape_of(op.y), layout, inner)
    strides, dilations = (reorder(values, layout, axes) for values in (op.strides, op.dilations))
    starts = [before for before, _ in pad_pairs(op.pads, layout)]

    weights = transposed(op.filter, permutation(op.filter_layout, f"{axes}NC"))
    *window, _, width = ge.shape_of(weights)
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
        max(ceil_div(start + size, stride), length + max(run.taps.start for run in runs))
        for start, size, stride, length, runs in zip(
            starts, sizes, strides, lengths, phases, strict=True
        )
    ]
    x, end = transposed(op.x, permutation(layout, inner)), 2 * count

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
        ends = zip(steps, lengths, runs, strict=True)
        y = (ge.Conv1D, ge.Conv2D, ge.Conv3D)[count - 1](
            x,
            reshaped(part, [*ge.shape_of(part)[: count + 1], prod(shape[count + 1 :])]),
            strides=[1] * len(layout),
            dilations=[1, *(run.taps.step for run in runs), 1],
            pads=_pairs([run.taps[-1] for run in runs], (a - b - r.taps[0] for a, b, r in ends)),
            groups=groups,
            data_format=inner,
        ).y
        return reshaped(y, shape)

    y = convolved()
    y = transposed(
        y, [0, *_pairs(range(1, count + 1), range(count + 2, end + 2)), count + 1, end + 2]
    )
    y = reshaped(y, [batch, *map(int.__mul__, steps, strides), outputs])
    y = sliced(
        y,
        [
            range(batch),
            *(range(a, a + n) for a, n in zip(starts, sizes, strict=True)),
            range(outputs),
        ],
    )
    return transposed(y if op.bias is None else ge.Add(y, op.bias).y, permutation(inner, layout))


def _pairs(firsts: Any, seconds: Any) -> list[Any]:
    return [item for pair in zip(firsts, seconds, strict=True) for item in pair]

"""Control flow, and the runs of ops that a pass or a kernel's schedule looks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.testing.graphs.maker import Maker, Tensor, Unfit, fits
from ge_mlir.testing.graphs.recipes import FLOAT, NUMBER, apply, concat, recipe

MOTIFS: list[Callable[[Maker], list[Tensor]]] = []
_POINTWISE = (ge.Relu, ge.Relu6, ge.Neg, ge.Abs, ge.Tanh, ge.Sigmoid, ge.LeakyRelu, ge.GeluV2)
_ARITHMETIC = (ge.Add, ge.Sub, ge.Mul, ge.Div, ge.Maximum, ge.Minimum)
_SCALES = (*_ARITHMETIC[:4], ge.BNInfer, ge.BiasAdd, ge.Muls, ge.Adds)
_MOVES = (ge.Reshape, ge.Transpose, ge.Flatten, ge.UnsqueezeV3, ge.SqueezeV3, ge.Identity)
_CUTS = (ge.StridedSliceV2, ge.Slice, ge.ConcatV2, ge.SplitV, ge.PadV3, ge.GatherV2, ge.Expand)
_PRODUCTS = (ge.Conv2D, ge.Conv1D, ge.Conv2DTranspose, ge.MatMulV2, ge.BatchMatMulV2)
_ROWS = (ge.ReduceSum, ge.ReduceMax, ge.ReduceMean, ge.SoftmaxV2, ge.LayerNorm, ge.Cumsum)


def motif(function: Any) -> Any:
    MOTIFS.append(function)
    return function


def _chain(*families: Sequence[type]) -> None:
    def build(g: Maker) -> list[Tensor]:
        for family in families:
            with suppress(Unfit):
                g.pool += apply(g, g.pick(family))
        return g.pool[-1:]

    MOTIFS.append(build)


_chain(_PRODUCTS, _SCALES, _SCALES + _POINTWISE)
_chain(_PRODUCTS, _MOVES, _SCALES)
_chain(_POINTWISE + _CUTS + _MOVES, _PRODUCTS, _MOVES + _CUTS)
_chain(_MOVES, _MOVES + _POINTWISE, _MOVES, _MOVES)
_chain(_CUTS, _CUTS, _CUTS + _MOVES)
_chain(_MOVES + _CUTS, _ROWS, _ARITHMETIC)
_chain([ge.ConcatV2, ge.ConcatD], _POINTWISE + _SCALES)
_chain(*[(*_MOVES, *_CUTS, ge.Tile, ge.Pack, ge.Add, ge.Mul, ge.Relu)] * 6)
_chain(*[(ge.Conv2D, ge.MaxPoolV3, ge.ConcatV2, ge.Add, ge.PRelu, *_CUTS, *_ROWS)] * 4)
_chain(*[[ge.Cast]] * 3)
_chain(*[[ge.Relu, ge.Relu6, ge.ClipByValue, ge.Maximum, ge.Minimum]] * 3)
_chain([ge.Shape], [ge.GatherV2, ge.StridedSliceV2, ge.ConcatV2], [*_ARITHMETIC, ge.Cast, ge.Mod])


def _rearranged(g: Maker, x: Tensor) -> Tensor:
    fits(x.rank and not g.is_dynamic)
    axis = g.number(0, x.rank - 1)
    if g.chance(0.5):
        turned = g.op(ge.Transpose, x, g.rng.permutation(x.rank).tolist())
        return g.reshaped(turned, x.shape)
    first = g.number(0, x.shape[axis])
    sizes = g.const([first, x.shape[axis] - first])
    pieces = g.results(ge.SplitV, x, sizes, g.const(axis), num_split=2)
    return g.op(ge.ConcatD, pieces[::-1], concat_dim=axis)


def _alike(g: Maker, x: Tensor) -> Tensor:
    """Another tensor of the same type, computed from x."""
    for _ in range(g.number(0, 2)):
        with suppress(Unfit):
            if g.chance(0.2):
                x = _rearranged(g, x)
            elif g.chance(0.4):
                x = g.op(g.pick(_POINTWISE), x)
            else:
                x = g.op(g.pick(_ARITHMETIC[:3]), x, g.tensor(g.narrower(x.shape), x.dtype))
    return x


@motif
def _attention(g: Maker) -> list[Tensor]:
    q = g.some(FLOAT, 2, 4)
    batch, keys = g.pick([q.shape[:-2], g.narrower(q.shape[:-2])]), g.size()
    k, v = (g.tensor([*batch, keys, n], q.dtype, 0.1) for n in (q.shape[-1], g.size()))
    scores = g.op(ge.Muls, g.op(ge.BatchMatMulV2, q, k, adj_x2=True), value=0.25)
    if g.chance(0.5):
        hidden = g.rng.random(g.narrower(scores.shape)) < 0.3
        mask = np.where(hidden, g.pick([-np.inf, -1e4]), 0).astype(q.dtype.numpy)
        scores = g.op(ge.Add, scores, g.given(mask))
    return [_alike(g, g.op(ge.BatchMatMulV2, g.op(ge.SoftmaxV2, scores), v))]


@motif
def _gelu_formula(g: Maker) -> list[Tensor]:
    x = g.some(FLOAT, 1)
    root, one, half = (g.const(number, x.dtype) for number in (2**0.5, 1, 0.5))
    gate = g.op(ge.Add, g.op(ge.Erf, g.op(ge.Div, x, root)), one)
    return [g.op(ge.Mul, g.op(ge.Mul, x, gate), half)]


@motif
def _norm_formula(g: Maker) -> list[Tensor]:
    x, is_centred = g.some(FLOAT, 2), g.chance(0.5)
    x = g.op(ge.Sub, x, g.op(ge.ReduceMean, x, [-1], keep_dims=True)) if is_centred else x
    mean = g.op(ge.ReduceMean, g.op(ge.Pow, x, g.const(2, x.dtype)), [-1], keep_dims=True)
    y = g.op(ge.Div, x, g.op(ge.Sqrt, g.op(ge.Add, mean, g.const(1e-3, x.dtype))))
    y = g.op(ge.Mul, y, g.weights(x.shape[-1:], x.dtype))
    return [g.op(ge.Add, y, g.weights(x.shape[-1:], x.dtype)) if is_centred else y]


@motif
def _wide_convolution(g: Maker) -> list[Tensor]:
    """Large enough for Winograd's transform and for several register tiles."""
    channels, width, size = g.pick([16, 19, 32]), g.pick([16, 24, 35]), g.pick([3, 3, 3, 1])
    x = g.tensor([g.number(1, 2), channels, *g.numbers(2, 5, 14)], DType.F32, 0)
    filter = g.const(g.values([width, channels, size, size], DType.F32, is_plain=g.chance(0.9)))
    pads = g.pick([[1] * 4, g.numbers(4, 0, 2)])
    y = g.op(ge.Conv2D, _alike(g, x), filter, strides=[1] * 4, pads=pads, data_format="NCHW")
    return [_alike(g, y)]


@motif
def _convolution_of_an_outlier(g: Maker) -> list[Tensor]:
    """The activation hides the outputs that read the outlier, and so shows the others' errors."""
    pixels = g.values([1, 32, *g.numbers(2, 10, 14)], DType.F32, is_plain=True)
    x = g.input(g.with_outlier(pixels, g.pick([-9999, 65535, 1e8])))
    filter = g.const(g.values([32, 32, 3, 3], DType.F32, is_plain=True) / 17)
    y = g.op(ge.Conv2D, x, filter, strides=[1] * 4, pads=[1] * 4, data_format="NCHW")
    return [g.op(ge.Relu6, y)]


@motif
def _norm_of_constant_rows(g: Maker) -> list[Tensor]:
    rows = np.repeat(g.values([g.number(2, 4), 1], DType.F32, True), g.pick([7, 100, 768]), 1)
    rows[-1] = g.values(rows.shape[1:], DType.F32, is_plain=True)
    gamma, beta = (g.const(g.values(rows.shape[1:], DType.F32, is_plain=True)) for _ in range(2))
    return [g.op(ge.LayerNorm, g.input(rows), gamma, beta, begin_norm_axis=1, epsilon=1e-12)]


@motif
def _logarithm_of_shares(g: Maker) -> list[Tensor]:
    scores = g.values([g.number(1, 3), g.number(2, 20)], DType.F32, is_plain=True) / 3
    x = g.input(g.with_outlier(scores, g.number(-92, -85)))
    return [g.op(ge.Log, g.op(g.pick([ge.SoftmaxV2, ge.SoftmaxV2, ge.Softplus]), x))]


@motif
def _depthwise_convolution(g: Maker) -> list[Tensor]:
    x = g.some(FLOAT, 4, 4)
    filter = g.weights([*g.numbers(2, 1, 3), 1, x.shape[3]], x.dtype)
    window = {"strides": [1, *g.numbers(2, 1, 2), 1], "pads": g.numbers(4, 0, 2)}
    return [_alike(g, g.op(ge.Conv2D, x, filter, groups=x.shape[3], **window))]


@motif
def _padded_window(g: Maker) -> list[Tensor]:
    x = g.some(FLOAT, 4, 4)
    pads = [[0, 0], *(g.numbers(2, 0, 2) for _ in range(3))]
    pads[g.pick([1, 3])] = [0, 0]
    g.pool.append(g.op(ge.Pad, x, pads))
    return apply(g, g.pick([ge.Conv2D, ge.Conv2D, ge.Conv2DV2, ge.MaxPoolV3, ge.AvgPoolV2]))


@motif
def _long_rows(g: Maker) -> list[Tensor]:
    shape = g.rng.permutation([g.number(1, 3), g.pick([130, 700, 4500])]).tolist()
    g.pool.append(g.tensor(shape, g.any_dtype(NUMBER), 0))
    return apply(g, g.pick([*_ROWS, ge.ArgMaxV2, ge.MatMulV2, ge.LogSoftmaxV2, ge.RmsNorm]))


@motif
def _sibling_products(g: Maker) -> list[Tensor]:
    x = g.some(NUMBER, 2, 3)
    matrices = [g.const(g.values([x.shape[-1], g.size()], x.dtype)) for _ in range(g.number(2, 3))]
    products = [_alike(g, g.op(ge.BatchMatMulV2, x, matrix)) for matrix in matrices]
    return products if g.chance(0.3) else concat(g, ge.ConcatV2, products, -1)


@motif
def _twin_weights(g: Maker) -> list[Tensor]:
    """Too large to be literals, and equal or almost so."""
    x = g.tensor([g.number(1, 3), 130], DType.F32, 0)
    first = g.values([130], x.dtype)
    second = np.where(np.arange(130) == 40, 7, first) if g.chance(0.3) else first
    return [g.op(ge.Mul, g.op(ge.Add, x, g.const(first)), g.const(second))]


@motif
def _branches_joined(g: Maker) -> list[Tensor]:
    x = g.some(NUMBER, 1)
    g.pool += concat(g, ge.ConcatV2, [_alike(g, x) for _ in range(3)], g.axis(x.rank))
    return apply(g, g.pick([*_POINTWISE, *_SCALES, *_CUTS, *[ge.Relu] * 9]))


@motif
def _pieces_rejoined(g: Maker) -> list[Tensor]:
    pieces = apply(g, g.pick([ge.SplitV, ge.Split]))
    pieces = pieces[::-1] if g.chance(0.3) else pieces
    split: Any = pieces[0].value.owner
    return concat(g, ge.ConcatV2, pieces, split.split_axis or 0)


@motif
def _integer_constants(g: Maker) -> list[Tensor]:
    """Shape rules follow these by value, and must wrap around as the ops do."""
    dtype = g.any_dtype(DTypes.INTEGER)
    limits = np.iinfo(dtype.numpy)
    numbers = [limits.min, limits.max, limits.max // 2 + 1, max(limits.min, -3), 1, 2, 5]
    x = g.op(ge.Cast, g.op(ge.Shape, g.some(least=1)), dst_type=dtype)
    for _ in range(g.number(2, 4)):
        cls = g.pick([*_ARITHMETIC, ge.FloorDiv, ge.Mod, ge.FloorMod, ge.Cast, ge.Neg, ge.Abs])
        if cls is ge.Cast:
            x = g.op(cls, g.op(cls, x, dst_type=g.any_dtype(DTypes.INTEGER)), dst_type=dtype)
        else:
            x = g.op(cls, x, *[g.const(g.pick(numbers), dtype)] * issubclass(cls, ge.Binary))
    return [g.op(ge.Less, x, g.const(3, dtype)) if g.chance(0.3) else x]


@motif
def _measured_reshape(g: Maker) -> list[Tensor]:
    x = g.some(least=2)
    sizes = g.op(ge.GatherV2, g.op(ge.Shape, x), g.rng.permutation(x.rank).tolist(), 0)
    return [g.op(ge.Reshape, x, sizes)]


# Control flow


@recipe(ge.Branching, ge.PartitionedCall)
def _branching(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some()
    arguments = [x, g.tensor(x.shape, x.dtype)]
    count = {ge.If: 2, ge.Case: g.number(1, 3)}.get(cls, 1)
    regions = [
        g.region(arguments, lambda *xs: [_alike(g, g.pick(xs)) for _ in xs]) for _ in range(count)
    ]
    if cls is ge.PartitionedCall:
        return g.results(cls, arguments, *regions)
    selector = np.array(g.chance(0.5)) if cls is ge.If else np.array(g.number(-1, 3), np.int32)
    return g.results(cls, g.given(selector, 0.3), arguments, *regions)


def _counter(g: Maker, low: int, high: int) -> Tensor:
    return g.given(np.array(g.number(low, high)))


def _step(g: Maker, a: Tensor, b: Tensor) -> list[Tensor]:
    """The next state of two tensors, which may trade places."""
    return [_alike(g, a), _alike(g, b)][:: g.pick([1, -1])]


@recipe(ge.LoopLike)
def _loop(g: Maker, cls: Any) -> list[Tensor]:
    x, start = g.some(), _counter(g, 0, 3)
    state = [x, g.op(ge.Identity, x) if g.is_dynamic else g.tensor(x.shape, x.dtype)]
    if cls is ge.For:
        body = g.region([start, *state], lambda _, a, b: _step(g, a, b))
        return g.results(cls, start, _counter(g, -1, 4), g.const(g.pick([1, 2, -1])), state, body)
    if cls is ge.While:
        state = [start, *state]
        test = g.region(state, lambda i, *_: [g.op(ge.Less, i, g.const(3))])
        body = g.region(state, lambda i, a, b: [g.op(ge.Add, i, g.const(1)), *_step(g, a, b)])
        return g.results(cls, state, test, body)
    flag, collects = g.given(np.array(g.chance(0.9))), g.chance(0.3)

    def fill(i: Tensor, _: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        goes_on = g.op(ge.Less, i, g.const(g.number(0, 4)))
        return [goes_on, *_step(g, a, b), *[a] * collects]

    return g.results(cls, start, flag, state, g.region([start, flag, *state], fill), carried=2)

"""How to draw the operands of each op. A recipe also serves the subclasses that have none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.dialects.ge.window import channels_last, reorder, spatial_axes
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType, DTypes
from ge_mlir.testing.graphs.maker import Maker, Tensor, fits

Recipe: TypeAlias = Callable[[Maker, Any], list[Tensor]]

RECIPES: dict[type, Recipe] = {}
FLOAT, NUMBER = DTypes.FLOAT, DTypes.NUMBER


def recipe(*classes: type) -> Callable[[Recipe], Recipe]:
    def register(function: Any) -> Recipe:
        RECIPES.update(dict.fromkeys(classes, function))
        return function

    return register


def recipe_of(cls: Any) -> Recipe | None:
    return next((RECIPES[base] for base in cls.__mro__ if base in RECIPES), None)


def apply(g: Maker, cls: Any) -> list[Tensor]:
    """Add the op to the graph, and give its results."""
    return (recipe_of(cls) or _alike)(g, cls)


def _first(g: Maker, cls: Any, least: int = 0, most: int = 5) -> Tensor:
    port = next(port for port in cls.prototype.inputs if not port.structural)
    return g.some(port.dtypes, least, most)


def _alike(g: Maker, cls: Any) -> list[Tensor]:
    """For an op of a user's: operands of one shape, or perhaps vectors along its last axis."""
    x = _first(g, cls, 1)
    operands: list[Any] = []
    for port in cls.prototype.inputs:
        shape = x.shape if g.chance(0.7) else g.pick([x.shape[-1:], g.narrower(x.shape)])
        dtype = x.dtype if x.dtype in port.dtypes.members else g.any_dtype(port.dtypes)
        other = g.tensor(shape, dtype) if operands else x
        operands.append([other, g.tensor(shape, dtype)] if port.arity is Arity.MANY else other)
    return g.varied(cls, *operands)


def _with(shape: Sequence[int], axis: Any, size: int) -> list[Any]:
    shape = list(shape)
    shape[axis] = size
    return shape


# Element-wise ops


@recipe(ge.Unary, ge.HardSigmoid, ge.FillLike, ge.Identity, ge.TensorMove, ge.NonZero)
def _unary(g: Maker, cls: Any) -> list[Tensor]:
    return g.varied(cls, _first(g, cls))


@recipe(ge.Cast)
def _cast(g: Maker, cls: Any) -> list[Tensor]:
    return g.results(cls, g.some(), dst_type=g.pick(COMPUTED_TYPES))


@recipe(ge.Binary)
def _binary(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    y = g.partner(x, g.any_dtype(NUMBER) if cls is ge.Pow and g.chance(0.2) else None)
    return g.results(cls, *((x, y) if g.chance(0.7) else (y, x)))


@recipe(ge.FusedMulAdd)
def _fused_mul_add(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    return g.results(cls, x, g.partner(x), g.partner(x))


@recipe(ge.Variadic)
def _variadic(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    return g.results(cls, [x, *(g.partner(x) for _ in range(g.number(0, 3)))])


@recipe(ge.ClipByValue)
def _clip(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    shape = () if g.chance(0.7) else g.narrower(x.shape)
    return g.results(cls, x, g.tensor(shape, x.dtype, 0.8), g.tensor(shape, x.dtype, 0.8))


@recipe(ge.PRelu)
def _prelu(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    return g.varied(cls, x, g.weights(g.pick([x.shape[1:2], g.narrower(x.shape)]), x.dtype))


@recipe(ge.BiasAdd)
def _bias_add(g: Maker, cls: Any) -> list[Tensor]:
    x, layout = _first(g, cls, 2), g.choice(cls, "data_format")
    bias = g.weights([x.shape[-1 if layout.endswith("C") else 1]], x.dtype)
    return g.results(cls, x, bias, data_format=layout)


@recipe(ge.Select, ge.SelectV2, ge.MaskedFill)
def _select(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some()
    if cls is ge.Select:
        condition = g.tensor(g.pick([(), x.shape[:1], x.shape]), DType.BOOL)
        return g.results(cls, condition, x, g.tensor(x.shape, x.dtype))
    mask = g.op(ge.Less, x, g.partner(x)) if g.chance(0.4) else g.partner(x, DType.BOOL)
    if cls is ge.MaskedFill:
        return g.results(cls, x, mask, g.tensor((), x.dtype))
    return g.results(cls, mask, x, g.partner(x))


# Views and movement


@recipe(ge.Movement)
def _movement(g: Maker, cls: Any) -> list[Tensor]:
    """Serves a new op that has one operand, and no required integer but `axis`."""
    x = _first(g, cls, 1)
    return g.varied(cls, x, **{"axis": g.axis(x.rank)} if "axis" in cls.prototype.attrs else {})


@recipe(ge.Reshape)
def _reshape(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some()
    if x.rank and g.chance(0.15):
        axis = g.number(0, x.rank - 1)
        return g.results(cls, x, g.factors(x.shape[axis], 2), axis=axis, num_axes=1)
    shape = g.factors(x.array.size, g.number(0, 4))
    if 0 in shape:
        return [g.reshaped(x, shape)]
    shape = [0 if x.shape[i : i + 1] == (n,) and g.chance(0.5) else n for i, n in enumerate(shape)]
    return g.results(cls, x, _with(shape, g.axis(len(shape)), -1) if g.chance(0.5) else shape)


@recipe(ge.Flatten)
def _flatten(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some()
    return g.results(cls, x, axis=g.number(-x.rank, x.rank))


@recipe(ge.Squeeze, ge.SqueezeV3)
def _squeeze(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some()
    axes = [axis for axis in g.axes(x.rank) if x.shape[axis] == 1]
    return g.results(cls, x, axis=axes) if cls is ge.Squeeze else g.results(cls, x, axes or None)


@recipe(ge.Unsqueeze, ge.UnsqueezeV3, ge.ExpandDims)
def _unsqueeze(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(most=4)
    if cls is ge.ExpandDims:
        return g.results(cls, x, g.axis(x.rank + 1))
    count = g.number(1, 2)
    axes = g.axes(x.rank + count, count)[:count]
    return g.results(cls, x, axes=axes) if cls is ge.Unsqueeze else g.results(cls, x, axes)


@recipe(ge.Transpose, ge.TransposeD)
def _transpose(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    perm = g.rng.permutation(x.rank).tolist()
    return g.results(cls, x, perm) if cls is ge.Transpose else g.results(cls, x, perm=perm)


@recipe(ge.TransData)
def _trans_data(g: Maker, cls: Any) -> list[Tensor]:
    return g.varied(cls, g.some(least=4, most=4))


@recipe(ge.Expand)
def _expand(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(most=4)
    shape = [g.size() if n == 1 else n for n in (1, *x.shape)[g.chance(0.5) :]]
    return g.results(cls, x, g.narrower(shape) if g.chance(0.3) else shape)


@recipe(ge.Tile)
def _tile(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    return g.results(cls, x, g.numbers(x.rank, 1 - g.has_empties, 3))


@recipe(ge.DepthToSpace, ge.SpaceToDepth)
def _blocks(g: Maker, cls: Any) -> list[Tensor]:
    x, size = g.some(least=4, most=4), g.number(1, 3)
    layout = g.choice(cls, "data_format")
    repeats = [1, size**2, 1, 1] if cls is ge.DepthToSpace else [1, 1, size, size]
    x = g.op(ge.Tile, x, [*reorder(repeats, "NCHW", layout)])
    return g.varied(cls, x, block_size=size, data_format=layout)


@recipe(ge.Trilu)
def _trilu(g: Maker, cls: Any) -> list[Tensor]:
    return g.results(cls, g.some(least=2), g.pick([None, g.number(-4, 4)]), upper=g.number(0, 1))


@recipe(ge.PadLike)
def _pad(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    least = -1 if g.chance(0.15) else 0
    pads = np.array([g.numbers(2, least, 3) if g.chance(0.5) else [0, 0] for _ in x.shape])
    if cls is ge.Pad:
        return g.results(cls, x, pads.tolist())
    fill, is_paired = g.tensor((), x.dtype, 0.8) if g.chance(0.5) else None, g.chance(0.5)
    flat = (pads if is_paired else pads.T).ravel().tolist()
    return g.varied(cls, x, flat, fill, paddings_contiguous=is_paired)


def concat(g: Maker, cls: Any, inputs: list[Tensor], axis: Any) -> list[Tensor]:
    if cls in (ge.ConcatD, ge.ConcatV2D):
        return g.results(cls, inputs, concat_dim=axis)
    return g.results(cls, *((axis, inputs) if cls is ge.Concat else (inputs, axis)))


@recipe(ge.ConcatLike)
def _concat(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    axis = g.axis(x.rank)
    shapes = [_with(x.shape, axis, g.pick([x.shape[axis], g.size()])) for _ in range(3)]
    inputs = [g.tensor(shape, x.dtype, 0.3) for shape in shapes[: g.number(0, 3)]]
    inputs.insert(g.number(0, len(inputs)), x)
    return concat(g, cls, inputs, axis)


@recipe(ge.Pack)
def _pack(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(most=4)
    others = (g.tensor(x.shape, x.dtype) for _ in range(g.number(0, 2)))
    return g.results(cls, [x, *others], axis=g.axis(x.rank + 1))


@recipe(ge.SplitLike)
def _split(g: Maker, cls: Any) -> list[Tensor]:
    x, count = g.some(least=1), g.number(1, 3)
    axis = g.axis(x.rank)
    if cls is ge.Unpack:
        fits(0 < x.shape[axis] <= 5)
        return g.results(cls, x, num=x.shape[axis], axis=axis)
    if cls is ge.Split:
        return g.varied(cls, axis, x, num_split=count)
    if cls is ge.SplitD:
        return g.results(cls, x, split_dim=axis, num_split=count)
    sizes = np.diff([0, *sorted(g.numbers(count - 1, 0, x.shape[axis])), x.shape[axis]]).tolist()
    sizes = _with(sizes, g.axis(count), -1) if g.chance(0.2) else sizes
    if cls is ge.SplitV:
        return g.results(cls, x, sizes, axis, num_split=count)
    return g.results(cls, x, size_splits=sizes, split_dim=axis, num_split=count)


@recipe(ge.Slice)
def _slice(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    starts = [g.number(0, n // 2) for n in x.shape]
    rests = np.subtract(x.shape, starts).tolist()
    return g.results(cls, x, starts, [g.pick([-1, g.number(min(n, 1), n)]) for n in rests])


@recipe(ge.StridedSlice, ge.StridedSliceV2)
def _strided_slice(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    axes = g.axes(x.rank, 1) if cls is ge.StridedSliceV2 else range(g.number(1, x.rank))
    rows = []
    for length in (x.shape[axis] for axis in axes):
        step = g.pick([1, 1, 1, 2, 3, -1, -2])
        low = g.pick([0, g.number(0, length // 2), -length - 2, -2])
        high = g.pick([length, g.number(length // 2, length), -1, 2**31 - 2])
        rows.append((low, high, step) if step > 0 else (high, low, step))
    dtype = g.pick([DType.I32, DType.I64])
    begin, end, steps = (g.ints(column, dtype) for column in zip(*rows, strict=True))
    if cls is ge.StridedSliceV2:
        return g.results(cls, x, begin, end, g.ints(axes, dtype), steps)
    masks = {name: g.number(0, 2 ** len(rows) - 1) for name in cls.prototype.attrs if g.chance(0.2)}
    return g.results(cls, x, begin, end, steps, **masks)


# Indexing


def _indices(g: Maker, shape: Sequence[int], lengths: Any) -> Tensor:
    """Within `lengths`, which broadcasts to the shape."""
    fits(np.all(lengths))
    low = np.negative(lengths) if g.chance(0.4) else 0
    return g.given(np.asarray(g.rng.integers(low, lengths, shape), g.pick([np.int32, np.int64])))


@recipe(ge.GatherLike)
def _gather(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1, most=4)
    batch = g.number(0, x.rank - 1) * g.chance(0.25)
    axis = batch if cls is ge.Gather else g.number(batch, x.rank - 1) - x.rank * g.chance(0.3)
    indices = _indices(g, [*x.shape[:batch], *g.shape(g.number(0, 2))], x.shape[axis])
    return g.results(cls, x, indices, *[axis] * (cls is not ge.Gather), batch_dims=batch)


@recipe(ge.GatherElements, ge.ScatterElements)
def _by_elements(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    axis = g.axis(x.rank)
    shape = _with([g.pick([n, g.number(min(n, 1), n)]) for n in x.shape], axis, g.number(1, 3))
    indices = _indices(g, shape, x.shape[axis])
    if cls is ge.GatherElements:
        return g.results(cls, x, indices, dim=axis)
    return g.varied(cls, x, indices, g.tensor(shape, x.dtype), axis=axis)


@recipe(ge.GatherNd, ge.TensorScatterUpdate)
def _by_rows(g: Maker, cls: Any) -> list[Tensor]:
    x = g.some(least=1)
    batch = g.number(0, x.rank - 1) * (cls is ge.GatherNd and g.chance(0.3))
    depth = g.number(1, x.rank - batch)
    outer = [*x.shape[:batch], *g.numbers(g.number(0, 2), 1 - g.has_empties, 3)]
    indices = _indices(g, [*outer, depth], x.shape[batch : batch + depth])
    if cls is ge.GatherNd:
        return g.results(cls, x, indices, batch_dims=batch)
    return g.varied(cls, x, indices, g.tensor([*outer, *x.shape[depth:]], x.dtype))


@recipe(ge.OneHot, ge.OnnxOneHot)
def _one_hot(g: Maker, cls: Any) -> list[Tensor]:
    depth = g.number(1, 9)
    x = _indices(g, g.shape(g.number(1, 3)), depth + 2)
    dtype = g.any_dtype()
    values = [g.tensor(shape, dtype) for shape in ([[], [1]] if cls is ge.OneHot else [[2]])]
    return g.results(cls, x, depth, *values, axis=g.axis(x.rank + 1))


@recipe(ge.HardMax)
def _hard_max(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1)
    return g.results(cls, x, axis=g.axis(x.rank))


# Tensors from sizes


@recipe(ge.Shape, ge.Size)
def _measure(g: Maker, cls: Any) -> list[Tensor]:
    part = {"start": g.number(-3, 2), "end": g.number(-2, 4)}
    part = part if cls is ge.Shape and g.chance(0.4) else {}
    return g.results(cls, g.some(), dtype=g.pick([DType.I32, DType.I64]), **part)


@recipe(ge.Fill)
def _fill(g: Maker, cls: Any) -> list[Tensor]:
    dims = g.op(ge.Shape, g.some()) if g.chance(0.5) else g.shape(g.number(0, 3))
    return g.results(cls, dims, g.tensor((), g.any_dtype(), 0.7))


@recipe(ge.Range)
def _range(g: Maker, cls: Any) -> list[Tensor]:
    dtype = g.any_dtype(NUMBER)
    unit, least = g.pick([1, 0.25]) if dtype.is_float else 1, 0 if dtype.is_unsigned else -9
    bounds = *g.numbers(2, least, 20), g.number(least // 3, 3)
    return g.varied(cls, *(g.given(np.array(n * unit, dtype.numpy), 0.9) for n in bounds))


# Reductions


@recipe(ge.ReduceByOperand)
def _reduce(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    return g.varied(cls, x, g.axes(x.rank))


@recipe(ge.ReduceByAttribute)
def _reduce_by_attribute(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls)
    return g.varied(cls, x, axes=g.axes(x.rank))


@recipe(ge.SoftmaxLike)
def _softmax(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1)
    return g.varied(cls, x, axes=g.axes(x.rank, 1) if g.chance(0.2) else [g.axis(x.rank)])


@recipe(ge.ArgExtreme, ge.Cumulative)
def _along_axis(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1)
    return g.varied(cls, x, g.axis(x.rank))


@recipe(ge.TopKV2)
def _top_k(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1)
    axis = g.axis(x.rank)
    return g.varied(cls, x, g.number(0, x.shape[axis]), dim=axis, sorted=True)


@recipe(ge.GlobalAveragePool)
def _global_pool(g: Maker, cls: Any) -> list[Tensor]:
    return g.results(cls, _first(g, cls, 3))


@recipe(ge.RecurrentLayer)
def _recurrent(g: Maker, cls: Any) -> list[Tensor]:
    x, hidden, direction = _first(g, cls, 3, 3), g.number(1, 20), g.choice(cls, "direction")
    fits(x.array.size and np.all(np.abs(x.array.astype(float)) < 100))  # or errors grow each step
    (steps, batch, width), count, rows = (
        x.shape,
        1 + (direction == "bidirectional"),
        cls.gates * hidden,
    )

    def small(*shape: int) -> Tensor:
        return g.given(g.rng.normal(0, 0.3, (count, *shape)).astype(x.dtype.numpy), 0.8)

    lengths = g.given(np.array(g.numbers(batch, 0, steps), np.int32), 1)
    others = [
        small(2 * rows),
        lengths,
        small(batch, hidden),
        small(batch, hidden),
        small(3 * hidden),
    ]
    given = [each if g.chance(0.5) else None for each in others[: len(cls.prototype.inputs) - 3]]
    flags = {
        name: g.number(0, 1)
        for name in ("input_forget", "linear_before_reset")
        if name in cls.prototype.attrs
    }
    settings = {"hidden_size": hidden, "direction": direction, "clip": g.pick([-1.0, 0.5])}
    return g.varied(cls, x, small(rows, width), small(rows, hidden), *given, **settings, **flags)


# Normalisations


@recipe(ge.LpNormalization)
def _lp_norm(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1)
    return g.results(cls, x, axis=g.axis(x.rank), p=g.number(1, 2))


@recipe(ge.LRN)
def _lrn(g: Maker, cls: Any) -> list[Tensor]:
    numbers = {"bias": g.pick([1.0, 2.0]), "alpha": 0.25, "beta": g.pick([0.5, 0.75, 1.0, 0.3])}
    return g.varied(cls, _first(g, cls, 4, 4), depth_radius=g.number(0, 3), **numbers)


def _channels(x: Tensor, layout: str) -> int:
    return x.shape[-1 if layout.endswith("C") else 1]


@recipe(ge.BatchNormLike)
def _batch_norm(g: Maker, cls: Any) -> list[Tensor]:
    x, layout = _first(g, cls, 2), g.choice(cls, "data_format")
    shape, dtype = [_channels(x, layout)], g.pick([x.dtype, x.dtype, DType.F32])
    variance = g.given(g.rng.uniform(0.3, 2, shape).astype(dtype.numpy), 0.9)
    vectors = [g.weights(shape, dtype) for _ in range(3)]
    mode = {"is_training": g.chance(0.3)} if cls is ge.BatchNorm else {}
    return g.varied(cls, x, *vectors, variance, data_format=layout, **mode)


@recipe(ge.GroupNormLike)
def _group_norm(g: Maker, cls: Any) -> list[Tensor]:
    x, layout = _first(g, cls, 3), g.choice(cls, "data_format")
    channels = _channels(x, layout)
    groups = {"num_groups": g.factors(channels, 2)[0]} if cls is ge.GroupNorm else {}
    gamma, beta = (g.weights([channels], x.dtype) for _ in range(2))
    return g.varied(cls, x, gamma, beta, data_format=layout, **groups)


@recipe(ge.LayerNormLike)
def _layer_norm(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1)
    axis = g.pick([-1, g.axis(x.rank)])
    gamma, beta, bias = (g.weights(x.shape[axis:], x.dtype) for _ in range(3))
    if cls is ge.RmsNorm:
        return g.varied(cls, x, gamma)
    if cls is ge.AddRmsNorm:
        return g.varied(cls, x, g.tensor(x.shape, x.dtype), gamma)
    if cls is ge.AddLayerNorm:
        return g.varied(cls, x, g.tensor(x.shape, x.dtype), gamma, beta, g.pick([bias, None]))
    if cls is ge.LayerNormV4:
        return g.varied(cls, x, list(x.shape[axis:]), g.pick([gamma, None]), g.pick([beta, None]))
    return g.varied(cls, x, gamma, beta, begin_norm_axis=axis, begin_params_axis=axis)


# Products


def _matrix(g: Maker, x: Tensor, swaps: Sequence[bool], batch: Sequence[int]) -> tuple[Tensor, int]:
    """A right operand for x, and how many columns the product has."""
    depth, columns = x.shape[-1 - (swaps[0] and x.rank > 1)], g.size()
    shape = [columns, depth] if swaps[1] else [depth, columns]
    return g.weights([*batch, *shape], x.dtype), columns


@recipe(ge.MatMulLike)
def _matmul(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1) if issubclass(cls, ge.BatchMatMul) else _first(g, cls, 2, 2)
    swaps = g.chance(0.25), g.chance(0.25)
    y, columns = _matrix(g, x, swaps, g.narrower(x.shape[:-2]))
    if g.chance(0.15):
        y = g.pick([x, g.weights(x.shape[-1:], x.dtype)])
    has_bias = cls is not ge.BatchMatMul and g.chance(0.3)
    bias = [g.weights([columns], x.dtype)] if has_bias else []
    return g.results(cls, x, y, *bias, **dict(zip(cls.prototype.attrs, swaps, strict=False)))


@recipe(ge.GEMM)
def _gemm(g: Maker, cls: Any) -> list[Tensor]:
    x, swaps = _first(g, cls, 2, 2), (g.chance(0.25), g.chance(0.25))
    y, columns = _matrix(g, x, swaps, [])
    c = g.tensor(g.narrower([x.shape[swaps[0]], columns]), x.dtype)
    factors = (g.weights((), x.dtype) for _ in range(2))
    return g.results(cls, x, y, c, *factors, transpose_a=swaps[0], transpose_b=swaps[1])


@recipe(ge.Einsum)
def _einsum(g: Maker, cls: Any) -> list[Tensor]:
    x = _first(g, cls, 1, 4)
    terms = ["abcd"[: x.rank]]
    sizes = dict(zip(terms[0], x.shape, strict=True)) | {"e": g.size(), "f": g.number(1, 3)}
    for _ in range(g.number(0, 2)):
        terms.append("".join(g.rng.choice([*sizes], g.number(1, 3), replace=g.chance(0.1))))
    inputs = [x, *(g.weights([sizes[label] for label in term], x.dtype) for term in terms[1:])]
    kept = "".join(label for label in g.rng.permutation(sorted({*"".join(terms)})) if g.chance(0.6))
    equation = f"{','.join(terms)}->{kept}"
    if "a" in kept and g.chance(0.2):
        equation = equation.replace("a", "...")
    return g.results(cls, inputs, equation=equation)


# Windows


def _per_axis(layout: str, entries: Sequence[int], others: int = 1) -> tuple[int, ...]:
    return reorder([others, *entries, others], channels_last(layout), layout)


def _image(g: Maker, cls: Any) -> tuple[Tensor, str, int]:
    layout = g.choice(cls, "data_format")
    return _first(g, cls, len(layout), len(layout)), layout, len(layout) - 2


def draw_convolution(g: Maker, cls: Any) -> tuple[Tensor, tuple[int, ...], int, dict[str, Any]]:
    """An input, the shape of its filter, the number of output channels, and the attributes."""
    x, layout, count = _image(g, cls)
    channels, order = _channels(x, layout), g.filter_layout(cls, layout)
    groups = g.pick([1, 1, channels, g.factors(channels, 2)[0]]) or 1
    width = g.pick([1, 2, g.size()]) if groups > 1 else g.size()
    window, strides = g.numbers(count, 1, g.pick([1, 3, 4])), g.numbers(count, 1, g.pick([1, 3]))
    attributes = {
        "strides": _per_axis(layout, strides),
        "dilations": _per_axis(layout, g.numbers(count, 1, g.pick([1, 1, 2]))),
        "pads": g.numbers(2 * count, 0, g.pick([0, 1, 2])),
        "groups": groups,
        "data_format": layout,
        "filter_format": order,
    }
    is_forward = issubclass(cls, ge.Convolution)
    ends = (width * groups, channels // groups) if is_forward else (channels, width)
    shape = reorder([*ends, *window], f"NC{spatial_axes(layout)}", order)
    return x, shape, width * groups, attributes


@recipe(ge.ConvLike, ge.ConvTransposeLike)
def _convolution(g: Maker, cls: Any) -> list[Tensor]:
    x, shape, outputs, attributes = draw_convolution(g, cls)
    filter, layout = g.weights(shape, x.dtype), attributes["data_format"]
    bias = g.weights([outputs], x.dtype) if g.chance(0.5) else None
    if issubclass(cls, ge.ConvLike):
        return g.varied(cls, x, filter, bias, **attributes)
    strides = reorder(attributes["strides"], layout, spatial_axes(layout))
    extras = _per_axis(layout, [g.number(0, stride - 1) for stride in strides], 0)
    return g.results(cls, [0] * x.rank, x, filter, bias, output_padding=extras, **attributes)


@recipe(ge.Pool)
def _pool(g: Maker, cls: Any) -> list[Tensor]:
    x, layout, count = _image(g, cls)
    window = g.numbers(count, 1, 3)
    ksize: Any
    strides: Any = g.numbers(count, 1, g.pick([1, 2, 3]))
    dilations = _per_axis(layout, g.numbers(count, 1, g.pick([1, 1, 2])))
    pads = [g.number(0, size - 1) for size in window for _ in range(2)]
    if cls is ge.AvgPool1D:
        ksize, strides, pads = window[-1], strides[-1], pads[-2:]
        dilations = _per_axis(layout.replace("H", ""), [max(dilations)])
    elif count == 3 and g.chance(0.3):
        ksize = window
    else:
        ksize, strides = _per_axis(layout, window), _per_axis(layout, strides)
    optional = {
        "pads": pads,
        "dilations": dilations,
        "dilation": dilations,
        "divisor_override": g.pick([0, 0, 0, 0, 3]),
        "global_pooling": g.chance(0.05),
    }
    return g.varied(
        cls,
        x,
        ksize=ksize,
        strides=strides,
        data_format=layout,
        **{name: value for name, value in optional.items() if name in cls.prototype.attrs},
    )


@recipe(ge.AdaptiveAvgPool2d)
def _adaptive_pool(g: Maker, cls: Any) -> list[Tensor]:
    return g.results(cls, _first(g, cls, 3, 4), output_size=g.numbers(2, 1, 4))


@recipe(ge.Resize)
def _resize(g: Maker, cls: Any) -> list[Tensor]:
    x, mode = _first(g, cls, 4, 4), g.choice(cls, "coordinate_transformation_mode")
    region = [0, 0, 0.125, -0.25, 1, 1, 0.75, 1.125]
    roi = g.const(region, DType.F32) if mode == "tf_crop_and_resize" else None
    target: tuple[Any, Any]
    if g.chance(0.5):
        scales = [1, 1, *(g.pick([0.5, 0.75, 1, 1.5, 2, 3]) for _ in range(2))]
        target = g.const(scales, DType.F32), None
    else:
        target = None, [*x.shape[:2], *g.numbers(2, 1, 9)]
    kind = g.choice(cls, "mode")
    flags = {"mode": kind, "antialias": int(g.chance(0.2))}
    flags["exclude_outside"] = int(g.chance(0.3))
    flags |= {"keep_aspect_ratio_policy": "stretch", "cubic_coeff_a": g.pick([-0.75, -0.5])}
    return g.varied(cls, x, roi, *target, coordinate_transformation_mode=mode, **flags)


@recipe(ge.ResizeNearestNeighborV2)
def _resize_nearest(g: Maker, cls: Any) -> list[Tensor]:
    return g.varied(cls, _first(g, cls, 4, 4), g.numbers(2, 1, 9))

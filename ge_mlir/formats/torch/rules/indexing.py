"""Gathering, scattering, joining and padding."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from operator import attrgetter
from typing import Any

from ge_mlir.building.promotion import joined as joined_type
from ge_mlir.building.values import Extent, Operand, Tracer, equal, greatest, lifted, op, where
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.formats.torch.moves import (
    broadcast_together,
    count_of,
    expanded,
    filled,
    joined,
    permuted,
    positions,
    reshaped,
    sliced,
    squeezed,
    taken,
    unsqueezed,
)
from ge_mlir.formats.torch.rules.arithmetic import scaled
from ge_mlir.formats.torch.rules.reductions import nonzero
from ge_mlir.formats.torch.table import ResultLayout, Unsupported, rule, unsupported_if
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import normal_axes, normal_axis

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class FloatIndices(GeError):
    """Indices that are floats, perhaps only because an input's type had to be guessed."""

    input: str | None = None
    """The input whose elements they are."""


def _indices(x: Tracer) -> Tracer:
    if not x.dtype.is_integer:
        error, source = FloatIndices(f"expected indices that are integers, found {x.spec}"), x.ssa
        while isinstance(move := source.owner, ge.View | ge.Movement | ge.GatherLike):
            source = move.operands[0]
        error.input = x.builder.input_names.get(source)
        raise error
    return x if x.dtype is DType.I32 else x.to(DType.I64)


def from_the_front(x: Tracer) -> Tracer:
    """Indices with the negative ones put out of range: ge's ops would wrap them around."""
    x = _indices(x)
    return where(x < 0, x.dtype.bounds[0], x)


@rule("embedding", ResultLayout.DENSE)
def _embedding(
    weight: Tracer,
    indices: Tracer,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tracer:
    return taken(weight, 0, from_the_front(indices))


@rule("index_select", ResultLayout.DENSE)
def _index_select(x: Tracer, dim: int, index: Tracer) -> Tracer:
    index = from_the_front(index if index.rank else unsqueezed(index, 0))
    return taken(x, x.axis(dim), index) if x.rank else x


def _as_vector(x: Tracer) -> Tracer:
    return x if x.rank else unsqueezed(x, 0)


@rule("gather", ResultLayout.DENSE)
def _gather(x: Tracer, dim: int, index: Tracer, sparse_grad: bool = False) -> Tracer:
    if index.spec.size == 0:
        return filled(x.constant(0), index.shape)
    y = op(ge.GatherElements, _as_vector(x), _as_vector(from_the_front(index)), dim=x.axis(dim))
    return y if index.rank else squeezed(y, 0)


@rule("scatter")
def _scatter(
    x: Tracer,
    dim: int,
    index: Tracer,
    src: Tracer | None = None,
    value: Tracer | None = None,
    reduce: str | None = None,
) -> Tracer:
    if index.spec.size == 0:
        return x
    index = _as_vector(from_the_front(index))
    if src is None:
        assert value is not None
        updates = filled(value.to(x.dtype), index.shape)
    else:
        updates = _as_vector(src)
        for axis, size in enumerate(index.shape):
            if index.dims[axis] != updates.dims[axis]:
                updates = sliced(updates, axis, 0, size)
    reduction = {None: "none", "multiply": "mul"}.get(reduce, reduce)
    y = op(ge.ScatterElements, _as_vector(x), index, updates, axis=x.axis(dim), reduction=reduction)
    return y if x.rank else squeezed(y, 0)


@rule("scatter_add")
def _scatter_add(x: Tracer, dim: int, index: Tracer, src: Tracer) -> Tracer:
    return _scatter(x, dim, index, src, reduce="add")


@rule("max_unpool2d max_unpool3d")
def _unpool(
    x: Tracer,
    indices: Tracer,
    output_size: Sequence[Extent],
    stride: Any = None,
    padding: Any = None,
) -> Tracer:
    planes = x.shape[: x.rank - len(output_size)]
    zeros = filled(x.constant(0), [*planes, count_of(output_size)])
    flat = [*planes, count_of(x.shape[len(planes) :])]
    y = _scatter(zeros, -1, reshaped(indices, flat), reshaped(x, flat))
    return reshaped(y, [*planes, *output_size])


@rule("multilabel_margin_loss multilabel_margin_loss_forward")
def _multilabel_loss(x: Tracer, target: Tracer, reduction: int = 1) -> Tracer:
    """Refuse this loss: torch's decomposition counts negative targets, which its kernel skips."""
    raise Unsupported


@rule("scatter_reduce")
def _scatter_reduce(
    x: Tracer, dim: int, index: Tracer, src: Tracer, reduce: str, include_self: bool = True
) -> Tracer:
    unsupported_if(x.dtype is DType.BOOL, "of booleans")
    require(reduce in _REDUCTIONS, f"one of the reductions {', '.join(_REDUCTIONS)}", repr(reduce))
    start = x
    if not include_self:
        limits = (
            (-inf, inf) if x.dtype.is_float else attrgetter("min", "max")(np.iinfo(x.dtype.numpy))
        )
        neutral = {"prod": 1, "amax": limits[0], "amin": limits[1]}.get(reduce, 0)
        start = _scatter(x, dim, index, value=x.constant(neutral))
    y = _scatter(start, dim, index, src, reduce=_REDUCTIONS[reduce])
    if reduce != "mean":
        return y
    counts = filled(x.constant(include_self), x.shape)
    counts = greatest(_scatter(counts, dim, index, value=x.constant(1), reduce="add"), 1)
    return y / counts if x.dtype.is_float else y // counts


def _is_mask(index: Tracer) -> bool:
    return index.dtype in (DType.BOOL, DType.U8)


class _Picks:
    """The tensors in an advanced index, such as `x[:, i, mask]`, and the axes that they pick on."""

    def __init__(self, x: Tracer, indices: Sequence[Tracer | None]) -> None:
        per_axis: list[Tracer | None] = []
        for index in indices:
            if index is None or not _is_mask(index):
                per_axis.append(None if index is None else _indices(index))
                continue
            unsupported_if(index.rank == 0, "by a mask of rank 0")
            covered = x.spec.with_shape(x.dims[len(per_axis) :][: index.rank])
            require(
                covered.agrees_with(x.spec.with_shape(index.dims)),
                f"a mask for {covered}",
                index.spec,
            )
            places = nonzero(index)
            per_axis += [taken(places, 1, axis) for axis in range(index.rank)]
        require(len(per_axis) <= x.rank, f"at most {x.rank} indices", len(per_axis))
        self.axes = [axis for axis, index in enumerate(per_axis) if index is not None]
        self.indices = [index for index in per_axis if index is not None]
        unsupported_if(not self.axes, "without any index")
        self.order = self.axes + [axis for axis in range(x.rank) if axis not in self.axes]
        """The axes of x with the picked ones first."""

    def coordinates(self) -> Tracer:
        together = broadcast_together([index.to(DType.I64) for index in self.indices])
        return op(ge.Pack, tuple(together), axis=together[0].rank, N=len(together))

    def placement(self, rank: int) -> list[int]:
        """How a result with the picks first is permuted: adjacent ones stay in place."""
        picks = rank - len(self.order) + len(self.axes)
        before = self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0
        return [*range(picks, picks + before), *range(picks), *range(picks + before, rank)]


@rule("index _unsafe_index", ResultLayout.UNKNOWN)
def _index(x: Tracer, indices: Sequence[Tracer | None]) -> Tracer:
    picks = _Picks(x, indices)
    if len(picks.axes) == 1:
        return taken(x, picks.axes[0], picks.indices[0])
    y = op(ge.GatherNd, permuted(x, picks.order), picks.coordinates())
    return permuted(y, picks.placement(y.rank))


@rule("masked_select", ResultLayout.DENSE)
def _masked_select(x: Tracer, mask: Tracer) -> Tracer:
    x, mask = broadcast_together([_as_vector(x), mask])
    return _index(x, [mask])


@rule("index_put _index_put_impl _unsafe_index_put")
def _index_put(
    x: Tracer,
    indices: Sequence[Tracer | None],
    values: Tracer,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tracer:
    values = values.to(x.dtype)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(given[0][1]) and values.spec.size == 1:
        (axis, mask), value = given[0], reshaped(values, [])
        mask = unsqueezed(mask, *range(mask.rank, x.rank - axis))
        return where(mask, x + value if accumulate else value, x)
    picks = _Picks(x, indices)
    data, coordinates = permuted(x, picks.order), picks.coordinates()
    shape = [*coordinates.shape[:-1], *data.shape[len(picks.axes) :]]
    placement = picks.placement(len(shape))
    values = squeezed(values, *range(values.rank - len(shape)))
    updates = permuted(expanded(values, [shape[axis] for axis in placement]), _inverse(placement))
    reduction = "add" if accumulate else "none"
    y = op(ge.TensorScatterUpdate, data, coordinates, updates, reduction=reduction)
    return permuted(y, _inverse(picks.order))


def _put_along(x: Tracer, dim: int, index: Tracer, source: Tracer, *, accumulate: bool) -> Tracer:
    indices = [*[None] * x.axis(dim), _as_vector(_indices(index))]
    y = _index_put(_as_vector(x), indices, source, accumulate)
    return y if x.rank else squeezed(y, 0)


@rule("index_add")
def _index_add(x: Tracer, dim: int, index: Tracer, source: Tracer, alpha: Operand = 1) -> Tracer:
    return _put_along(x, dim, from_the_front(index), scaled(source, alpha), accumulate=True)


@rule("index_copy")
def _index_copy(x: Tracer, dim: int, index: Tracer, source: Tracer) -> Tracer:
    return _put_along(x, dim, from_the_front(index), source, accumulate=False)


@rule("index_fill")
def _index_fill(x: Tracer, dim: int, index: Tracer, value: Tracer) -> Tracer:
    return _put_along(x, dim, index, value, accumulate=False)


def _inverse(order: Sequence[int]) -> list[int]:
    return np.argsort(order).tolist()


@rule("one_hot", ResultLayout.DENSE)
def _one_hot(x: Tracer, num_classes: Extent = -1) -> Tracer:
    if num_classes == -1:
        num_classes = op(ge.ReduceMax, x, list(range(x.rank))) + 1
    classes = positions(x, num_classes)
    # Reading the classes makes one that is out of range an error.
    return equal(unsqueezed(taken(classes, 0, from_the_front(x)), -1), classes).to(DType.I64)


def _in_one_type(tensors: Sequence[Tracer]) -> list[Tracer]:
    require(tensors, "at least 1 tensor", 0)
    dtype = joined_type(x.dtype for x in tensors)
    return [x.to(dtype) for x in tensors]


@rule("cat concat concatenate")
def _cat(tensors: Sequence[Tracer], dim: int = 0) -> Tracer:
    tensors = _in_one_type(tensors)
    parts = [x for x in tensors if x.dims != (0,)]  # an empty vector joins any rank
    return joined(parts, normal_axis(dim, parts[0].rank)) if parts else tensors[0]


@rule("stack")
def _stack(tensors: Sequence[Tracer], dim: int = 0) -> Tracer:
    parts = _in_one_type(tensors)
    return op(ge.Pack, tuple(parts), axis=normal_axis(dim, parts[0].rank + 1), N=len(parts))


@rule("repeat", ResultLayout.DENSE)
def _repeat(x: Tracer, repeats: Sequence[Extent]) -> Tracer:
    require(len(repeats) >= x.rank, f"at least {x.rank} repeats", len(repeats))
    x = unsqueezed(x, *range(len(repeats) - x.rank))
    return op(ge.Tile, x, list(repeats)) if repeats else x


@rule("flip")
def _flip(x: Tracer, dims: Sequence[int]) -> Tracer:
    for axis in normal_axes(dims, x.rank) if x.rank else ():
        x = sliced(x, axis, -1, -END, -1)
    return x


@rule("roll")
def _roll(x: Tracer, shifts: Sequence[Extent] | Extent, dims: Sequence[int] | int = ()) -> Tracer:
    amounts = shifts if isinstance(shifts, Sequence) else [shifts]
    if not (axes := dims if isinstance(dims, Sequence) else [dims]):
        return reshaped(_roll(reshaped(x, [count_of(x.shape)]), amounts, [0]), x.shape)
    require(len(amounts) == len(axes), f"{len(axes)} shifts", len(amounts))
    for shift, axis in zip(amounts, map(x.axis, axes), strict=True):
        length = x.size(axis)
        first = -shift % greatest(length, 1)
        if isinstance(first, Tracer):
            x = taken(x, axis, (positions(x, length) + first) % greatest(length, 1))
        elif first:
            x = joined([sliced(x, axis, first), sliced(x, axis, 0, first)], axis)
    return x


@rule("tril")
def _tril(x: Tracer, diagonal: Extent = 0) -> Tracer:
    return op(ge.Trilu, x, diagonal, upper=0)


@rule("triu")
def _triu(x: Tracer, diagonal: Extent = 0) -> Tracer:
    return op(ge.Trilu, x, diagonal, upper=1)


@rule("pad constant_pad_nd")
def _pad(
    x: Tracer, pad: Sequence[Extent], mode: str = "constant", value: Operand | None = None
) -> Tracer:
    require(len(pad) % 2 == 0 and len(pad) <= 2 * x.rank, f"up to {x.rank} pairs of pads", len(pad))
    require(mode in _PAD_MODES, f"one of the modes {', '.join(_PAD_MODES)}", repr(mode))
    pairs = [(0, 0)] * (x.rank - len(pad) // 2) + [*zip(pad[::2], pad[1::2], strict=True)][::-1]
    cuts = [[min(n, 0) if isinstance(n, int) else 0 for n in pair] for pair in pairs]
    amounts = [max(n, 0) if isinstance(n, int) else n for pair in pairs for n in pair]

    def cropped(x: Tracer) -> Tracer:
        for axis, (before, after) in enumerate(cuts):
            x = sliced(x, axis, -before, after or END)
        return x

    if mode != "constant":
        if any(map(any, cuts)) and mode == "circular":
            raise Unsupported("circular, with a negative amount")
        return cropped(op(ge.PadV3, x, amounts, mode=_PAD_MODES[mode]))
    fill = None if value is None else lifted(x.builder, value).to(x.dtype)
    return cropped(op(ge.PadV3, x, amounts, fill)) if x.rank else x


@rule("reflection_pad1d reflection_pad2d reflection_pad3d")
def _reflection_pad(x: Tracer, padding: Sequence[Extent]) -> Tracer:
    return _pad(x, padding, "reflect")


@rule("replication_pad1d replication_pad2d replication_pad3d")
def _replication_pad(x: Tracer, padding: Sequence[Extent]) -> Tracer:
    return _pad(x, padding, "replicate")

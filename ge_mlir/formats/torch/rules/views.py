"""Ops whose result shares its operand's memory, and the copies and casts beside them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from ge_mlir.building.values import (
    Extent,
    Tracer,
    equal,
    folded,
    greatest,
    least,
    where,
)
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.memory import SAME, Alias
from ge_mlir.formats.torch.moves import (
    along,
    count_of,
    expanded,
    joined,
    permuted,
    positions,
    reshaped,
    sliced,
    squeezed,
    swapped,
    taken,
    unsqueezed,
)
from ge_mlir.formats.torch.table import Unsupported, rule, unsupported_if
from ge_mlir.support.errors import counted, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div, normal_axes, normal_axis


def _reshaping(read: Callable[[Tracer], Tracer], *, may_copy: bool = False) -> Alias:
    return Alias(read, lambda old, new: reshaped(new, old.shape), may_copy)


@rule("view _unsafe_view")
def _view(x: Tracer, size: Sequence[Extent]) -> Alias:
    return _reshaping(lambda x: reshaped(x, size))


@rule("view_as")
def _view_as(x: Tracer, other: Tracer) -> Alias:
    return _view(x, other.shape)


@rule("reshape")
def _reshape(x: Tracer, shape: Sequence[Extent]) -> Alias:
    return replace(_view(x, shape), may_copy=True)


@rule("reshape_as")
def _reshape_as(x: Tracer, other: Tracer) -> Alias:
    return _reshape(x, other.shape)


@rule("flatten")
def _flatten(x: Tracer, start_dim: int = 0, end_dim: int = -1) -> Alias:
    shape, start, end = x.shape, x.axis(start_dim), x.axis(end_dim) + 1
    require(start < end, "'start_dim' to come before 'end_dim'", f"{start_dim} and {end_dim}")
    return _reshape(x, [*shape[:start], count_of(shape[start:end]), *shape[end:]])


@rule("unflatten")
def _unflatten(x: Tracer, dim: int, sizes: Sequence[Extent]) -> Alias:
    shape, axis = x.shape, x.axis(dim)
    rest = count_of([size for size in sizes if size != -1])
    parts = [shape[axis] // rest if size == -1 else size for size in sizes]
    return _view(x, [*shape[:axis], *parts, *shape[axis + 1 :]])


@rule("unsqueeze")
def _unsqueeze(x: Tracer, dim: int) -> Alias:
    return _reshaping(lambda x: unsqueezed(x, dim))


@rule("squeeze")
def _squeeze(x: Tracer, dim: Sequence[int] | int | None = None) -> Alias:
    if x.rank == 0:
        return SAME
    axes = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    for axis in map(x.axis, axes):
        if not isinstance(x.dims[axis], int):
            message = f"squeeze() would drop the dynamic axis {axis}, and a graph's ranks are fixed"
            check(x.builder, ~equal(x.size(axis), 1), message)
    return _reshaping(lambda y: squeezed(y, *(axis for axis in axes if x.dims[axis] == 1)))


@rule("permute")
def _permute(x: Tracer, dims: Sequence[int]) -> Alias:
    inverse = np.argsort(normal_axes(dims, x.rank)).tolist()
    return Alias(lambda x: permuted(x, dims), lambda _, new: permuted(new, inverse))


@rule("transpose")
def _transpose(x: Tracer, dim0: int, dim1: int) -> Alias:
    return Alias(lambda x: swapped(x, dim0, dim1), lambda _, new: swapped(new, dim0, dim1))


@rule("t numpy_T")
def _reverse_axes(x: Tracer) -> Alias:
    return _permute(x, range(x.rank)[::-1])


@rule("mT")
def _matrix_transpose(x: Tracer) -> Alias:
    return _transpose(x, -2, -1)


@rule("expand broadcast_to")
def _expand(x: Tracer, size: Sequence[Extent], implicit: bool = False) -> Alias:
    require(len(size) >= x.rank, f"at least {x.rank} sizes", len(size))
    shape = [x.size(axis) if n == -1 else n for axis, n in enumerate(size, -len(size))]
    if not any(isinstance(n, Tracer) for n in shape) and count_of(shape) == x.spec.size:
        return _reshaping(lambda x: expanded(x, shape))
    return Alias(lambda x: expanded(x, shape), None)


@rule("expand_as")
def _expand_as(x: Tracer, other: Tracer) -> Alias:
    return _expand(x, other.shape)


def _clamped(bound: Extent, length: Extent) -> Extent:
    if isinstance(bound, Tracer):
        bound = where(bound < 0, bound + length, bound)
    elif bound < 0:
        bound = bound + length
    return folded(least(greatest(bound, 0), length))  # type: ignore[return-value]


@rule("slice_scatter")
def _with_slice(
    x: Tracer,
    src: Tracer,
    dim: int = 0,
    start: Extent | None = None,
    end: Extent | None = None,
    step: int = 1,
) -> Tracer:
    axis, src = x.axis(dim), src.to(x.dtype)
    length = x.size(axis)
    first = _clamped(0 if start is None else start, length)
    last = greatest(first, _clamped(END if end is None else end, length))
    if src.dims[axis] == 0:
        return x
    if step == 1:
        before = [] if first == 0 else [sliced(x, axis, 0, first)]
        after = [] if last == x.dims[axis] else [sliced(x, axis, last)]
        return joined([*before, src, *after], axis) if before or after else src
    offsets = positions(x, length) - first
    is_inside = (offsets >= 0) & (offsets < last - first) & equal(offsets % step, 0)
    dilated = taken(src, axis, where(is_inside, offsets // step, 0))
    return where(along(is_inside, axis, x.rank), dilated, x)


@rule("slice")
def _slice(
    x: Tracer, dim: int = 0, start: Extent | None = None, end: Extent | None = None, step: int = 1
) -> Alias:
    require(step > 0, "a positive step", step)
    axis = normal_axis(dim, x.rank)
    bounds = 0 if start is None else start, END if end is None else end
    return Alias(
        lambda x: sliced(x, axis, *bounds, step),
        lambda old, new: _with_slice(old, new, axis, start, end, step),
    )


@rule("narrow")
def _narrow(x: Tracer, dim: int, start: Extent, length: Extent) -> Alias:
    whole = x.size(dim)
    first = _clamped(start, whole)
    if isinstance(size := x.dims[dim], int) and isinstance(first + length, int):
        require(0 <= length <= size - first, f"a length of at most {size - first}", length)
    fits = (start >= -whole) & (start <= whole) & (length >= 0) & (first + length <= whole)
    check(x.builder, fits, "narrow() reaches outside its axis")
    if isinstance(first, Tracer) and isinstance(length, int):  # its size stays static
        axis, view = x.axis(dim), _slice(x, dim, first, first + length)
        return replace(view, read=lambda x: taken(x, axis, positions(x, length) + first))
    return _slice(x, dim, first, first + length)


@rule("select_scatter")
def _with_element(x: Tracer, src: Tracer, dim: int, index: Extent) -> Tracer:
    axis = x.axis(dim)
    src = unsqueezed(src, axis)
    if isinstance(index, int):
        return _with_slice(x, src, axis, index, index + 1 or None)
    # Reading the position makes an index that is out of range an error.
    places = positions(x, x.size(axis))
    return where(along(equal(places, taken(places, 0, index)), axis, x.rank), src.to(x.dtype), x)


@rule("select")
def _select(x: Tracer, dim: int, index: Extent) -> Alias:
    axis = normal_axis(dim, x.rank)
    if isinstance(index, int) and isinstance(length := x.dims[axis], int):
        require(-length <= index < length, f"an index in [{-length}, {length - 1}]", index)
    return Alias(
        lambda x: taken(x, axis, index), lambda old, new: _with_element(old, new, axis, index)
    )


def _static_size(x: Tracer, dim: int) -> int:
    if not isinstance(size := x.size(dim), int):
        raise Unsupported("along a dynamic axis")
    return size


@rule("unbind")
def _unbind(x: Tracer, dim: int = 0) -> list[Alias]:
    return [_select(x, dim, index) for index in range(_static_size(x, dim))]


@rule("split_with_sizes unsafe_split_with_sizes")
def _split_with_sizes(x: Tracer, split_sizes: Sequence[Extent], dim: int = 0) -> list[Alias]:
    ends, length = [0, *accumulate(split_sizes)], x.size(dim)
    if isinstance(ends[-1], int) and isinstance(length, int):
        require(ends[-1] == length, f"sizes that add up to {length}", list(split_sizes))
    check(x.builder, equal(ends[-1], length), "expected split()'s sizes to add up to the axis")
    return [_slice(x, dim, start, end) for start, end in pairwise(ends)]


@rule("split unsafe_split")
def _split(
    x: Tracer,
    split_size: Sequence[Extent] | Extent = (),
    dim: int = 0,
    split_sizes: Sequence[Extent] | None = None,
    pieces: int = 0,
) -> list[Alias]:
    if not isinstance(split_size, Tracer | int):
        return _split_with_sizes(x, split_size if split_sizes is None else split_sizes, dim)
    if pieces and not isinstance(x.size(dim) + split_size, int):
        last = x.size(dim) - split_size * (pieces - 1)
        fits = (last >= min(pieces - 1, 1)) & (last <= split_size)
        check(x.builder, fits, f"expected sizes that split() cuts into {counted(pieces, 'piece')}")
        ends = [split_size * index for index in range(pieces)]
        return [_slice(x, dim, start, end) for start, end in pairwise([*ends, None])]
    if isinstance(split_size, Tracer):
        raise Unsupported("into a number of pieces that is known only at run time")
    if not (length := _static_size(x, dim)):
        return [SAME]
    require(split_size > 0, "a positive size", split_size)
    return [_slice(x, dim, start, start + split_size) for start in range(0, length, split_size)]


@rule("chunk unsafe_chunk")
def _chunk(x: Tracer, chunks: int, dim: int = 0, pieces: int = 0) -> list[Alias]:
    require(chunks > 0, "a positive number of chunks", chunks)
    if pieces and isinstance(size := x.size(dim), Tracer):
        return _split(x, (size + chunks - 1) // chunks, dim, pieces=pieces)
    length = _static_size(x, dim)
    return _split(x, ceil_div(length, chunks), dim) if length else [SAME] * chunks


@rule("unfold")
def _unfold(x: Tracer, dimension: int, size: int, step: int) -> Alias:
    unsupported_if(x.rank == 0, "of a tensor of rank 0")
    axis = x.axis(dimension)
    order = [each for each in range(x.rank + 1) if each != axis + 1] + [axis + 1]

    def read(x: Tracer) -> Tracer:
        starts = positions(x, (x.size(axis) - size) // step + 1) * step
        return permuted(taken(x, axis, unsqueezed(starts, 1) + positions(x, size)), order)

    return Alias(read, None)


@rule("diagonal")
def _diagonal(x: Tracer, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Alias:
    pair = normal_axes([dim1, dim2], x.rank)
    square = _permute(x, [*(axis for axis in range(x.rank) if axis not in pair), *pair])
    rows, columns = (_static_size(x, axis) for axis in pair)
    length = len(range(max(-offset, 0), min(rows, columns - offset)))
    start = offset if offset >= 0 else -offset * columns
    bounds = -1, start, start + length * (columns + 1), columns + 1

    def flat(x: Tracer) -> Tracer:
        y = square.read(x)
        return reshaped(y, [*y.shape[:-2], rows * columns])

    def write(old: Tracer, new: Tracer) -> Tracer:
        assert square.write is not None
        whole = _with_slice(flat(old), new, *bounds)
        return square.write(old, reshaped(whole, [*whole.shape[:-1], rows, columns]))

    return Alias(lambda x: sliced(flat(x), x.rank - 2, *bounds[1:]), write)


def _offsets(x: Tracer, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Array:
    steps = np.ix_(*(np.arange(n) * step for n, step in zip(size, stride, strict=True)))
    offsets = np.asarray(sum(steps, offset or 0), np.int64)
    count = count_of([_static_size(x, axis) for axis in range(x.rank)])
    unsupported_if(offsets.max(initial=-1) >= count or (offset or 0) < 0, "beyond its operand")
    return offsets


@rule("row_major::as_strided")
def _as_strided(
    x: Tracer, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Alias:
    """`as_strided` of an operand that is known to be row-major, with the offset from its start."""
    offsets = x.constant(_offsets(x, size, stride, storage_offset), DType.I64)
    return Alias(lambda x: taken(reshaped(x, [-1]), 0, offsets), None)


@rule("row_major::as_strided_scatter")
def _with_strided(
    x: Tracer,
    src: Tracer,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tracer:
    offsets = _offsets(x, size, stride, storage_offset).ravel()
    sources = np.full(x.spec.static_shape, -1)
    sources.flat[offsets] = np.arange(offsets.size)
    new = taken(reshaped(src, [-1]), 0, x.constant(sources, DType.I64)) if offsets.size else x
    return where(x.constant(sources >= 0, DType.BOOL), new.to(x.dtype), x)


@rule("diagonal_scatter")
def _with_diagonal(x: Tracer, src: Tracer, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tracer:
    write = _diagonal(x, offset, dim1, dim2).write
    assert write is not None
    return write(x, src)


@rule("alias detach lift_fresh resolve_conj resolve_neg cpu prim::data")
def _alias(x: Tracer) -> Alias:
    return replace(SAME)  # another tensor, on the same memory


@rule("contiguous")
def _contiguous(x: Tracer) -> Alias:
    return replace(SAME, may_copy=True)


@rule("clone lift_fresh_copy")
def _clone(x: Tracer) -> Tracer:
    return x


@rule("to type_as")
def _to(
    x: Tracer, dtype: DType | None = None, other: Tracer | None = None, copy: bool = False
) -> Tracer | Alias:
    dtype = dtype if other is None else other.dtype
    return SAME if dtype in (None, x.dtype) and not copy else x.to(dtype)


@rule("_to_copy prims::convert_element_type")
def _to_copy(x: Tracer, dtype: DType | None = None) -> Tracer:
    return x.to(dtype)


@rule("copy")
def _copy(x: Tracer, src: Tracer) -> Tracer:
    surplus = range(max(src.rank - x.rank, 0))
    return expanded(squeezed(src, *surplus).to(x.dtype), x.shape)

"""What is known about a tensor before it is computed, and the checks that shape rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import isqrt, prod
from typing import Any, TypeAlias, TypeVar, cast

from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.conditions import as_size, assume, differ, insist
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import (
    Dim,
    broadcast_size,
    cap_of,
    is_bound,
    larger,
    product,
    symbols_in,
    terms_of,
    unknown_size,
    unknown_value,
)

Shape: TypeAlias = tuple[Dim, ...]
SizeT = TypeVar("SizeT", int, Dim)
"""For arithmetic that gives numbers when it is given numbers."""

MAX_RANK = 64
"""NumPy's own limit."""

MAX_ELEMENTS = 1 << 40
"""In one tensor: more than any memory holds, and few enough that no byte offset overflows."""

MAX_TRACKED_VALUES = 2 * MAX_RANK
"""Integer tensors up to this size are tracked by value: enough for the paddings of any rank."""


@dataclass(frozen=True)
class Spec:
    """An element type and a shape; `shape` is None when the rank is unknown."""

    dtype: DType
    shape: Shape | None
    values: tuple[Dim, ...] | None = field(default=None, compare=False)
    """The elements of a small, static integer tensor, flattened, if any is known."""

    @staticmethod
    def of_array(array: Array) -> Spec:
        dtype = DType.from_numpy(array.dtype)
        tracked = not dtype.is_float and array.size <= MAX_TRACKED_VALUES
        return Spec(dtype, array.shape, tuple(map(int, array.ravel())) if tracked else None)

    def __str__(self) -> str:
        dims = ["*"] if self.shape is None else map(_dim_text, self.shape)
        return f"tensor<{'x'.join([*dims, str(self.dtype)])}>"

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    @property
    def is_sized(self) -> bool:
        """Whether a program can compute its shape: each dimension is static or bound."""
        return self.shape is not None and all(map(is_bound, self.shape))

    @property
    def static_shape(self) -> tuple[int, ...]:
        if not self.is_static:
            raise GeError(f"expected a static shape, found {self}")
        return cast(tuple[int, ...], self.shape)

    @property
    def size(self) -> Dim:
        return unknown_size() if self.shape is None else product(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.static_shape) * self.dtype.size

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The elements, if every one is known."""
        if self.values is None or not all(isinstance(value, int) for value in self.values):
            return None
        return cast(tuple[int, ...], self.values)

    def elements(self) -> tuple[Dim, ...] | None:
        """The elements, unknown ones as fresh symbols; None if even their number is unknown."""
        if self.values is not None:
            return self.values
        size = self.size
        if isinstance(size, int) and size <= MAX_TRACKED_VALUES:
            return tuple(unknown_value() for _ in range(size))
        return None

    def elements_of_static(self) -> tuple[Dim, ...]:
        """The elements of a tensor that is known to be small and static."""
        elements = self.elements()
        assert elements is not None
        return elements

    def with_shape(self, shape: Iterable[Dim] | None) -> Spec:
        """A tensor of the same element type, with other contents."""
        return Spec(self.dtype, None if shape is None else tuple(shape))

    def reshaped(self, shape: Iterable[Dim] | None) -> Spec:
        """The same elements in another shape."""
        spec = self.with_shape(shape)
        keeps_values = self.values is not None and spec.is_static
        return Spec(self.dtype, spec.shape, self.values) if keeps_values else spec

    def dims(self, rank: int, name: str) -> Shape:
        """The dimensions of port `name`, which must have this rank."""
        if self.shape is None:
            return unknown_shape(rank)
        require(len(self.shape) == rank, f"'{name}' to have rank {rank}", self)
        return self.shape

    def agrees_with(self, other: Spec) -> bool:
        """Whether both could describe the same tensor."""
        if self.dtype is not other.dtype:
            return False
        if self.shape is None or other.shape is None:
            return True
        return self.rank == other.rank and not any(map(differ, self.shape, other.shape))

    def refined_by(self, other: Spec) -> Spec:
        """Merge two descriptions of one tensor; this one's symbols win."""
        if self.shape is None or other.shape is None:
            return other if self.shape is None else self
        return self.reshaped(map(better_dim, self.shape, other.shape))

    def either(self, other: Spec) -> Spec:
        """The spec of a tensor that may be either of the two, as a branch's result is."""
        if self.shape is None or other.shape is None or self.rank != other.rank:
            return self.with_shape(None)
        pairs = zip(self.shape, other.shape, strict=True)
        return self.with_shape(a if a == b else unknown_size() for a, b in pairs)


def integers(values: Iterable[Dim]) -> Spec:
    """The spec of a vector that holds these numbers or formulas."""
    values = tuple(values)
    return Spec(DType.I64, (len(values),), values)


def mapped(function: Callable[..., Dim | None], result: Spec, *operands: Spec) -> Spec:
    """`result`, with what an element-wise function makes of the operands' known elements."""
    dtype = result.dtype
    if dtype.is_float or all(operand.values is None for operand in operands):
        return result
    size = result.size
    if not isinstance(size, int) or size > MAX_TRACKED_VALUES:
        return result
    if any(operand.dtype.is_float or operand.size not in (1, size) for operand in operands):
        return result

    columns = [(operand.elements_of_static() * size)[:size] for operand in operands]
    values = (_unwrapped(value, dtype) for value in map(function, *columns))
    return Spec(dtype, result.shape, tuple(values))


def _unwrapped(value: Dim | None, dtype: DType) -> Dim:
    """`value`, unless it may well wrap around in `dtype`, as formulas never do."""
    if value is None or isinstance(value, int):
        return value if value is not None and dtype.holds(value) else unknown_value()
    if dtype not in (DType.I32, DType.I64) or _is_like_a_hash(value, dtype):
        return unknown_value()
    _, greatest = dtype.bounds
    if dtype is DType.I32:
        if value.is_bound and not all(symbol.is_size for symbol in symbols_in(value)):
            return unknown_value()  # data, unlike a size, is often too large
        assume(greatest, "be at least", larger(value, -value))
    elif value.symbol is None:
        assume(greatest, "be at least", value)  # it can fail only by overflowing
    return value


def _is_like_a_hash(value: Dim, dtype: DType) -> bool:
    """Whether it has a larger coefficient, or a higher power, than arithmetic on sizes needs."""
    (_, greatest), highest_power = dtype.bounds, dtype.size // 4
    return any(
        abs(factor) > (isqrt(greatest) if monomial else greatest // 2)
        or any(monomial.count(symbol) > highest_power for symbol in monomial)
        for monomial, factor in terms_of(value).items()
    )


def picked(spec: Spec, positions: Sequence[Sequence[int]]) -> Spec:
    """The elements of a small, static tensor at the given positions of each axis."""
    elements, offsets = spec.elements_of_static(), [0]
    for stride, chosen in zip(dense_strides(spec.static_shape), positions, strict=True):
        offsets = [offset + stride * position for offset in offsets for position in chosen]
    return Spec(spec.dtype, tuple(map(len, positions)), tuple(elements[i] for i in offsets))


def sizes_in(spec: Spec, name: str) -> Shape | None:
    """The shape that the vector at port `name` holds as its elements."""
    spec.dims(1, name)
    entries = spec.elements()
    if entries is None:
        return None
    is_valid = all(entry >= 0 for entry in entries if isinstance(entry, int))
    require(is_valid, f"'{name}' to hold no negative size", shape_text(entries))
    return tuple(map(as_size, entries))


def unknown_shape(rank: int) -> Shape:
    return tuple(unknown_size() for _ in range(rank))


def shape_of_sizes(sizes: Iterable[int]) -> Shape:
    """A shape from sizes as files and users give them, where a negative one is unknown."""
    return tuple(unknown_size() if size < 0 else int(size) for size in sizes)


def sizes_of_shape(shape: Iterable[Dim]) -> list[int]:
    """A shape as integers, with -1 for each size that is not known."""
    return [dim if isinstance(dim, int) else -1 for dim in shape]


def better_dim(a: Dim, b: Dim) -> Dim:
    """The more useful of two dimensions that must be equal."""
    return b if isinstance(b, int) or (b.is_bound and not isinstance(a, int)) else a


def shape_text(shape: Iterable[Dim]) -> str:
    return f"[{', '.join(map(_dim_text, shape))}]"


def _dim_text(dim: Dim) -> str:
    return str(dim) if isinstance(dim, int) else "?"


def same_dtype(*specs: Spec | None) -> DType:
    """The element type of the given operands, which must share one."""
    first, *others = (spec.dtype for spec in specs if spec is not None)
    for dtype in others:
        require(dtype is first, "operands of one element type", f"{first} and {dtype}")
    return first


def broadcast(*shapes: Shape | None) -> Shape | None:
    """The shape that these broadcast to, by NumPy's rules. A bound size is taken not to."""
    known = [shape for shape in shapes if shape is not None]
    result: list[Dim] = [1] * max(map(len, known), default=0)
    for shape in known:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            seen = result[axis]
            if dim == 1 or dim == seen:
                continue
            if seen != 1 and isinstance(seen, int) and isinstance(dim, int):
                found = " and ".join(map(shape_text, known))
                raise GeError(f"expected shapes that broadcast, found {found}")
            if seen != 1 and is_bound(seen) and is_bound(dim):
                insist(dim, "broadcast with", seen)
                assume(dim, "equal", seen)
                result[axis] = dim if isinstance(dim, int) else seen
            elif cap_of(dim, seen):
                continue
            elif seen == 1 or isinstance(dim, int) or cap_of(seen, dim):
                result[axis] = dim
            elif not isinstance(seen, int):
                result[axis] = broadcast_size(seen, dim)
    return tuple(result) if len(known) == len(shapes) else None


def normal_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        expected = f"an axis in [{-rank}, {rank - 1}]" if rank else "no axis for rank 0"
        raise GeError(f"expected {expected}, found {axis}")
    return axis % rank


def normal_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    given = list(axes)
    result = tuple(normal_axis(axis, rank) for axis in given)
    require(len(set(result)) == len(result), "distinct axes", given)
    return result


def scalar_int(spec: Spec, name: str) -> int | None:
    """The one element of port `name`, if it is known."""
    require(not differ(spec.size, 1), f"'{name}' to hold one element", spec)
    return None if spec.ints is None else spec.ints[0]


def dense_strides(shape: Sequence[SizeT]) -> tuple[SizeT, ...]:
    """Row-major strides, in elements."""
    strides: list[Any] = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def is_dense(shape: Sequence[Dim], strides: Sequence[Dim]) -> bool:
    pairs = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or stride == dense for size, stride, dense in pairs)


def extent(shape: Sequence[SizeT], strides: Sequence[SizeT]) -> SizeT:
    """How many elements lie from a strided tensor's first to its last, unless it is empty."""
    pairs = zip(shape, strides, strict=True)
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in pairs)


def ceil_div(a: SizeT, b: SizeT) -> SizeT:
    return (a + b - 1) // b


def round_up(a: SizeT, multiple: SizeT) -> SizeT:
    return ceil_div(a, multiple) * multiple


def check_limits(shape: Sequence[Dim]) -> None:
    """Refuse a shape that no tensor may have. Only its positive, known sizes count."""
    require(len(shape) <= MAX_RANK, f"a rank of at most {MAX_RANK}", len(shape))
    sizes = [dim for dim in shape if isinstance(dim, int) and dim > 0]
    if prod(sizes) > MAX_ELEMENTS:
        raise GeError(f"expected a tensor of at most 2^40 elements, found {shape_text(sizes)}")

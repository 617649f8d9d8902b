"""Index arithmetic that simplifies as it goes.

An `Index` is a sum of atoms with constant factors, and knows its range. A reshape or transpose
then usually costs nothing: `(x // 4) * 4 + x % 4` comes out as `x`. One atom, the `Lane`, stands
for the position within a vector, so an index also says whether an access is contiguous.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Any, TypeAlias


class Atom:
    """A term of an `Index`, with its least and greatest value."""

    low: int
    high: int
    parts: tuple[Index, ...] = ()

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        """The variables and the lane that it depends on."""
        return frozenset(leaf for part in self.parts for leaf in part.leaves) or frozenset({self})

    def at_lane(self, lane: int) -> Index:
        return Index({self: 1})


@dataclass(eq=False)
class IndexVariable(Atom):
    """A run-time value within a known range."""

    value: Any
    low: int
    high: int


@dataclass(unsafe_hash=True)
class Lane(Atom):
    count: int

    def __post_init__(self) -> None:
        self.low, self.high = 0, self.count - 1

    def at_lane(self, lane: int) -> Index:
        return Index({}, lane)


@dataclass(unsafe_hash=True)
class Quotient(Atom):
    index: Index
    divisor: int

    def __post_init__(self) -> None:
        self.low, self.high = self.index.low // self.divisor, self.index.high // self.divisor
        self.parts = (self.index,)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane) // self.divisor


@dataclass(unsafe_hash=True)
class Remainder(Atom):
    index: Index
    divisor: int

    def __post_init__(self) -> None:
        self.low, self.high, self.parts = 0, self.divisor - 1, (self.index,)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane) % self.divisor


@dataclass(unsafe_hash=True)
class Clamp(Atom):
    index: Index
    low: int
    high: int

    def __post_init__(self) -> None:
        self.parts = (self.index,)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane).clamp(self.low, self.high)


@dataclass(unsafe_hash=True)
class PerLane(Atom):
    """An unrelated index in each lane, as a gather has."""

    each: tuple[Index, ...]

    def __post_init__(self) -> None:
        self.low, self.high = min(i.low for i in self.each), max(i.high for i in self.each)
        self.parts = (*self.each, lane_index(len(self.each)))

    def at_lane(self, lane: int) -> Index:
        return self.each[lane]


class Index:
    """A constant plus a sum of atoms times factors, with a known range."""

    def __init__(self, terms: Mapping[Atom, int], constant: int = 0) -> None:
        self.terms = {atom: factor for atom, factor in terms.items() if factor}
        self.constant = self.low = self.high = constant
        for atom, factor in self.terms.items():
            self.low += factor * (atom.low if factor > 0 else atom.high)
            self.high += factor * (atom.high if factor > 0 else atom.low)

    @staticmethod
    def of(value: IndexLike | Atom) -> Index:
        if isinstance(value, Atom):
            return Index({}, value.low) if value.low == value.high else Index({value: 1})
        return value if isinstance(value, Index) else Index({}, value)

    @cached_property
    def _hash(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    def __add__(self, other: IndexLike) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other) if other else self
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(terms, self.constant + other.constant)._recombined()

    __radd__ = __add__

    def __mul__(self, scale: int) -> Index:
        if scale == 1:
            return self
        return Index({atom: n * scale for atom, n in self.terms.items()}, self.constant * scale)

    __rmul__ = __mul__

    def __sub__(self, other: IndexLike) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> Index:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Index:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple[Index, Index]:
        whole, rest = self._split(divisor)
        carry = rest.low // divisor
        whole, rest = whole + carry, rest - carry * divisor
        if rest.high < divisor:
            return whole, rest
        # In (8 * i + lane) // 64, the lane cannot carry, so it need not enter the division.
        for step in sorted({gcd(divisor, factor) for factor in rest.terms.values()} - {1})[::-1]:
            coarse, fine = rest._split(step)
            if fine.low >= 0 and fine.high < step:
                quotient, remainder = divmod(coarse, divisor // step)
                return whole + quotient, remainder * step + fine
        return whole + Index.of(Quotient(rest, divisor)), Index.of(Remainder(rest, divisor))

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """`whole` and `rest` such that this is `whole * divisor + rest`."""
        whole = {atom: n // divisor for atom, n in self.terms.items() if n % divisor == 0}
        rest = {atom: n for atom, n in self.terms.items() if n % divisor}
        return Index(whole, self.constant // divisor), Index(rest, self.constant % divisor)

    def _recombined(self) -> Index:
        for atom, factor in self.terms.items():
            if isinstance(atom, Remainder):
                partner = Quotient(atom.index, atom.divisor)
                if self.terms.get(partner) == factor * atom.divisor:
                    others = self.terms | {atom: 0, partner: 0}
                    return Index(others, self.constant) + atom.index * factor
        return self

    def clamp(self, low: int, high: int) -> Index:
        if low <= self.low and self.high <= high:
            return self
        bounds = (min(max(end, low), high) for end in (self.low, self.high))
        return Index.of(Clamp(self, *bounds))

    @cached_property
    def leaves(self) -> frozenset[Atom]:
        return frozenset(leaf for atom in self.terms for leaf in atom.leaves)

    @cached_property
    def lanes(self) -> int:
        """How many elements it addresses."""
        return next((leaf.count for leaf in self.leaves if isinstance(leaf, Lane)), 1)

    def at_lane(self, lane: int) -> Index:
        if self.lanes == 1:
            return self
        return sum(
            (atom.at_lane(lane) * n for atom, n in self.terms.items()), Index({}, self.constant)
        )

    def stride_of(self, variable: Index) -> int | None:
        """How much it grows when `variable`, a lone atom, does by 1; None if that varies."""
        for leaf in variable.terms:
            if any(atom != leaf and leaf in atom.leaves for atom in self.terms):
                return None
            return self.terms.get(leaf, 0)
        return 0

    @property
    def is_contiguous(self) -> bool:
        return self.lanes == 1 or self.stride_of(lane_index(self.lanes)) == 1


IndexLike: TypeAlias = Index | int
Indices: TypeAlias = tuple[Index, ...]

ZERO = Index({})


def lane_index(count: int) -> Index:
    return Index.of(Lane(count))


def probe(size: int) -> Index:
    """An index in [0, size) that is only for asking questions, such as `stride_of`."""
    return Index.of(IndexVariable(None, 0, size - 1))


def dot(indices: Iterable[IndexLike], strides: Iterable[int]) -> Index:
    return sum(
        (Index.of(index) * stride for index, stride in zip(indices, strides, strict=True)), ZERO
    )


def linearize(indices: Iterable[IndexLike], shape: Iterable[int]) -> Index:
    flat = ZERO
    for index, size in zip(indices, shape, strict=True):
        flat = flat * size + index
    return flat


def delinearize(flat: IndexLike, shape: Sequence[int]) -> Indices:
    """Split a row-major offset, which must lie within the shape, into an index per axis."""
    rest = Index.of(flat)
    indices: list[Index] = []
    for axis in reversed(range(len(shape))):
        if all(size == 1 for size in shape[:axis]):
            return (*[ZERO] * axis, rest if shape[axis] > 1 else ZERO, *indices[::-1])
        rest, index = divmod(rest, shape[axis])
        indices.append(index)
    return ()


def broadcast_indices(indices: Sequence[Index], shape: Sequence[int]) -> Indices:
    """The indices in a tensor of `shape` of the element that is broadcast to `indices`."""
    kept = indices[len(indices) - len(shape) :]
    return tuple(ZERO if size == 1 else index for index, size in zip(kept, shape, strict=True))

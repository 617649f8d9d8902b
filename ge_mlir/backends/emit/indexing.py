"""Index arithmetic that simplifies as it goes.

An `Index` is a sum of atoms times sizes, and knows its range. A reshape or transpose
then usually costs nothing: `(x // 4) * 4 + x % 4` comes out as `x`. One atom, the `Lane`, stands
for the position within a vector, so an index also says whether an access is contiguous.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Any, TypeAlias

from ge_mlir.tensors.symbolic import (
    Dim,
    at_least,
    common_factor,
    exact_quotient,
    is_size,
    polynomial,
    roughly,
    split_by,
    terms_of,
)


class Atom:
    """A term of an `Index`, with its least and greatest value."""

    low: Dim
    high: Dim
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
    low: Dim
    high: Dim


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
    divisor: Dim

    def __post_init__(self) -> None:
        index, divisor = self.index, self.divisor
        count = exact_quotient(index.high + 1, divisor)
        self.low = (
            0 if is_size(index.low) and not isinstance(divisor, int) else index.low // divisor
        )
        self.high = index.high // divisor if count is None else count - 1
        self.parts = (self.index,)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane) // self.divisor


@dataclass(unsafe_hash=True)
class Remainder(Atom):
    index: Index
    divisor: Dim

    def __post_init__(self) -> None:
        self.low, self.high, self.parts = 0, self.divisor - 1, (self.index,)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane) % self.divisor


@dataclass(unsafe_hash=True)
class Clamp(Atom):
    index: Index
    low: Dim
    high: Dim

    def __post_init__(self) -> None:
        self.parts = (self.index,)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane).clamp(self.low, self.high)


@dataclass(unsafe_hash=True)
class Least(Atom):
    """The smaller of two indices that are not negative."""

    index: Index
    limit: Index

    def __post_init__(self) -> None:
        self.low, self.high, self.parts = 0, self.limit.high, (self.index, self.limit)

    def at_lane(self, lane: int) -> Index:
        return self.index.at_lane(lane).at_most(self.limit)


@dataclass(unsafe_hash=True)
class PerLane(Atom):
    """An unrelated index in each lane, as a gather has. They share one range."""

    each: tuple[Index, ...]

    def __post_init__(self) -> None:
        self.low, self.high = self.each[0].low, self.each[0].high
        self.parts = (*self.each, lane_index(len(self.each)))

    def at_lane(self, lane: int) -> Index:
        return self.each[lane]


class Index:
    """A constant plus a sum of atoms times factors, with a known range."""

    def __init__(self, terms: Mapping[Atom, Dim], constant: Dim = 0) -> None:
        self.terms = dict(terms)
        if not all(terms.values()):
            self.terms = {atom: factor for atom, factor in terms.items() if factor}
        self.constant = constant

    @staticmethod
    def of(value: IndexLike | Atom) -> Index:
        if isinstance(value, Atom):
            return Index({}, value.low) if value.low == value.high else Index({value: 1})
        return value if isinstance(value, Index) else Index({}, value)

    @cached_property
    def low(self) -> Dim:
        return sum((_extreme(n, a.low, a.high) for a, n in self.terms.items()), self.constant)

    @cached_property
    def high(self) -> Dim:
        return sum((_extreme(n, a.high, a.low) for a, n in self.terms.items()), self.constant)

    def is_within(self, size: Dim) -> bool:
        """Whether it provably lies in [0, size)."""
        return is_size(self.low) and at_least(size, self.high + 1)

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
        if not isinstance(other, Index):
            return Index(self.terms, self.constant + other) if other else self
        if not (self.terms and other.terms):
            return Index(self.terms or other.terms, self.constant + other.constant)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(terms, self.constant + other.constant)._recombined()

    __radd__ = __add__

    def __mul__(self, scale: Dim) -> Index:
        if scale == 1:
            return self
        return Index({atom: n * scale for atom, n in self.terms.items()}, self.constant * scale)

    __rmul__ = __mul__

    def __sub__(self, other: IndexLike) -> Index:
        return self + other * -1

    def __rsub__(self, other: Dim) -> Index:
        return self * -1 + other

    def __floordiv__(self, divisor: Dim) -> Index:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: Dim) -> Index:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: Dim) -> tuple[Index, Index]:
        whole, rest = self._split(divisor)
        if isinstance(divisor, int) and isinstance(rest.low, int):
            carry = rest.low // divisor
            whole, rest = whole + carry, rest - carry * divisor
        if rest == ZERO or rest.is_within(divisor):
            return whole, rest
        # In (8 * i + lane) // 64, the lane cannot carry, so it need not enter the division.
        steps = {_common_factor(divisor, factor) for factor in rest.terms.values()} - {1, divisor}
        for step in sorted(steps, key=lambda step: (-roughly(step), repr(step))):
            coarse, fine = rest._split(step)
            if fine.is_within(step):
                quotient, remainder = divmod(coarse, divisor // step)
                return whole + quotient, remainder * step + fine
        return whole + Index.of(Quotient(rest, divisor)), Index.of(Remainder(rest, divisor))

    def _split(self, divisor: Dim) -> tuple[Index, Index]:
        """`whole` and `rest` such that this is `whole * divisor + rest`."""
        whole: dict[Atom, Dim] = {}
        rest: dict[Atom, Dim] = {}
        for atom, factor in self.terms.items():
            if (quotient := exact_quotient(factor, divisor)) is None:
                rest[atom] = factor
            else:
                whole[atom] = quotient
        constants = split_by(self.constant, divisor)
        return Index(whole, constants[0]), Index(rest, constants[1])

    def _recombined(self) -> Index:
        for atom, factor in self.terms.items():
            if isinstance(atom, Remainder):
                partner = Quotient(atom.index, atom.divisor)
                if self.terms.get(partner) == factor * atom.divisor:
                    others = self.terms | {atom: 0, partner: 0}
                    return Index(others, self.constant) + atom.index * factor
        return self

    def clamp(self, low: Dim, high: Dim) -> Index:
        if at_least(self.low, low) and at_least(high, self.high):
            return self
        # Bounds that may cross belong to a loop that may be empty, and a load must not leave that.
        if (at_least(low, self.high) or at_least(self.low, high)) and (
            at_least(high, low) or isinstance(high - low, int)
        ):
            return Index.of(low if at_least(low, self.high) else high)
        # Only numbers are tightened: a formula may be the larger of the two where a loop is empty.
        least = self.low if at_least(self.low, low) and isinstance(high, int) else low
        most = self.high if at_least(high, self.high) and isinstance(self.high, int) else high
        return Index.of(Clamp(self, least, most))

    def at_most(self, limit: IndexLike) -> Index:
        """The smaller of this and `limit`, neither of which may be negative."""
        limit = Index.of(limit)
        if not limit.terms:
            return self.clamp(0, limit.constant)
        return self if at_least(limit.low, self.high) else Index.of(Least(self, limit))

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

    def stride_of(self, variable: Index) -> Dim | None:
        """How much it grows when `variable`, a lone atom, does by 1; None if that varies."""
        for leaf in variable.terms:
            if any(atom != leaf and leaf in atom.leaves for atom in self.terms):
                return None
            return self.terms.get(leaf, 0)
        return 0

    @property
    def is_contiguous(self) -> bool:
        return self.lanes == 1 or self.stride_of(lane_index(self.lanes)) == 1


IndexLike: TypeAlias = Index | Dim
Indices: TypeAlias = tuple[Index, ...]

ZERO = Index({})


def _extreme(factor: Dim, if_positive: Dim, if_negative: Dim) -> Dim:
    """One end of the range of a term."""
    if isinstance(factor, int):
        return factor * (if_positive if factor > 0 else if_negative)
    positive = polynomial({monomial: n for monomial, n in terms_of(factor).items() if n > 0})
    return positive * if_positive + (factor - positive) * if_negative


def _common_factor(a: Dim, b: Dim) -> Dim:
    return gcd(a, b) if isinstance(a, int) and isinstance(b, int) else common_factor(a, b)


def lane_index(count: int) -> Index:
    return Index.of(Lane(count))


def probe(size: Dim) -> Index:
    """An index in [0, size) that is only for asking questions, such as `stride_of`."""
    return Index.of(IndexVariable(None, 0, size - 1))


def dot(indices: Iterable[IndexLike], strides: Iterable[Dim]) -> Index:
    return sum(
        (Index.of(index) * stride for index, stride in zip(indices, strides, strict=True)), ZERO
    )


def linearize(indices: Iterable[IndexLike], shape: Iterable[Dim]) -> Index:
    flat = ZERO
    for index, size in zip(indices, shape, strict=True):
        flat = flat * size + index
    return flat


def delinearize(flat: IndexLike, shape: Sequence[Dim]) -> Indices:
    """Split a row-major offset, which must lie within the shape, into an index per axis."""
    rest = Index.of(flat)
    indices: list[Index] = []
    for axis in reversed(range(len(shape))):
        if all(size == 1 for size in shape[:axis]):
            return (*[ZERO] * axis, rest if shape[axis] != 1 else ZERO, *indices[::-1])
        rest, index = divmod(rest, shape[axis])
        indices.append(index)
    return ()


def broadcast_indices(indices: Sequence[Index], shape: Sequence[Dim]) -> Indices:
    """The indices in a tensor of `shape` of the element that is broadcast to `indices`."""
    kept = indices[len(indices) - len(shape) :]
    return tuple(ZERO if size == 1 else index for index, size in zip(kept, shape, strict=True))

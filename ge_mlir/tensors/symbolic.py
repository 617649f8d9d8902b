"""Integers known only at run time, as polynomials over symbols.

Shape rules use ordinary arithmetic on `Dim`, so one rule serves static and dynamic shapes.
`a == b` means provably equal; `differ(a, b)` means provably not.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeAlias


class _Symbol(NamedTuple):
    name: str
    is_size: bool
    """Whether it is never negative."""
    capped_from: str = ""
    """If it is the smaller of a size and a positive number: that size."""
    parts: tuple[str, ...] = ()
    """If it is what several sizes broadcast to: those sizes."""


_Monomial: TypeAlias = tuple[_Symbol, ...]
_fresh_numbers = count()
_MOST_PARTS = 8


@dataclass(frozen=True)
class Sym:
    """A sum of products of symbols, with integer coefficients. Never a plain integer."""

    terms: tuple[tuple[_Monomial, int], ...]

    def __add__(self, other: Dim) -> Dim:
        total = Counter(dict(self.terms))
        total.update(_terms(other))
        return _polynomial(total)

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        total: Counter[_Monomial] = Counter()
        for left, a in self.terms:
            for right, b in _terms(other).items():
                total[tuple(sorted(left + right))] += a * b
        return _polynomial(total)

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _quotient(other, self)

    def __repr__(self) -> str:
        return " + ".join(
            "*".join([str(factor)] * (factor != 1 or not monomial) + [s.name for s in monomial])
            for monomial, factor in self.terms
        )


Dim: TypeAlias = int | Sym


def named_size(name: str) -> Sym:
    """A dimension that equals every other of the same name."""
    return _atom(name, is_size=True)


def unknown_size() -> Sym:
    """A dimension of which nothing is known."""
    return _atom(f"?{next(_fresh_numbers)}", is_size=True)


def unknown_value() -> Sym:
    """An integer of which nothing is known, not even its sign."""
    return _atom(f"?{next(_fresh_numbers)}", is_size=False)


def is_size(dim: Dim) -> bool:
    """Whether `dim` is provably not negative."""
    if isinstance(dim, int):
        return dim >= 0
    return all(
        factor >= 0 and all(symbol.is_size for symbol in monomial)
        for monomial, factor in _terms(dim).items()
    )


def at_least(a: Dim, b: Dim) -> bool:
    """Whether `a >= b` is provable."""
    return is_size(a - b)


def capped(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes."""
    if at_least(a, b) or at_least(b, a):
        return b if at_least(a, b) else a
    a, b = (b, a) if isinstance(a, int) else (a, b)
    symbol = _Symbol(f"min({a!r}, {b!r})", True, repr(a) if isinstance(b, int) else "")
    return Sym((((symbol,), 1),))


def is_capped(a: Dim, whole: Dim) -> bool:
    """Whether `a` is `whole` or a smaller positive number, so that the two broadcast to `whole`."""
    match a:
        case Sym(terms=(((symbol,), 1),)):
            return symbol.capped_from == repr(whole)
    return False


def broadcast_size(a: Dim, b: Dim) -> Dim:
    """What two sizes broadcast to, if either may be 1. The same sizes give the same symbol."""
    parts = sorted({*_parts(a), *_parts(b)})
    if len(parts) > _MOST_PARTS:
        return unknown_size()
    symbol = _Symbol(f"broadcast({', '.join(parts)})", True, parts=tuple(parts))
    return Sym((((symbol,), 1),))


def _parts(dim: Dim) -> tuple[str, ...]:
    match dim:
        case Sym(terms=(((symbol,), 1),)) if symbol.parts:
            return symbol.parts
    return (repr(dim),)


def differ(a: Dim, b: Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """`a / b`, if it provably leaves no remainder."""
    if b == 0:
        return None
    if a == b:
        return 1
    (divisor, scale), *others = _terms(b).items()
    if others:
        return None
    quotient = {}
    for monomial, factor in _terms(a).items():
        if factor % scale or (factor and Counter(divisor) - Counter(monomial)):
            return None
        quotient[tuple((Counter(monomial) - Counter(divisor)).elements())] = factor // scale
    return _polynomial(quotient)


def _quotient(a: Dim, b: Dim) -> Dim:
    exact = exact_quotient(a, b)
    if exact is not None:
        return exact
    # Named after its operands, so that the same division gives the same symbol.
    return _atom(f"(({a!r}) // ({b!r}))", is_size(a) and is_size(b))


def _atom(name: str, is_size: bool) -> Sym:
    return Sym((((_Symbol(name, is_size),), 1),))


def _terms(dim: Dim) -> dict[_Monomial, int]:
    return dict(dim.terms) if isinstance(dim, Sym) else {(): dim}


def _polynomial(terms: Mapping[_Monomial, int]) -> Dim:
    kept = tuple(sorted(term for term in terms.items() if term[1]))
    return Sym(kept) if any(monomial for monomial, _ in kept) else terms.get((), 0)

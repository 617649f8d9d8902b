"""Integers known only at run time, as polynomials over symbols.

Shape rules use ordinary arithmetic on `Dim`, so one rule serves static and dynamic shapes.
`a == b` means provably equal. A `Sym` has no order: ask `at_least` for a proof, or take `larger`.

A *bound* symbol is a variable of a compiled program, which knows its value at each run. Any other
only stands for something that the optimiser does not know.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import count
from math import gcd
from typing import Any, TypeAlias

_fresh_numbers = count()
_MOST_PARTS = 8
_PROOF_DEPTH = 3
_ROUGH_SIZE = 64


@dataclass(frozen=True, order=True, slots=True)
class Symbol:
    """A variable, or a function that polynomials cannot express."""

    name: str
    is_bound: bool
    is_size: bool = field(compare=False)
    """Whether it is never negative."""
    function: str = field(default="", compare=False)
    """One of `FUNCTIONS`, or empty for a variable."""
    arguments: tuple[Dim, ...] = field(default=(), compare=False)


Monomial: TypeAlias = tuple[Symbol, ...]


@dataclass(frozen=True)
class Sym:
    """A sum of products of symbols, with integer coefficients. Never a plain integer."""

    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Sym):
            return NotImplemented
        return _sum(self, other) if other else self

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other if isinstance(other, int | Sym) else NotImplemented

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Sym):
            return NotImplemented
        return self if other == 1 else _product(self, other)

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _quotient(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Sym, (self.terms,)  # without the hash, which differs in another process

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if it is no more than one."""
        (monomial, factor), *others = self.terms
        return monomial[0] if not others and factor == len(monomial) == 1 else None

    @cached_property
    def is_bound(self) -> bool:
        return all(symbol.is_bound for monomial, _ in self.terms for symbol in monomial)

    def __repr__(self) -> str:
        if (symbol := self.symbol) is not None:
            return symbol.name[1:-1] if symbol.function == "//" else symbol.name
        text = ""
        for monomial, factor in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0])):
            number = [str(abs(factor))] * (abs(factor) != 1 or not monomial)
            sign = (" - " if text else "-") if factor < 0 else " + " * bool(text)
            text += sign + "*".join(number + [symbol.name for symbol in monomial])
        return text


Dim: TypeAlias = int | Sym

floors: ContextVar[Mapping[Dim, int] | None] = ContextVar("floors", default=None)
"""What proofs may take for granted: the least values of polynomials that have no constant."""


def named_size(name: str) -> Sym:
    """A dimension that equals every other of the same name."""
    return _lone(Symbol(name, False, True))


def unknown_size() -> Sym:
    """A dimension of which nothing is known."""
    return named_size(f"?{next(_fresh_numbers)}")


def unknown_value() -> Sym:
    """An integer of which nothing is known, not even its sign."""
    return _lone(Symbol(f"?{next(_fresh_numbers)}", False, False))


def variable(name: str) -> Sym:
    """A bound symbol. It may be negative only if its name starts with an underscore."""
    return _lone(Symbol(name, True, not name.startswith("_")))


def fixed(dim: Dim) -> int:
    """A size in code that is given only static ones."""
    assert isinstance(dim, int), f"{dim} is not static"
    return dim


def is_bound(dim: Dim) -> bool:
    """Whether a program can compute `dim`."""
    return isinstance(dim, int) or dim.is_bound


def variable_name(dim: Dim) -> str | None:
    """The name of `dim`, if it is a bound variable and no more."""
    symbol = None if isinstance(dim, int) else dim.symbol
    return symbol.name if symbol and symbol.is_bound and not symbol.function else None


def symbols_in(dim: Dim) -> Iterator[Symbol]:
    """The symbols that its terms multiply, without those inside a function."""
    return (symbol for monomial in terms_of(dim) for symbol in monomial)


def variables_in(*dims: Dim) -> Iterator[str]:
    for symbol in (symbol for dim in dims for symbol in symbols_in(dim)):
        yield from variables_in(*symbol.arguments) if symbol.function else [symbol.name]


def constant_part(dim: Dim) -> int:
    return terms_of(dim).get((), 0)


def substitute(dim: Dim, value_of: Callable[[str], Dim | None]) -> Dim:
    """`dim` with each symbol replaced by `value_of` its name, unless that is None."""

    def replaced(symbol: Symbol) -> Dim:
        if (value := value_of(symbol.name)) is not None:
            return value
        if not symbol.function:
            return _lone(symbol)
        return reduce(
            FUNCTIONS[symbol.function], (substitute(x, value_of) for x in symbol.arguments)
        )

    if isinstance(dim, int):
        return dim
    return sum(product(map(replaced, monomial)) * factor for monomial, factor in dim.terms)


def value_at(dim: Dim, values: Mapping[str, int], otherwise: int | None = None) -> int:
    """The value of `dim` for these values of its variables. One that is missing is `otherwise`."""
    value = substitute(dim, {name: values.get(name, otherwise) for name in variables_in(dim)}.get)
    if not isinstance(value, int):
        raise KeyError(next(variables_in(value)))
    return value


def roughly(dim: Dim) -> int:
    """A stand-in for `dim`, for choices that affect only speed."""
    return dim if isinstance(dim, int) else value_at(dim, {}, _ROUGH_SIZE)


# Proofs


def is_size(dim: Dim) -> bool:
    """Whether `dim` is provably not negative."""
    if isinstance(dim, int):
        return dim >= 0
    known = floors.get()
    return _proves(dim, known, _PROOF_DEPTH) if known else _proves_unaided(dim)


def at_least(a: Dim, b: Dim) -> bool:
    """Whether `a >= b` is provable."""
    return is_size(a - b)


@lru_cache(maxsize=4096)
def _proves_unaided(dim: Sym) -> bool:
    return _proves(dim, {}, _PROOF_DEPTH)


def _proves(dim: Dim, known: Mapping[Dim, int], depth: int) -> bool:
    if isinstance(dim, int):
        return dim >= 0
    if all(factor > 0 and all(s.is_size for s in monomial) for monomial, factor in dim.terms):
        return True
    constant = constant_part(dim)
    if known and known.get(dim - constant, -constant - 1) >= -constant:
        return True
    for monomial, factor in dim.terms if depth else ():
        if len(monomial) != 1 or (symbol := monomial[0]).function in ("", "broadcast"):
            continue
        rest, (a, b) = dim - _lone(symbol) * factor, symbol.arguments
        if symbol.function != "//":
            needs = any if (symbol.function == "max") == (factor > 0) else all
            return needs(_proves(rest + x * factor, known, depth - 1) for x in (a, b))
        if isinstance(b, int):  # a - b < a // b * b <= a
            scaled = rest * b + (a if factor < 0 else a - b + 1) * factor
            return _proves(scaled + b - 1, known, depth - 1)
    return False


# Functions


def smaller(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return b
    return a if at_least(b, a) else _applied("min", a, b, is_size(a) and is_size(b))


def larger(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return a
    return b if at_least(b, a) else _applied("max", a, b, is_size(a) or is_size(b))


def clamped(dim: Dim, low: Dim, high: Dim) -> Dim:
    return smaller(larger(dim, low), high)


def is_positive(dim: Dim) -> Dim:
    """1 if `dim` is above 0, and otherwise 0."""
    return clamped(dim, 0, 1)


def cap_of(a: Dim, whole: Dim) -> int:
    """The positive number n if `a` is `smaller(whole, n)`, and otherwise 0."""
    match None if isinstance(a, int) else a.symbol:
        case Symbol(function="min", arguments=(first, int(cap))) if first == whole and cap > 0:
            return cap
    return 0


def broadcast_size(a: Dim, b: Dim) -> Dim:
    """What two sizes broadcast to, if either may be 1. The same sizes give the same symbol."""
    parts = sorted({*_parts(a), *_parts(b)} - {1}, key=repr)
    numbers: list[Dim] = [part for part in parts if isinstance(part, int)]
    if numbers or len(parts) < 2:
        return (numbers or parts or [1])[0]
    are_bound = all(map(is_bound, parts))
    if len(parts) > _MOST_PARTS and not are_bound:
        return unknown_size()
    name = f"broadcast({', '.join(map(repr, parts))})"
    return _lone(Symbol(name, are_bound, True, "broadcast", tuple(parts)))


def _parts(dim: Dim) -> tuple[Dim, ...]:
    symbol = None if isinstance(dim, int) else dim.symbol
    return symbol.arguments if symbol and symbol.function == "broadcast" else (dim,)


def _quotient(a: Dim, b: Dim) -> Dim:
    """Divide, rounding down. A divisor of 0 gives any number, so an unused size cannot fail."""
    if b == 0:
        return a
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (exact := exact_quotient(a, b)) is not None:
        return exact
    if not isinstance(b, int):
        return _applied("//", a, b, is_size(a) and is_size(b))
    if b < 0:
        return _quotient(-a, -b)
    # One form for each quotient, so that sizes which were reached in different ways are equal.
    whole, rest = split_by(a, b)
    if isinstance(rest, int):
        return whole
    constant = constant_part(rest)
    if (common := gcd(b, content(rest - constant))) > 1:
        return whole + ((rest - constant) // common + constant // common) // (b // common)
    for monomial, factor in rest.terms:
        match monomial, factor:
            case (Symbol(function="//", arguments=(inner, int(divisor))),), 1:
                return whole + (inner + (rest - _lone(monomial[0])) * divisor) // (divisor * b)
    return whole + _applied("//", rest, b, is_size(rest))


FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "//": _quotient,
    "min": smaller,
    "max": larger,
    "broadcast": broadcast_size,
}


def _applied(function: str, a: Dim, b: Dim, is_size: bool) -> Sym:
    """A symbol that is named after its arguments, so that the same ones give the same symbol."""
    if function == "//":
        first, second = (repr(x) if _is_one_word(x) else f"({x!r})" for x in (a, b))
        name = f"({first} // {second})"
    else:
        a, b = sorted((a, b), key=lambda x: (isinstance(x, int), repr(x)))
        name = f"{function}({a!r}, {b!r})"
    return _lone(Symbol(name, is_bound(a) and is_bound(b), is_size, function, (a, b)))


def _is_one_word(dim: Dim) -> bool:
    return dim >= 0 if isinstance(dim, int) else bool(dim.symbol and dim.symbol.function != "//")


# Polynomials


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """`a / b`, if it provably leaves no remainder."""
    if b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return None if a % b else a // b
    return _long_division(a, b)


@lru_cache(maxsize=4096)
def _long_division(a: Dim, b: Dim) -> Dim | None:
    def leading(dim: Dim) -> tuple[Monomial, int]:
        return max(terms_of(dim).items(), key=lambda term: (len(term[0]), term[0]))

    (divisor, scale), quotient = leading(b), {}
    while a != 0:
        monomial, factor = leading(a)
        left = _without(monomial, divisor)
        if factor % scale or len(left) + len(divisor) != len(monomial):
            return None
        quotient[left] = factor // scale
        a -= polynomial({left: factor // scale}) * b
    return polynomial(quotient)


def split_by(dim: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """`whole` and `rest` such that `dim` is `whole * divisor + rest`, term by term."""
    if isinstance(dim, int) and isinstance(divisor, int):
        return divmod(dim, divisor)
    constant = constant_part(dim) // divisor if isinstance(divisor, int) else 0
    quotients = (exact_quotient(polynomial({m: n}), divisor) for m, n in terms_of(dim).items() if m)
    whole = sum((quotient for quotient in quotients if quotient is not None), constant)
    return whole, dim - whole * divisor


def content(dim: Dim) -> int:
    """The greatest number that divides every coefficient."""
    return gcd(*terms_of(dim).values())


def common_factor(*dims: Dim) -> Dim:
    """The greatest product of a number and sizes that divides every term."""
    terms = [term for dim in dims for term in terms_of(dim).items()]
    shared = tuple(symbol for symbol in terms[0][0] if symbol.is_size)
    for monomial, _ in terms:
        shared = _without(shared, _without(shared, monomial))
    return polynomial({shared: gcd(*(factor for _, factor in terms))})


def _without(monomial: Monomial, others: Monomial) -> Monomial:
    left = list(monomial)
    for symbol in others:
        if symbol in left:
            left.remove(symbol)
    return tuple(left)


@lru_cache(maxsize=4096)
def _sum(a: Sym, b: Dim) -> Dim:
    total = dict(a.terms)
    for monomial, factor in terms_of(b).items():
        total[monomial] = total.get(monomial, 0) + factor
    return polynomial(total)


@lru_cache(maxsize=4096)
def _product(a: Sym, b: Dim) -> Dim:
    total: dict[Monomial, int] = {}
    for right, m in terms_of(b).items():
        for left, n in a.terms:
            monomial = tuple(sorted(left + right))
            total[monomial] = total.get(monomial, 0) + m * n
    return polynomial(total)


def _lone(symbol: Symbol) -> Sym:
    return Sym((((symbol,), 1),))


def terms_of(dim: Dim) -> dict[Monomial, int]:
    return dict(dim.terms) if isinstance(dim, Sym) else {(): dim}


def polynomial(terms: Mapping[Monomial, int]) -> Dim:
    kept = tuple(sorted(term for term in terms.items() if term[1]))
    return Sym(kept) if any(monomial for monomial, _ in kept) else terms.get((), 0)

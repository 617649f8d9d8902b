"""Element-wise arithmetic as polynomials, so that a formula is found however it is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import isclose, isfinite
from typing import TypeAlias

from xdsl.ir import SSAValue

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge

Monomial: TypeAlias = tuple[SSAValue, ...]
Polynomial: TypeAlias = dict[Monomial, float]
"""A coefficient for each product of tensors."""

_MAX_DEPTH = 6
_MAX_TERMS = 8


def monomial(*factors: SSAValue) -> Monomial:
    return tuple(sorted(factors, key=id))


def polynomial_of(value: SSAValue, depth: int = _MAX_DEPTH) -> Polynomial:
    """Expand `value` into a polynomial. Shared and non-arithmetic tensors are its variables."""
    op, rank = value.owner, ge.spec_of(value).rank

    def operand(x: SSAValue) -> Polynomial:
        number = scalar_of(x) if rank is not None or ge.spec_of(x).rank == 0 else None
        if number is not None and isfinite(number):
            return {(): number}
        is_private = all(use.operation is op for use in x.uses)
        return polynomial_of(x, depth - 1) if is_private and depth else {(x,): 1.0}

    terms: Polynomial = {}
    match op:
        case ge.Add():
            terms = _sum(operand(op.x1), operand(op.x2))
        case ge.Mul():
            terms = _product(operand(op.x1), operand(op.x2))
        case ge.Muls():
            terms = _product(operand(op.x), {(): op.value})
        case ge.Div() if divisor := scalar_of(op.x2):
            terms = _product(operand(op.x1), {(): 1 / divisor})
        case ge.Square():
            terms = _product(base := operand(op.x), base)
        case ge.Pow() if (exponent := scalar_of(op.x2)) in (2, 3):
            square = _product(base := operand(op.x1), base)
            terms = square if exponent == 2 else _product(square, base)
    # A constant of one element can still raise the rank.
    keeps_rank = any(ge.spec_of(x).rank == rank for factors in terms for x in factors)
    return terms if keeps_rank and len(terms) <= _MAX_TERMS else {(value,): 1.0}


def is_close(found: Polynomial, expected: Mapping[Monomial, float], tolerance: float) -> bool:
    return found.keys() == expected.keys() and all(
        isclose(found[term], expected[term], rel_tol=tolerance) for term in found
    )


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return a | {term: a.get(term, 0.0) + factor for term, factor in b.items()}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(float)
    for left, p in a.items():
        for right, q in b.items():
            total[monomial(*left, *right)] += p * q
    return dict(total)

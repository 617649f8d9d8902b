"""Giving each fusion group variables of its own, for the sizes that it depends on.

Inside, every dimension is then a product of variables that are not negative. That is what index
arithmetic can simplify, and groups that differ only in their formulas share a kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from xdsl.ir import SSAValue

from ge_mlir.analysis.groups import is_sized, is_static, measured_names
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.shapes import Shape
from ge_mlir.tensors.symbolic import (
    Dim,
    Sym,
    common_factor,
    content,
    exact_quotient,
    is_size,
    polynomial,
    product,
    substitute,
    symbols_in,
    terms_of,
    value_at,
    variable,
)


class _Variables:
    def __init__(self, dims: Sequence[Dim]) -> None:
        self.formulas: dict[Dim, Sym] = {}
        """The variable for each factor."""
        self._dims: dict[Dim, Dim] = {}
        for dim in sorted(dims, key=lambda dim: max(map(len, terms_of(dim)))):
            self.dimension(dim)

    def dimension(self, dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        if dim not in self._dims:
            common = common_factor(dim)
            factors = [polynomial({(symbol,): 1}) for symbol in symbols_in(common)]
            rest = dim // common
            for known in self.formulas:
                while not isinstance(rest, int) and (left := exact_quotient(rest, known)):
                    factors.append(known)
                    rest = left
            self._dims[dim] = content(common) * product(map(self._variable, [*factors, rest]))
        return self._dims[dim]

    def value(self, dim: Dim) -> Dim:
        is_natural = dim in self._dims or is_size(dim)
        return self.dimension(dim) if is_natural else self._variable(dim, "_")

    def _variable(self, dim: Dim, prefix: str = "") -> Dim:
        if isinstance(dim, int):
            return dim
        return self.formulas.setdefault(dim, variable(f"{prefix}s{len(self.formulas)}"))


def localise(group: ge.FusionGroup, strides: list[Shape], typical: Mapping[str, int]) -> None:
    """Set the group's `sizes`, `typical` and `strides`, given those in the function's variables."""
    if (outer := group.sizes) is not None:
        _rewrite(group, *[lambda dim: substitute(dim, outer.get)] * 2)
    values, variables = list(_values(group)), None
    is_plain = not any(op.regions for op in group.body.block.ops) and all(map(is_sized, values))
    if is_plain and not any(map(measured_names, group.results)):
        dims = [dim for value in values if not is_static(value) for dim in ge.dims_of(value)]
        variables = _Variables(dims)
        _rewrite(group, variables.dimension, variables.value)
        strides = [tuple(map(variables.dimension, steps)) for steps in strides]
    formulas = variables.formulas if variables else {}
    group.sizes = {repr(name): dim for dim, name in formulas.items()} or None
    group.typical = tuple(max(value_at(dim, typical, 64), 1) for dim in formulas) or None
    group.strides = tuple(strides) if any(strides) else None


def _values(group: ge.FusionGroup) -> Iterator[SSAValue]:
    yield from group.body.block.args
    for op in group.body.block.ops:
        yield from op.results


def _rewrite(
    group: ge.FusionGroup, dimension: Callable[[Dim], Dim], value: Callable[[Dim], Dim]
) -> None:
    for each in _values(group):
        if not (spec := ge.spec_of(each)).is_static:
            set_type(each, type_of_spec(spec.with_shape(map(dimension, spec.shape or ()))))
        elif isinstance(op := each.owner, ge.Sizes):
            op.values = tuple(map(value, op.values))

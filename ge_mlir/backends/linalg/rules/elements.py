"""The ops that become `linalg.generic` by the rules of our own kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

import ge_mlir.backends.fused.rules  # noqa: F401
from ge_mlir.backends.emit.indexing import Indices, linearize
from ge_mlir.backends.emit.mathlib import power
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, fold
from ge_mlir.backends.fused.elements import FORMULAS, GENERAL, INDEX_MAPS, Elements
from ge_mlir.backends.fused.rules.reductions import REDUCTIONS, Reduction, Spot, Term
from ge_mlir.backends.linalg.converter import CONVERSIONS, SHARED, Converter
from ge_mlir.backends.linalg.nests import Combine, Nest
from ge_mlir.backends.linalg.tensors import Tensor
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.normalization import channel_axis
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, product


class _OneOp(Elements):
    """The elements of one op's result. Every other value is a tensor by now."""

    def __init__(self, c: Converter, nest: Nest, result: SSAValue) -> None:
        self.builder, self.sources, self._known = nest.builder, {}, None
        self._c, self._nest, self._result = c, nest, result

    def _compute(self, value: SSAValue, indices: Indices) -> Val:
        if value is self._result:
            return self._by_rule(value, indices)
        return self._nest.read(self._c.unrounded(value), indices)

    def fail_if(self, condition: Val, fault: KernelFault) -> None:
        """These dialects cannot fail. The rules go on safely, with some value."""


def _each_element(c: Converter, op: Any) -> Tensor:
    nest = Nest(c, ge.dims_of(y := op.results[0]))
    return nest.tensor(_OneOp(c, nest, y).read(y, nest.indices), c.dtype_of(op))


@dataclass
class _Rows:
    """All the rows of a reduction at once."""

    nest: Nest
    elements: Elements
    reduction: Reduction
    axes: list[int]
    dtype: DType

    @property
    def read(self) -> Callable[[Indices], Val]:
        return lambda indices: self.elements.read(self.reduction.source, indices)

    @property
    def size(self) -> Dim:
        return product(self.nest.shape[axis] for axis in self.axes)

    @property
    def longest_sum(self) -> Dim:
        return self.size

    def spots(self) -> Iterator[Spot]:
        at, shape = self.nest.indices, self.nest.shape
        yield Spot(at, linearize((at[n] for n in self.axes), (shape[n] for n in self.axes)))

    def reduce(self, term: Term, combine: Combine, identity: Val) -> Val:
        start = self.nest.builder.literals[identity.ssa]
        return self.nest.reduce(term(*self.spots()), self.axes, combine, start)

    def keep(self, term: Term) -> tuple[Term, Term]:
        return term, term


def _by_rows(c: Converter, op: Any) -> Tensor:
    reduction, y = REDUCTIONS.find(op)(op), op.results[0]  # type: ignore[misc]
    nest, axes = Nest(c, ge.dims_of(reduction.source)), sorted(reduction.axes)
    dtype = computed_as(ge.spec_of(reduction.source).dtype)
    outcome = reduction.compute(rows := _Rows(nest, _OneOp(c, nest, y), reduction, axes, dtype))
    if isinstance(outcome, Val):
        return c.reshape(nest.tensor(outcome, c.dtype_of(op), axes), ge.dims_of(y))
    return nest.tensor(outcome(*rows.spots()), c.dtype_of(op))


SHARED += [(table, _each_element) for table in (FORMULAS, INDEX_MAPS, GENERAL)]
SHARED.append((REDUCTIONS, _by_rows))


@CONVERSIONS.add(ge.LRN)
def _local_norm(c: Converter, op: ge.LRN) -> Tensor:
    nest, radius = Nest(c, (x := c[op.x]).shape), op.depth_radius
    axis, at = channel_axis(op.data_format, len(x.shape)), nest.indices
    wide = c.pad(x, [(radius * (n == axis),) * 2 for n in range(len(at))], 0)

    def add(tap: Any, totals: list[Val]) -> list[Val]:
        element = nest.read(wide, (*at[:axis], at[axis] + tap, *at[axis + 1 :]))
        return [element.fma(element, totals[0])]

    (total,) = fold(nest.builder, 2 * radius + 1, [(own := nest.read(x)).like(0)], add)
    return nest.tensor(own / power(total.fma(op.alpha, op.bias), op.beta), c.dtype_of(op))

"""Reductions and normalisations, a row at a time.

If the last axis is reduced, vectors run along a row. If not, each lane has a row of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.backends.cpu.loops import distribute, exact_spans, spans, tail_spans, vector_loops
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    Indices,
    delinearize,
    lane_index,
    linearize,
    probe,
)
from ge_mlir.backends.emit.memory import Memref, computed_as
from ge_mlir.backends.emit.values import Val, constant, fold_nest, index_value, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.rules.reductions import Reduction, Spot, Term, kept_in, scan, scan_axis
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, larger, product

_VECTORS_AT_ONCE = 4
"""Independent sums, to hide the latency of adding."""


@dataclass
class CpuRow:
    """A `Row` whose reduced axes are the loops `outer` and then one flat run of `run` elements."""

    elements: Elements
    dtype: DType
    read: Callable[[Indices], Val]
    indices: Callable[[Indices, Index], Indices]
    outer: Sequence[Dim]
    run: Dim
    lanes: int
    abreast: int = 1
    """How many rows are computed side by side."""
    memory: Memref | None = None
    room: Dim | None = None
    """The most that `size` can be, if only the kernel finds that out."""

    @property
    def size(self) -> Dim:
        return product(self.outer) * self.run

    @property
    def longest_sum(self) -> Dim:
        return product(self.outer) * larger(self.run // (_VECTORS_AT_ONCE * self.lanes), 1)

    def _spot(self, outer: Indices, span: Index) -> Spot:
        return Spot(self.indices(outer, span), linearize(outer, self.outer) * self.run + span)

    def reduce(
        self, term: Callable[[Spot], Val], combine: Callable[[Val, Val], Val], identity: Val
    ) -> Val:
        if not isinstance(self.run, int):
            return self._reduce_dynamic(term, combine, identity)
        width = _VECTORS_AT_ONCE * self.lanes
        pieces = [(self.run // width, lane_index(width))] * (self.run >= width)
        totals = []
        for count, span in pieces + [(1, tail) for tail in tail_spans(self.run, width, self.lanes)]:

            def step(at: Indices, carried: list[Val], span: Index = span) -> list[Val]:
                return [combine(carried[0], term(self._spot(at[:-1], at[-1] * width + span)))]

            start = identity.splat(max(span.lanes, self.abreast))
            (total,) = fold_nest(self.elements.builder, [*self.outer, count], [start], step)
            totals.append(total if self.abreast > 1 else total.across(combine))
        result, *others = totals
        for total in others:
            result = combine(result, total)
        return result

    def _reduce_dynamic(self, term: Term, combine: Callable[[Val, Val], Val], identity: Val) -> Val:
        builder, totals = self.elements.builder, []
        for count, span_at in vector_loops(self.run, self.lanes):

            def step(at: Indices, carried: list[Val], span_at: Any = span_at) -> list[Val]:
                span = span_at(at[-1])
                value = term(self._spot(at[:-1], span))
                if span.lanes > 1 and (seen := at[-1] * span.lanes - span.at_lane(0)) != ZERO:
                    lane = index_value(builder, lane_index(span.lanes), DType.I32)
                    value = select(lane < index_value(builder, seen, DType.I32), identity, value)
                return [combine(carried[0], value)]

            start = identity.splat(span_at(probe(count)).lanes)
            (total,) = fold_nest(builder, [*self.outer, count], [start], step)
            totals.append(total.across(combine))
        return reduce(combine, totals)

    def spots(self) -> Iterator[Spot]:
        builder = self.elements.builder
        for outer in builder.loops(self.outer, "r"):
            for span in spans(builder, self.run, self.lanes):
                yield self._spot(outer, span)

    def keep(self, term: Term) -> tuple[Term, Term]:
        # Where the last vector overlaps, a term cannot be kept in place of the one that it reads.
        if self.memory is None or not isinstance(self.run, int):
            frame = self.elements.kernel.frame
            self.memory = frame.scratch(self.dtype, [self.room or self.size, self.abreast]).memory
        return kept_in(self.memory, self._slot, term)

    def _slot(self, spot: Spot) -> Index:
        return spot.number * self.abreast + lane_index(self.abreast)


def lower_rows(elements: Elements, reduction: Reduction, result: SSAValue, target: Target) -> None:
    source, shape = reduction.source, ge.dims_of(reduction.source)
    dtype = computed_as(ge.spec_of(source).dtype)
    lanes = target.lanes(dtype)
    moving = [axis for axis, size in enumerate(shape) if size != 1]
    is_along = bool(moving) and moving[-1] in reduction.axes
    run = list(takewhile(lambda axis: (axis in reduction.axes) == is_along, moving[::-1]))[::-1]
    kept = [axis for axis in moving if axis not in run and axis not in reduction.axes]
    outer = [axis for axis in moving if axis not in run and axis in reduction.axes]

    def sizes(axes: Sequence[int]) -> list[Dim]:
        return [shape[axis] for axis in axes]

    def body(fixed: Indices, beside: Index) -> None:
        def indices(at: Indices, span: Index) -> Indices:
            inner = delinearize(span if is_along else beside, sizes(run))
            known = dict(zip((*kept, *outer, *run), (*fixed, *at, *inner), strict=True))
            return tuple(known.get(axis, ZERO) for axis in range(len(shape)))

        length = product(sizes(run)) if is_along else 1
        row = CpuRow(
            elements,
            dtype,
            lambda at: elements.read(source, at),
            indices,
            sizes(outer),
            length,
            lanes,
            beside.lanes,
        )
        for place, value in reduction.run(row, result, indices((ZERO,) * len(outer), ZERO)):
            elements.finish(result, place, value)

    beside = 1 if is_along else product(sizes(run))
    distribute(elements.kernel, sizes(kept), beside, _VECTORS_AT_ONCE * lanes, lanes, body)


def lower_scan(elements: Elements, op: ge.Cumsum | ge.Cumprod, target: Target) -> None:
    """Lower a running total along one axis, with a vector across neighbouring rows."""
    shape, axis = ge.dims_of(op.x), scan_axis(op)
    lanes, body = target.lanes(computed_as(ge.spec_of(op.x).dtype)), partial(scan, elements, op)
    distribute(elements.kernel, shape[:axis], product(shape[axis + 1 :]), lanes, lanes, body)


def lower_nonzero(elements: Elements, op: ge.NonZero, target: Target) -> None:
    """List the positions of the true elements, which an earlier kernel has counted."""
    builder, shape, count = elements.builder, ge.dims_of(op.x), ge.dims_of(op.y)[1]

    lanes, size = target.lanes(DType.I32), product(shape)
    found = elements.kernel.frame.scratch(DType.I64, [1]).memory
    for _ in elements.kernel.frame.work(()):
        found.store(0, constant(builder, 0, DType.I64))
        for span in exact_spans(builder, size, lanes):
            with builder.when(elements.read(op.x, delinearize(span, shape)).across(Val.__or__).ssa):
                for lane in builder.loop(span.lanes, "lane"):
                    at, number = delinearize(span.at_lane(0) + lane, shape), found.load(0)
                    with builder.when((elements.read(op.x, at) & (number < count)).ssa):
                        # The epilogue's loads may leave the branch, so the column must be valid.
                        column = select(number < count, number, 0).as_index(count)
                        for axis, index in enumerate(at):
                            elements.finish(
                                op.y, (Index.of(axis), column), index_value(builder, index)
                            )
                        found.store(0, number + 1)

"""The kernels of the scatters: copy the data, and then apply the updates in their order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ge_mlir.backends.cpu.loops import exact_spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import Index, Indices, delinearize
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.rules.movement import checked_position, scattered
from ge_mlir.dialects import ge
from ge_mlir.tensors.symbolic import Dim, at_least, fixed, product


class _Scatter:
    def __init__(self, elements: Elements, op: ge.ScatterLike, target: Target) -> None:
        self.elements, self.op, self.result = elements, op, elements.kernel.result
        self.shape, self.lanes = ge.dims_of(op.data), target.lanes(ge.spec_of(op.data).dtype)

    def positions(self, shape: Sequence[Dim]) -> Iterator[Indices]:
        """Each position once, in vectors along the last axis, or along several if that is short."""
        split = max(len(shape) - 1, 0)
        while split and at_least(self.lanes - 1, product(shape[split:])):
            split -= 1
        for outer in self.elements.builder.loops(shape[:split]):
            for span in exact_spans(self.elements.builder, product(shape[split:]), self.lanes):
                yield (*outer, *delinearize(span, shape[split:]))

    def copy(self, outer: Indices) -> None:
        for inner in (
            () if self.elements.kernel.group.in_place else self.positions(self.shape[len(outer) :])
        ):
            self.result[(*outer, *inner)] = self.elements.read(self.op.data, (*outer, *inner))

    def update(self, place: Indices, source: Indices) -> None:
        update = self.elements.read(self.op.updates, source)
        self.result[place] = scattered(self.op, lambda: self.result[place], update)


def lower_scatter_elements(elements: Elements, op: ge.ScatterElements, target: Target) -> None:
    """A work item is a position before the axis. A vector lies after it, so lanes never collide."""
    scatter, builder, counts = (
        _Scatter(elements, op, target),
        elements.builder,
        ge.dims_of(op.indices),
    )
    axis = op.axis % len(counts)
    for outer in elements.kernel.frame.work(scatter.shape[:axis]):
        scatter.copy(outer)
        # The indices may be smaller than the data, and then some items have no updates.
        turns = [(count - at).clamp(0, 1) for at, count in zip(outer, counts, strict=False)]
        within = tuple(at.clamp(0, count - 1) for at, count in zip(outer, counts, strict=False))
        stop = Index.of(counts[axis])
        for turn in turns:
            stop = (turn * counts[axis]).at_most(stop)
        for number in builder.loop(stop, "update"):
            for inner in scatter.positions(counts[axis + 1 :]):
                given = elements.read(op.indices, source := (*within, number, *inner))
                position = checked_position(elements, given, scatter.shape[axis])
                scatter.update((*outer, position, *inner), source)


def lower_scatter_slices(elements: Elements, op: ge.TensorScatterUpdate, target: Target) -> None:
    scatter, (*counts, depth) = _Scatter(elements, op, target), ge.dims_of(op.indices)
    for _ in elements.kernel.frame.work(()):
        scatter.copy(())
        for which in elements.builder.loops(counts, "update"):
            start = [
                checked_position(elements, elements.read(op.indices, (*which, Index.of(n))), size)
                for n, size in enumerate(scatter.shape[: fixed(depth)])
            ]
            for inner in scatter.positions(scatter.shape[len(start) :]):
                scatter.update((*start, *inner), (*which, *inner))

"""Loops in vectors, their division into work items, and the kernel for groups with no anchor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.builder import KernelBuilder
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    IndexLike,
    Indices,
    delinearize,
    dot,
    lane_index,
)
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.tensors.shapes import SizeT, ceil_div, round_up
from ge_mlir.tensors.symbolic import Dim, at_least, exact_quotient, is_positive, product

_LONGEST_ITEM = 256
"""A longer row is shared out by vectors."""


def tail_spans(size: int, width: int, lanes: int) -> list[Index]:
    """The spans left of `size` after vectors of `width`: whole registers, then the odd rest."""
    start = size - size % width
    whole = (size - start) // lanes * lanes
    pieces = (start, whole), (start + whole, size - start - whole)
    return [lane_index(count) + first for first, count in pieces if count]


def vector_loops(size: Dim, lanes: int) -> list[tuple[Dim, Callable[[Index], Index]]]:
    """Loops that cover a dynamic size between them: each one's count, and its span at a step.

    The last vector overlaps the one before. A size below one vector is covered by scalars.
    """
    if (count := exact_quotient(size, lanes)) is not None:
        return [(count, lambda step: step * lanes + lane_index(lanes))]
    is_wide = is_positive(size // lanes)
    return [
        (
            ceil_div(size, lanes) * is_wide,
            lambda step: (step * lanes).clamp(0, size - lanes) + lane_index(lanes),
        ),
        (size * (1 - is_wide), lambda step: step.clamp(0, size - 1)),
    ]


def spans(
    builder: KernelBuilder, size: Dim, lanes: int, width: int = 0, name: str = "c"
) -> Iterator[Index]:
    """Loop over [0, size) in vectors of `width`, by default one register of `lanes`.

    If the size is dynamic, some positions may come twice.
    """
    if not isinstance(size, int):
        for count, span in vector_loops(size, lanes):
            yield from map(span, builder.loop(count, name))
        return
    width = width or lanes
    for step in builder.loop(size // width, name):
        yield step * width + lane_index(width)
    yield from tail_spans(size, width, lanes)


def exact_spans(builder: KernelBuilder, size: Dim, lanes: int) -> Iterator[Index]:
    """Loop over [0, size) in order, each position once: by vectors, and then one at a time."""
    if isinstance(size, int) and size < lanes:
        yield from builder.loop(size, "c")
        return
    for step in builder.loop(size // lanes, "c"):
        yield step * lanes + lane_index(lanes)
    yield from builder.loop(size, "c", size // lanes * lanes)


def block_start(number: Index, size: Dim, length: Dim) -> Index:
    """The start of one of the equal blocks that cover a size. The last overlaps the one before."""
    return (number * length).clamp(0, size - length)


def band_of(number: Index, size: Dim, length: Dim) -> tuple[Index, IndexLike]:
    """The start and the length of a block. With dynamic sizes, the last one is shorter."""
    if isinstance(size, int) and isinstance(length, int):
        return block_start(number, size, length), length
    return number * length, (size - number * length).clamp(0, length)


def even_length(size: SizeT, most: SizeT, multiple: int = 1) -> SizeT:
    """The length of the fewest blocks of about `most` that cover `size`, all nearly full."""
    length = round_up(ceil_div(size, ceil_div(size, most)), multiple)
    return min(length, size) if isinstance(length, int) and isinstance(size, int) else length


def distribute(
    kernel: Kernel,
    rows: Sequence[Dim],
    size: Dim,
    width: int,
    lanes: int,
    body: Callable[[Indices, Index], None],
) -> None:
    """Call `body(row, span)` over `rows` x `size`. A work item is a short row, or a vector."""
    builder, frame = kernel.builder, frame_of(kernel)
    if isinstance(size, int) and size < _LONGEST_ITEM:
        axis = max((axis for axis, length in enumerate(rows) if length != 1), default=-1)
        outer, count = (rows[:axis], rows[axis]) if axis >= 0 else ((), 1)
        for fixed, low, high in frame.work_in_runs(outer, count):
            for row in builder.loop(high, "row", low):
                place = (*fixed, row, *[ZERO] * len(rows))[: len(rows)]
                for span in spans(builder, size, lanes, width):
                    body(place, span)
    elif isinstance(size, int):
        for fixed, low, high in frame.work_in_runs(rows, size // width):
            for step in builder.loop(high, "c", low):
                body(fixed, step * width + lane_index(width))
            if tails := tail_spans(size, width, lanes):
                with builder.when(builder.compare_indices("eq", low, 0)):
                    for span in tails:
                        body(fixed, span)
    else:
        loops = vector_loops(size, lanes)
        for fixed, low, high in frame.work_in_runs(rows, sum(count for count, _ in loops)):
            for count, span_at in loops:
                for step in builder.loop(high.clamp(0, count), "c", low):
                    body(fixed, span_at(step))


def lower_map(elements: Elements, target: Target) -> None:
    kernel = elements.kernel
    shape, lanes = ge.dims_of(kernel.root), target.lanes(ge.spec_of(kernel.root).dtype)
    split = max(len(shape) - 1, 0)
    while split and (
        at_least(lanes - 1, product(shape[split:])) or _is_one_run(elements, split - 1)
    ):
        split -= 1

    def body(row: Indices, span: Index) -> None:
        indices = (*row, *delinearize(span, shape[split:]))
        kernel.result[indices] = elements.read(kernel.root, indices)

    distribute(kernel, shape[:split], product(shape[split:]), lanes, lanes, body)


def _is_one_run(elements: Elements, split: int) -> bool:
    """Whether the axes from `split` on can be one loop, along which every address is linear."""
    trial = elements.trial()
    root, builder = trial.kernel.root, trial.builder
    shape = ge.dims_of(root)
    is_linear = True
    for *row, flat in builder.loops([*shape[:split], product(shape[split:])]):
        indices = (*row, *delinearize(flat, shape[split:]))
        trial.read(root, indices)
        addresses = (*trial.addresses, dot(indices, trial.kernel.result.strides))
        is_linear = all(address.stride_of(flat) is not None for address in addresses)
    return is_linear

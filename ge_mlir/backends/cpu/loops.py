"""Loops in vectors, their division into work items, and the kernel for groups with no anchor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod

from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.builder import KernelBuilder
from ge_mlir.backends.emit.indexing import Index, Indices, delinearize, dot, lane_index
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.tensors.shapes import ceil_div

_ELEMENTS_PER_ITEM = 2048
"""Enough to hide the cost of starting an item, and few enough to share out evenly."""


def tail_spans(size: int, width: int, lanes: int) -> list[Index]:
    """The spans left of `size` after vectors of `width`: whole registers, then the odd rest."""
    start = size - size % width
    whole = (size - start) // lanes * lanes
    pieces = (start, whole), (start + whole, size - start - whole)
    return [lane_index(count) + first for first, count in pieces if count]


def spans(
    builder: KernelBuilder, size: int, lanes: int, width: int = 0, name: str = "c"
) -> Iterator[Index]:
    """Loop over [0, size) in vectors of `width`, by default one register of `lanes`."""
    width = width or lanes
    for step in builder.loop(size // width, name):
        yield step * width + lane_index(width)
    yield from tail_spans(size, width, lanes)


def blocks(builder: KernelBuilder, size: int, length: int, name: str) -> Iterator[Index]:
    """The starts of equal blocks that cover [0, size). The last overlaps instead of overhanging."""
    for step in builder.loop(ceil_div(size, length), name):
        yield block_start(step, size, length)


def block_start(number: Index, size: int, length: int) -> Index:
    return (number * length).clamp(0, size - length)


def distribute(
    kernel: Kernel,
    rows: Sequence[int],
    size: int,
    width: int,
    lanes: int,
    body: Callable[[Indices, Index], None],
    cost: int = 1,
) -> None:
    """Call `body(row, span)` over `rows` x `size`, as work items. `cost` weighs one element."""
    builder = kernel.builder
    per_item = max(_ELEMENTS_PER_ITEM // cost, width)
    if size < 2 * per_item:
        axis = max((axis for axis, length in enumerate(rows) if length > 1), default=-1)
        outer, count = (rows[:axis], rows[axis]) if axis >= 0 else ((), 1)
        length = max(per_item // size, 1)
        for *fixed, block in kernel.frame.work([*outer, ceil_div(count, length)]):
            for row in builder.loop(((block + 1) * length).clamp(0, count), "row", block * length):
                place = (*fixed, row, *[Index.of(0)] * len(rows))[: len(rows)]
                for span in spans(builder, size, lanes, width):
                    body(place, span)
        return
    count, length = size // width, per_item // width
    for *fixed, block in kernel.frame.work([*rows, ceil_div(count, length)]):
        for step in builder.loop(((block + 1) * length).clamp(0, count), "c", block * length):
            body(tuple(fixed), step * width + lane_index(width))
        if tails := tail_spans(size, width, lanes):
            with builder.when(builder.compare_indices("eq", block, 0)):
                for span in tails:
                    body(tuple(fixed), span)


def lower_map(elements: Elements, target: Target) -> None:
    kernel = elements.kernel
    shape, lanes = ge.shape_of(kernel.root), target.lanes(ge.spec_of(kernel.root).dtype)
    split = max(len(shape) - 1, 0)
    while split and (prod(shape[split:]) < lanes or _is_one_run(elements, split - 1)):
        split -= 1

    def body(row: Indices, span: Index) -> None:
        indices = (*row, *delinearize(span, shape[split:]))
        kernel.result[indices] = elements.read(kernel.root, indices)

    distribute(kernel, shape[:split], prod(shape[split:]), lanes, lanes, body)


def _is_one_run(elements: Elements, split: int) -> bool:
    """Whether the axes from `split` on can be one loop, along which every address is linear."""
    trial = elements.trial()
    root, builder = trial.kernel.root, trial.builder
    shape = ge.shape_of(root)
    is_linear = True
    for *row, flat in builder.loops([*shape[:split], prod(shape[split:])]):
        indices = (*row, *delinearize(flat, shape[split:]))
        trial.read(root, indices)
        addresses = (*trial.addresses, dot(indices, trial.kernel.result.strides))
        is_linear = all(address.stride_of(flat) is not None for address in addresses)
    return is_linear

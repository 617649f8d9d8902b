"""Buffer assignment: where in memory each tensor of a fused function lives.

A view is its operand under another shape. A concat that stays outside the groups costs nothing
either: each input is a slice of the result, which its producer writes in place. Nor does a slice
that stays outside them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import TypeGuard

from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.analysis.groups import is_sized, kind_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.tensors.shapes import Shape, dense_strides
from ge_mlir.tensors.symbolic import Dim


@dataclass(frozen=True)
class Place:
    root: SSAValue
    """The value whose memory it is."""
    offset: Dim
    """In elements, like the strides."""
    strides: Shape


def is_control_flow(op: Operation) -> bool:
    return isinstance(op, ge.If | ge.While)


def is_piece(op: object) -> TypeGuard[ge.SliceLike]:
    """Whether `op` is a slice that is left outside the groups, which read it in place."""
    if not isinstance(op, ge.SliceLike) or not op.y.first_use:
        return False
    if not all(isinstance(use.operation, ge.FusionGroup) for use in op.y.uses):
        return False
    return keeps_strides(op)


def keeps_strides(op: ge.SliceLike) -> bool:
    """Whether the slice is its operand's memory from another start, with the same strides."""
    return op.keeps_rank and op.has_known_cuts and all(part.step == 1 for part in op.stretches)


def changed_rows(value: SSAValue) -> tuple[Dim, ...]:
    """For a concat with `ge.kept_rows`, where its other inputs start and end. Otherwise empty."""
    parts = value.owner.inputs if isinstance(value.owner, ge.ConcatLike) else ()
    kept = [part.owner for part in parts if isinstance(part.owner, ge.KeptRows)]
    if not kept:
        return ()
    first = kept[0].count if kept[0].y is parts[0] else 0
    return first, kept[-1].start if kept[-1].y is parts[-1] else ge.dims_of(value)[0]


def region_inputs(op: Operation) -> tuple[SSAValue, ...]:
    """The operands of an If or While that its regions take as arguments."""
    return tuple(op.operands[1:] if isinstance(op, ge.If) else op.operands)


def is_invariant(loop: Operation, index: int) -> bool:
    return yielded(loop.regions[1])[index] is loop.regions[1].block.args[index]


def place_values(block: Block) -> dict[SSAValue, Place]:
    """Assign a `Place` to every value of known size outside the fusion groups."""
    places: dict[SSAValue, Place] = {}
    _place_block(block, places)
    return places


def _place_block(block: Block, places: dict[SSAValue, Place]) -> None:
    def place(value: SSAValue) -> Place:
        if value not in places:
            places[value] = Place(value, 0, dense_strides(ge.dims_of(value)))
        return places[value]

    for op in reversed(block.ops):
        if isinstance(op, ge.ConcatLike):
            whole = place(op.y)
            start: Dim = 0
            axis = (op.axis or 0) % len(whole.strides)
            for piece in op.inputs:
                if ge.spec_of(piece).size:
                    places[piece] = Place(
                        whole.root, whole.offset + start * whole.strides[axis], whole.strides
                    )
                start += ge.dims_of(piece)[axis]
    for argument in filter(is_sized, block.args):
        place(argument)
    for op in block.ops:
        if kind_of(op) is ge.FusionKind.VIEW:
            source = places[op.operands[0]]
            places[op.results[0]] = Place(
                source.root, source.offset, dense_strides(ge.dims_of(op.results[0]))
            )
        elif is_piece(op):
            source = places[op.x]
            starts = zip(op.stretches, source.strides, strict=True)
            offset = sum((part.start * stride for part, stride in starts), source.offset)
            places[op.y] = Place(source.root, offset, source.strides)
        elif isinstance(op, ge.FusionGroup) and op.in_place:
            places[op.results[0]] = places[op.operands[op.in_place[0]]]
        elif is_control_flow(op):
            for index, value in enumerate(region_inputs(op)):
                if isinstance(op, ge.While):
                    is_kept = is_invariant(op, index)
                    places[op.results[index]] = (
                        places[value] if is_kept else place(op.results[index])
                    )
                    value = op.results[index]
                for region in op.regions:
                    places[region.block.args[index]] = places[value]
            for region in op.regions:
                _place_block(region.block, places)
        for result in filter(is_sized, op.results):
            place(result)


def lifetimes(block: Block, places: Mapping[SSAValue, Place]) -> dict[SSAValue, tuple[int, int]]:
    """For each root, the first and last step that touch its memory."""
    spans: dict[SSAValue, tuple[int, int]] = {}
    for step, op in zip(count(), _steps(block)):
        for value in (*op.operands, *op.results):
            if value in places:
                root = places[value].root
                spans[root] = spans.get(root, (step,))[0], step
    return spans


def _steps(block: Block) -> Iterator[Operation]:
    """The ops in the order of execution. An If or While comes before and after its regions."""
    for op in block.ops:
        yield op
        if is_control_flow(op):
            for region in op.regions:
                yield from _steps(region.block)
            yield op

"""Letting the groups that read equal pieces of one tensor share a kernel.

Inside a group, a slice's start is compiled in. Outside, it is only where the operand begins.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from xdsl.ir import Block, BlockArgument, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.groups import unknown_structure
from ge_mlir.analysis.storage import keeps_strides
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.transforms.rewrite.editing import erase_unused, only_reader


def slice_pieces_outside(block: Block) -> None:
    pieces: dict[Hashable, list[tuple[ge.FusionGroup, ge.SliceLike]]] = defaultdict(list)
    for group in block.ops:
        if isinstance(group, ge.FusionGroup) and group.sizes is None and group.kernel is None:
            for index, op in _sliced_operands(group):
                pieces[group.operands[index], op.y.type].append((group, op))
    for equal in pieces.values():
        for group, op in equal if equal[1:] else ():
            _move_outside(group, op)


def _sliced_operands(group: ge.FusionGroup) -> Iterator[tuple[int, ge.SliceLike]]:
    for argument, operand in zip(group.body.block.args, group.operands, strict=True):
        op = only_reader(argument)
        if not isinstance(op, ge.SliceLike) or ge.constant_of(operand) or unknown_structure(op):
            continue
        if keeps_strides(op):
            yield argument.index, op


def _move_outside(group: ge.FusionGroup, op: ge.SliceLike) -> None:
    argument, *bounds = op.operands
    assert isinstance(argument, BlockArgument)
    copies: dict[SSAValue, SSAValue] = {argument: group.operands[argument.index]}
    sources = [x.owner for x in dict.fromkeys(bounds) if isinstance(x.owner, ge.GeOp)]
    Rewriter.insert_op([each.clone(copies) for each in (*sources, op)], InsertPoint.before(group))
    group.operands[argument.index] = copies[op.y]
    set_type(argument, op.y.type)
    if isinstance(only_reader(op.y), ge.Yield):
        Rewriter.replace_op(op, ge.TensorMove(argument))
    else:
        Rewriter.replace_op(op, [], [argument])
    erase_unused(sources)

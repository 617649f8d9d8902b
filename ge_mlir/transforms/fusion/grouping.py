"""Putting a whole function into fusion groups, the form that the later stages take.

Afterwards it holds only constants, fusion groups, views, pieces, concats in place, If and While,
and the ops on sizes. Each group knows the strides of its tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.groups import groups_in, is_sized, is_static, kind_of, measured_names
from ge_mlir.analysis.sizes import first_unbound, is_bound_function, typical_sizes
from ge_mlir.analysis.storage import is_control_flow, is_piece, place_values, region_inputs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import is_dense
from ge_mlir.transforms.fusion.local_sizes import localise
from ge_mlir.transforms.fusion.partition import Policy, fuse_block, wrap_in_group
from ge_mlir.transforms.fusion.pieces import slice_pieces_outside
from ge_mlir.transforms.rewrite.editing import erase_unused

OUTSIDE_GROUPS = ge.Const | ge.Sizes | ge.SizeStatement | ge.KeptRows | ge.FusionGroup


def group_function(
    function: FuncOp, has_kernel: Callable[[Operation], bool], policy: Policy | None = None
) -> None:
    """Fuse the function's ops into groups, and record their strides. Existing groups stay."""
    block = function.body.block
    _group_dynamic_tail(block)
    _group_block(
        block,
        partial(fuse_block, has_kernel=has_kernel, policy=policy),
        is_bound_function(function),
    )
    for group in groups_in(block):
        group.in_place = _updated_operand(group)
    places, typical = place_values(block), typical_sizes(function)
    for group in groups_in(block):
        tensors = (*group.operands, *group.results)
        strides = [
            places[value].strides
            if value in places and not is_dense(ge.dims_of(value), places[value].strides)
            else ()
            for value in tensors
        ]
        localise(group, strides, typical)
        roots = (
            places[x].root if is_static(x) and not is_piece(x.owner) else x for x in group.operands
        )
        group.constants = tuple(i for i, root in enumerate(roots) if ge.constant_of(root)) or None


def _updated_operand(group: ge.FusionGroup) -> tuple[int] | None:
    """The operand of a scatter that a loop carries round, and that nothing else reads."""
    scatter, loop = yielded(group.body)[0].owner, group.parent_op()
    if not (isinstance(scatter, ge.ScatterLike) and isinstance(loop, ge.While)):
        return None
    if not (isinstance(inner := scatter.data, BlockArgument) and inner.has_one_use()):
        return None
    old = group.operands[inner.index]
    if not (isinstance(old, BlockArgument) and old.block is loop.body.block and old.has_one_use()):
        return None
    new = yielded(loop.body)[old.index]
    is_placed = any(isinstance(use.operation, ge.ConcatLike) for use in new.uses)
    return (inner.index,) if [new] == [*group.results] and not is_placed else None


def _group_dynamic_tail(block: Block) -> None:
    """Put all that depends on a shape that has no formula into one last group."""
    *ops, terminator = block.ops
    erase_unused(ops)
    tail: dict[Operation, None] = {}
    for op in list(block.ops)[:-1]:
        if not all(map(is_sized, (*op.operands, *op.results))) or any(
            x.owner in tail for x in op.operands
        ):
            tail[op] = None
    if not tail:
        return
    for op in tail:
        op.detach()
        block.insert_op_before(op, terminator)
    # An output of dynamic shape has no buffer to share, so each needs a result of its own.
    returned = list(terminator.operands)
    seen: set[SSAValue] = set()
    for index, value in enumerate(returned):
        if value in seen and value.owner in tail:
            block.insert_op_before(copy := ge.Identity.typed([value.type], value), terminator)
            tail[copy], returned[index] = None, copy.y
        seen.add(value)
    terminator.operands = returned
    if len(tail) > 1 or not isinstance(next(iter(tail)), ge.FusionGroup):
        wrap_in_group(list(tail))


def _group_block(block: Block, fuse: Callable[..., None], has_phases: bool) -> None:
    for op in list(block.ops):
        if is_control_flow(op) and _can_run_natively(op):
            _prepare_control_flow(op)
            for region in op.regions:
                _group_block(region.block, fuse, has_phases)

    def stays(op: Operation) -> bool:
        if isinstance(op, ge.ConcatLike):
            return op.axis is not None
        if is_piece(op):
            return True
        return isinstance(op, OUTSIDE_GROUPS) or (is_control_flow(op) and _can_run_natively(op))

    fuse(block, stays=stays)
    if _copy_unplaceable_inputs(block, has_phases):
        fuse(block, stays=stays)
    slice_pieces_outside(block)


def _can_run_natively(op: Operation) -> bool:
    """Whether every tensor inside has a known shape, on every path and in every iteration."""
    if not all(map(is_sized, (*op.operands, *op.results))):
        return False
    if any(first_unbound(region.block) for region in op.regions):
        return False
    branches = op.regions if isinstance(op, ge.If) else op.regions[1:]
    flag = op.operands[0] if isinstance(op, ge.If) else yielded(op.regions[0])[0]
    arguments = [
        value.type for value in (region_inputs(op) if isinstance(op, ge.If) else op.results)
    ]
    sources = [*map(yielded, branches), *[op.operands] * isinstance(op, ge.While)]
    return (
        ge.spec_of(flag).size == 1
        and all(all(map(_can_be_copied, values, op.results)) for values in sources)
        and all([*region.block.arg_types] == arguments for region in op.regions)
    )


def _can_be_copied(source: SSAValue, result: SSAValue) -> bool:
    """Whether the two have one shape, but for the axes on which the result is measured."""
    if not (names := measured_names(result)):
        return source.type == result.type
    axes = zip(names, ge.dims_of(source), ge.dims_of(result), strict=True)
    return all(name or a == b for name, a, b in axes)


def _prepare_control_flow(op: Operation) -> None:
    reader = op if isinstance(op, ge.If) else op.regions[0].block.last_op
    assert reader is not None
    flag = reader.operands[0]
    if (dtype := ge.spec_of(flag).dtype) is not DType.BOOL:
        zero = ge.Const(0, dtype)
        Rewriter.insert_op([zero, is_set := ge.NotEqual(flag, zero)], InsertPoint.before(reader))
        reader.operands[0] = is_set.y
    if isinstance(op, ge.While):
        # The carried values are copied back one by one, so none may be read from another's place.
        body = op.regions[1].block
        assert body.last_op is not None
        for index, value in enumerate(body.last_op.operands):
            if value is not body.args[index] and _may_alias_an_argument(value):
                body.last_op.operands[index] = _copy_of(value, body.last_op)


def _may_alias_an_argument(value: SSAValue) -> bool:
    while isinstance(op := value.owner, Operation) and kind_of(op) is ge.FusionKind.VIEW:
        value = op.operands[0]
    return isinstance(value.owner, Block | ge.While)


def _copy_unplaceable_inputs(block: Block, has_phases: bool) -> bool:
    """Copy each concat input that cannot be written in place; return whether there was one."""
    placed: set[SSAValue] = set()
    has_copied = False
    recent: set[Operation | Block] = set()
    for op in list(block.ops):
        recent.add(op)
        if has_phases and (isinstance(op, ge.ReadSizes) or is_control_flow(op)):
            recent.clear()  # the concat's size may not be known before this point
        if not isinstance(op, ge.ConcatLike):
            continue
        inputs = []
        for value in op.inputs:
            is_free = (
                value not in placed
                and (value.owner in recent or not has_phases)
                and _follows_strides(value.owner)
            )
            if ge.spec_of(value).size and not (
                is_free and all(_follows_strides(use.operation) for use in value.uses)
            ):
                value, has_copied = _copy_of(value, op), True
            placed.add(value)
            inputs.append(value)
        op.set_inputs(inputs)
    return has_copied


def _follows_strides(op: Operation | Block) -> bool:
    kinds = ge.FusionGroup, ge.ConcatLike, ge.TensorMove, ge.KeptRows
    return isinstance(op, kinds) or is_piece(op)


def _copy_of(value: SSAValue, reader: Operation) -> SSAValue:
    copy = ge.TensorMove(value)
    copy.location = reader.location
    Rewriter.insert_op(copy, InsertPoint.before(reader))
    return copy.y

"""Typing ops that were built untyped, or whose operands or attributes have changed."""

from __future__ import annotations

from collections.abc import Container, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ge_mlir.dialects.ge import GeOp, spec_of
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.control import ControlFlow, LoopLike
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.opaque import Opaque
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, type_of_spec
from ge_mlir.graph_view.layouts import apply_formats
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.tensors.shapes import Spec


def type_arguments(block: Block, arguments: Sequence[Spec]) -> None:
    """Type the whole block anew for these arguments, whose known elements count too."""
    for argument, spec in zip(block.args, arguments, strict=True):
        set_type(argument, type_of_spec(spec))
    infer_block(block, known=dict(zip(block.args, arguments, strict=True)))


def output_type(op: Operation, port: int) -> Attribute:
    """An optional result that the IR leaves out has the type that it would have."""
    if port < len(op.results) and op.results[port].type != UNTYPED:
        return op.results[port].type
    if isinstance(op, GeOp) and all(map(is_modelled, op.operand_types)):
        specs = op.infer_results([spec_of(operand) for operand in op.operands])
        return type_of_spec(specs[port]) if port < len(specs) else UNTYPED
    return UNTYPED


def infer_block(
    block: Block,
    stale: Container[Operation] | None = None,
    known: dict[SSAValue, Spec] | None = None,
) -> None:
    """Type the `stale` ops of a sorted block, by default all, and whatever follows from them."""
    specs = dict(known or {})
    retyped: set[SSAValue] = set()
    for op in block.ops:
        if not isinstance(op, GeOp) or isinstance(op, Opaque):
            continue
        is_stale = stale is None or op in stale or not retyped.isdisjoint(op.operands)
        is_stale = is_stale or any(result.type is UNTYPED for result in op.results)
        inferred = _infer(op, specs, is_stale)
        for result, spec in zip(op.results, inferred, strict=False):
            if not is_stale:
                specs[result] = spec.refined_by(spec_of(result))
                continue
            specs[result] = spec
            if (type := type_of_spec(spec)) != result.type:
                set_type(result, type)
                retyped.add(result)


def _infer(op: GeOp, specs: dict[SSAValue, Spec], is_stale: bool) -> list[Spec]:
    try:
        operands = [specs.get(value) or spec_of(value) for value in op.operands]
        op.check_structure()
    except GeError as error:
        raise error_at(op, error.message) from None
    if is_stale:
        apply_formats(op)
        if op.regions:
            _type_regions(op, operands)
    try:
        inferred = op.infer_results(operands)
        if op.prototype.outputs[-1].arity is Arity.MANY:
            expected = counted(len(inferred), "result")
            require(len(inferred) == len(op.results), expected, len(op.results))
    except GeError as error:
        raise error_at(op, error.message) from None
    return inferred


def _type_regions(op: GeOp, operands: Sequence[Spec]) -> None:
    given = op.region_arguments(operands) if isinstance(op, ControlFlow) else [list(operands)]
    is_loop = isinstance(op, LoopLike)
    for region, specs in zip(op.regions, given, strict=False):
        retyped = False
        for argument, spec in zip(region.block.args, specs, strict=False):
            declared = spec_of(argument) if is_modelled(argument.type) else None
            # What a loop declares holds for every iteration, so it is never made more exact.
            is_open = declared is None or (declared.shape is None and not is_loop)
            if is_open or not (declared and declared.agrees_with(spec)):
                set_type(argument, type_of_spec(spec))
                retyped = True
        infer_block(region.block, None if retyped else ())

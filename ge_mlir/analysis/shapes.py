"""Shapes across a whole function, with symbols for the sizes that are known only at run time."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from ge_mlir.dialects.ge import GeOp, spec_of
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import declared_spec, input_attrs
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.support.shapes import Spec


def infer_specs(function: FuncOp) -> dict[SSAValue, Spec]:
    """All that types and shape rules say of each tensor in `function`."""
    specs: dict[SSAValue, Spec] = {
        argument: declared_spec(argument.type, attrs)
        for argument, attrs in zip(function.args, input_attrs(function), strict=True)
        if is_modelled(argument.type)
    }
    for block in function.body.blocks:
        _infer_block(block, specs)
    return specs


def _infer_block(block: Block, specs: dict[SSAValue, Spec]) -> None:
    _take_declared(block.args, specs)
    for op in block.ops:
        for inner in (inner for region in op.regions for inner in region.blocks):
            _infer_block(inner, specs)
        if isinstance(op, GeOp) and all(operand in specs for operand in op.operands):
            try:
                inferred = op.infer_results([specs[operand] for operand in op.operands])
            except GeError as error:
                raise error_at(op, error.message) from None
            for result, spec in zip(op.results, inferred, strict=False):
                declared = spec if result.type == UNTYPED else spec_of(result)
                if not spec.agrees_with(declared):
                    raise error_at(op, f"expected the result type {spec}, found {result.type}")
                specs[result] = spec.refined_by(declared)
        _take_declared(op.results, specs)


def _take_declared(values: Sequence[SSAValue], specs: dict[SSAValue, Spec]) -> None:
    for value in values:
        if value not in specs and is_modelled(value.type):
            specs[value] = spec_of(value)

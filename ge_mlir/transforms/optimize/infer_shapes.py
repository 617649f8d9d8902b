"""The pass that infers shapes: it makes types as exact as the shape rules allow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from ge_mlir.analysis.shapes import infer_specs
from ge_mlir.dialects.ge import GeOp, Identity
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.signature import (
    DIMS,
    declared_spec,
    entry_function,
    functions,
    input_attrs,
    input_names,
)
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.support import reporting
from ge_mlir.support.errors import require
from ge_mlir.tensors.inputs import NamedSizes, check_input_names, dtype_given
from ge_mlir.transforms.optimize.failing_regions import cut_failing_regions
from ge_mlir.transforms.rewrite.adopting import adopted
from ge_mlir.transforms.rewrite.editing import takes_any_type
from ge_mlir.transforms.rewrite.passes import GePass


@dataclass(frozen=True)
class InferShapes(GePass):
    """Give every result the most exact type that the shape rules can prove."""

    name = "infer-shapes"

    def run(self, module: ModuleOp) -> bool:
        called = {op.callee.string_value() for op in module.walk() if isinstance(op, CallOp)}
        cuts = [cut_failing_regions(function) for function in functions(module)]
        with adopted(module):
            refined = sum(_refine(f, f.sym_name.data in called) for f in functions(module))
        reporting.count("types refined", refined)
        return refined > 0 or any(cuts)


def _refine(function: FuncOp, is_called: bool) -> int:
    refined = 0
    for value, spec in infer_specs(function).items():
        type = type_of_spec(spec)
        if type is not value.type and type != value.type and _may_retype(value, is_called):
            set_type(value, type)
            refined += 1
    if refined:
        function.update_function_type()
    return refined


def _may_retype(value: SSAValue, is_called: bool) -> bool:
    """Whether all readers allow a new type. Other dialects, groups and callers do not."""
    return isinstance(value.owner, GeOp) and all(
        takes_any_type(use.operation) or (isinstance(use.operation, ReturnOp) and not is_called)
        for use in value.uses
    )


def _retype_input(argument: BlockArgument, type: Attribute) -> None:
    """Give an input a new type. Calls need the old one, so they read it through an Identity."""
    calls = [use for use in argument.uses if isinstance(use.operation, CallOp)]
    if calls and type != argument.type:
        adapter = Identity.typed([argument.type], argument)
        assert argument.block.first_op is not None
        argument.block.insert_op_before(adapter, argument.block.first_op)
        for use in calls:
            use.operation.operands[use.index] = adapter.y
    set_type(argument, type)


def set_input_shapes(
    module: ModuleOp, shapes: Mapping[str, Sequence[int]], entry: str | None = None
) -> None:
    """Fix the shapes of the named inputs, and of all that follows from them."""
    function = entry_function(module, entry)
    names = input_names(function)
    check_input_names(shapes, names)
    sizes = NamedSizes()
    inputs = list(zip(names, function.args, input_attrs(function), strict=True))
    for name, argument, attrs in inputs:
        if name in shapes:
            spec, shape = declared_spec(argument.type, attrs), tuple(map(int, shapes[name]))
            require(min(shape, default=0) >= 0, f"sizes of 0 or more for '{name}'", list(shape))
            sizes.check(name, spec, shapes[name] if dtype_given(shapes[name]) else shape)
            _retype_input(argument, type_of_spec(spec.with_shape(shape)))
    for name, argument, attrs in inputs:
        if name not in shapes and DIMS in attrs:
            spec = declared_spec(argument.type, attrs)
            dims = spec.shape and [sizes.get(dim, dim) for dim in spec.shape]
            _retype_input(argument, type_of_spec(spec.with_shape(dims)))
    function.update_function_type()
    InferShapes().run(module)

"""The pass that gives every dynamic dimension a formula, and states what the formulas rely on.

It applies each op's own shape rule to bound symbols. Arithmetic on shapes becomes `ge.sizes`, and a
size that only the data can tell becomes a variable that is read while the program runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.groups import (
    is_anchor,
    is_sized,
    keeps_order,
    rewrites_result,
    takes_formulas,
)
from ge_mlir.analysis.shapes import on_tensors
from ge_mlir.analysis.sizes import has_open_sizes, is_bound_function
from ge_mlir.analysis.storage import is_control_flow, is_invariant, region_inputs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import functions, input_names, input_specs
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.conditions import Condition
from ge_mlir.tensors.shapes import MAX_TRACKED_VALUES, Shape, Spec
from ge_mlir.tensors.symbolic import Dim, floors, is_bound, variable
from ge_mlir.transforms.rewrite.editing import erase, erase_dead, is_removable, replace_uses
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.sizing.rules import apply_rule
from ge_mlir.transforms.sizing.scope import Scope


@dataclass(frozen=True)
class BindSizes(GePass):
    """Give each dynamic dimension a formula, and add the checks that the formulas need."""

    name = "bind-sizes"

    for_kernels: bool = True
    """Whether to assume what only our kernels need, such as that no product is broadcast."""

    def run(self, module: ModuleOp) -> bool:
        called = {op.callee.string_value() for op in module.walk() if isinstance(op, CallOp)}
        chosen = [f for f in functions(module) if f.sym_name.data not in called and _is_open(f)]
        for function in chosen:
            _bind_function(function, self.for_kernels)
        return bool(chosen)


def _is_open(function: FuncOp) -> bool:
    """Whether the function has dynamic sizes, and inputs from which they can follow."""
    if len(function.body.blocks) != 1 or is_bound_function(function):
        return False
    if not all(is_modelled(x.type) and ge.spec_of(x).shape is not None for x in function.args):
        return False
    is_fused = any(isinstance(op, ge.FusionGroup) for op in function.walk())
    return has_open_sizes(function) and not is_fused


def _bind_function(function: FuncOp, for_kernels: bool) -> None:
    scope, variables = Scope(function, _visit, for_kernels), dict[Dim, Dim]()
    for argument, name, spec in zip(
        function.args, input_names(function), input_specs(function), strict=True
    ):
        for axis, dim in enumerate(spec.shape or ()):
            if dim not in variables:
                stem = f"{name}_{axis}" if "?" in repr(dim) else repr(dim)
                variables[dim] = dim if isinstance(dim, int) else scope.new_variable(stem)
        set_type(
            argument, type_of_spec(spec.with_shape(map(variables.__getitem__, spec.shape or ())))
        )
    _bind_block(scope, function.body.block)
    erase_dead(function.body.block)
    for op in list(function.walk()):
        if isinstance(op, ge.Sizes):
            _give_memory(op)
    function.update_function_type()
    reporting.count("variables", len(scope.names))


def _give_memory(op: ge.Sizes) -> None:
    """Copy the formulas' values into a tensor, for the readers that take them as data."""
    uses = [use for use in op.y.uses if not _is_structural(use.operation, use.index)]
    if uses:
        Rewriter.insert_op(copy := ge.TensorMove(op.y), InsertPoint.after(op))
        copy.location = op.location
        for use in uses:
            use.operation.operands[use.index] = copy.y


def _is_structural(op: Operation, index: int) -> bool:
    return isinstance(op, ge.GeOp) and list(op.operand_ports())[index].structural


def _bind_block(scope: Scope, block: Block) -> bool:
    """Bind the ops in order, and say if all could be. What follows one that cannot is left too."""
    unbound: set[SSAValue] = set()
    token = floors.set(scope.floors)
    try:
        for op in list(block.ops)[:-1]:
            try:
                if not (
                    isinstance(op, ge.GeOp) and on_tensors(op) and unbound.isdisjoint(op.operands)
                ):
                    raise GeError("has no shape rule to apply")
                _visit(scope, op)
            except GeError as error:  # it may be an op that never runs, or has no fixed rank
                reporting.remark(f"'{op.name}' op stays unbound: {error.message}", error.location)
                unbound.update(op.results)
    finally:
        floors.reset(token)
    return not unbound


def _visit(scope: Scope, op: Operation) -> None:
    assert isinstance(op, ge.GeOp)
    if not op.operands and not op.regions and all(map(is_sized, op.results)):
        return
    scope.op = op
    scope.refresh(op)
    if is_control_flow(op):
        return _bind_control_flow(scope, op)
    for index, port in enumerate(op.operand_ports() if not op.regions else ()):
        spec = scope[op.operands[index]]
        is_small = spec.is_static and spec.nbytes <= MAX_TRACKED_VALUES * spec.dtype.size
        if takes_formulas(port) and spec.dtype.is_integer and is_small and spec.ints is None:
            values = scope.read(op.operands[index])
            op.operands[index] = scope.literal(replace(spec, values=values))
    if (new := apply_rule(scope, op)) is not None:
        declared = _as_declared(scope, ge.dims_of(new), op.results[0])
        return _replace(scope, op, scope.retyped(new, declared))
    specs = scope.infer(op)
    if not all(spec.is_sized for spec in specs) and isinstance(op, ge.View | ge.ConcatLike):
        specs = [ge.spec_of(op.y)]
        if not specs[0].is_static:
            raise GeError("its axes are not constants")
    _set_results(scope, op, specs)
    if (
        scope.for_kernels
        and op.results
        and (
            (is_anchor(op) and not rewrites_result(op))
            or any(x in scope.anchored and keeps_order(op, x) for x in op.operands)
        )
    ):
        scope.anchored.add(op.results[0])
    for result in op.results if is_removable(op) else ():
        _spell_out(scope, result)
    return None


def _replace(scope: Scope, op: Operation, value: SSAValue) -> None:
    value.name_hint = value.name_hint or (
        None if isinstance(value.owner, Block) else op.results[0].name_hint
    )
    replace_uses({op.results[0]: value})
    erase(op)


def _spell_out(scope: Scope, value: SSAValue) -> None:
    """Let the readers of a tensor whose elements all have formulas read those."""
    spec = scope[value]
    if spec.values is None or not spec.is_static or not all(map(is_bound, spec.values)):
        return
    if all(spec.dtype.holds(n) for n in spec.values if isinstance(n, int)):
        values = tuple(scope.shortened(n, is_dimension=False) for n in spec.values)
        literal = scope.literal(replace(spec, values=values))
        scope.specs[value] = scope[literal]
        is_argument = isinstance(value.owner, Block)
        value.replace_uses_with_if(
            literal, lambda use: not (is_argument and isinstance(use.operation, ge.Yield))
        )


def _as_declared(scope: Scope, shape: Shape, result: SSAValue) -> Shape:
    """`shape`, with the sizes that the result's type states, which the program then checks."""
    declared = ge.spec_of(result).shape
    if declared is None or len(declared) != len(shape):
        return shape
    pairs = list(zip(shape, declared, strict=True))
    scope.require(Condition(a, "equal", b) for a, b in pairs if isinstance(b, int) and is_bound(a))
    return tuple(b if isinstance(b, int) else scope.simplified(a) for a, b in pairs)


def _set_results(scope: Scope, op: Operation, specs: Sequence[Spec]) -> None:
    """Type the op's results. A dimension without a formula is measured once the op has run."""
    shapes = [
        ge.spec_of(y).shape if spec.shape is None else spec.shape
        for y, spec in zip(op.results, specs, strict=False)
    ]
    if None in shapes:
        raise GeError("the rank of its result is known only at run time")
    for result, spec, given in zip(op.results, specs, shapes, strict=False):
        shape = _as_declared(scope, given or (), result)
        names = [
            "" if is_bound(dim) else repr(scope.new_variable("data", is_read=True)) for dim in shape
        ]
        shape = tuple(
            variable(name) if name else scope.shortened(dim, is_dimension=True)
            for name, dim in zip(names, shape, strict=True)
        )
        _set_result(scope, result, spec.reshaped(shape), names)


def _set_result(scope: Scope, result: SSAValue, spec: Spec, names: Sequence[str]) -> None:
    set_type(result, type_of_spec(spec))
    scope.specs[result] = spec
    if any(names) and isinstance(op := result.owner, Operation):
        measure = ge.ReadSizes.typed([], result, variables=names, of="shape")
        measure.location = op.location
        Rewriter.insert_op(measure, InsertPoint.after(op))


def _bind_control_flow(scope: Scope, op: Operation) -> None:
    """Bind the regions of an If or a While. An axis on which its paths differ gets a variable."""
    given = [scope[value] for value in region_inputs(op)]
    if isinstance(op, ge.If):
        scope.require([Condition(scope[op.cond].size, "equal", 1)])
        copy = _bound_copy(scope, op, given)
        first, second = ([ge.spec_of(y) for y in yielded(region)] for region in copy.regions)
        specs = [a.either(b) for a, b in zip(first, second, strict=True)]
    else:
        specs = [s if is_invariant(op, i) else s.with_shape(s.shape) for i, s in enumerate(given)]
        varying: dict[Dim, None] = {}
        while True:
            copy = _bound_copy(scope, op, specs)
            updated = [ge.spec_of(y) for y in yielded(copy.regions[1])]
            if [spec.rank for spec in updated] != [spec.rank for spec in specs]:
                raise GeError("the rank of a value changes between iterations")
            count = len(varying)
            for index, (old, new) in enumerate(zip(specs, updated, strict=True)):
                shape = list(old.shape or ())
                for axis, dim in enumerate(new.shape or ()):
                    if dim != shape[axis] and shape[axis] not in varying:
                        shape[axis] = scope.new_variable("turn", is_read=True)
                        varying[shape[axis]] = None
                specs[index] = old if old.shape == tuple(shape) else old.with_shape(shape)
            if len(varying) == count:
                break
    if any(spec.shape is None for spec in specs):
        raise GeError("its branches give results of different ranks")
    for own, bound in zip(op.regions, copy.regions, strict=True):
        own.erase_block(own.block)
        bound.move_blocks(own)
    for index, (result, spec) in enumerate(zip(op.results, specs, strict=True)):
        if isinstance(op, ge.If):
            shape = [
                d if is_bound(d) else scope.new_variable("branch", is_read=True)
                for d in spec.shape or ()
            ]
            before = first[index].shape or ()
        else:
            shape, before = list(spec.shape or ()), given[index].shape or ()
        names = [repr(new) if new != old else "" for new, old in zip(shape, before, strict=True)]
        _set_result(scope, result, spec.reshaped(shape), names)


def _bound_copy(scope: Scope, op: Operation, arguments: Sequence[Spec]) -> Operation:
    """A copy of `op`, on no operands, whose regions are bound for these arguments."""
    copy = op.clone()
    copy.operands = []
    for region in copy.regions:
        inner, block = scope.inner(), region.block
        assert block.first_op is not None
        inner.op = block.first_op
        for argument, spec in zip(block.args, arguments, strict=True):
            set_type(argument, type_of_spec(spec))
            inner.specs[argument] = spec
            _spell_out(inner, argument)
        if not _bind_block(inner, block):
            raise GeError("one of its regions cannot be bound")
    return copy

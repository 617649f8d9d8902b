"""Shrinking a model that need not run, by the same cuts as a failing case."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from ge_mlir.analysis.calls import callees_first
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.dense import exact_dense
from ge_mlir.support.lazy import np
from ge_mlir.testing.graphs.shrink import operands_of, shrink_by, smaller
from ge_mlir.transforms.rewrite.editing import clone_module


@dataclass(eq=False)
class Excerpt:
    """A module whose first function is being cut down. The others are those that it calls."""

    module: ModuleOp
    last_cut: int = sys.maxsize
    """How many ops were cut out to make it."""

    @property
    def function(self) -> FuncOp:
        return signature.functions(self.module)[0]

    @property
    def block(self) -> Block:
        return self.function.body.block

    @property
    def ops(self) -> list[Operation]:
        return [op for op in [*self.block.ops][:-1] if not isinstance(op, ge.Const)]

    @property
    def outputs(self) -> list[SSAValue]:
        return list(signature.returned(self.function))

    def part(self, ops: Sequence[Operation], results: Sequence[SSAValue]) -> Excerpt:
        return Excerpt(_excerpt(self.function, ops, results).module, len(self.ops) - len(ops))


def _excerpt(home: FuncOp, ops: Sequence[Operation], results: Sequence[SSAValue]) -> Excerpt:
    """A function of only these ops. What they read from others, constants aside, is an input."""
    block, copies, attrs = Block(), dict[SSAValue, SSAValue](), []

    def copy(value: SSAValue) -> SSAValue:
        if value not in copies and isinstance(value.owner, ge.Const):
            block.add_op(value.owner.clone(copies))
        elif value not in copies:
            copies[value] = block.insert_arg(value.type, len(block.args))
            copies[value].name_hint = value.name_hint
            is_input = isinstance(value, BlockArgument) and value.block is home.body.first_block
            attrs.append(signature.input_attrs(home)[value.index] if is_input else {})  # type: ignore[attr-defined]
        return copies[value]

    for op in ops:
        for operand in operands_of(op):
            copy(operand)
        block.add_op(op.clone(copies))
    block.add_op(ReturnOp(*map(copy, results)))
    named = dict(zip(signature.returned(home), signature.output_attrs(home), strict=True))
    function = FuncOp(
        home.sym_name.data,
        (block.arg_types, [y.type for y in results]),
        Region(block),
        arg_attrs=signature.packed_attrs(attrs),
        res_attrs=signature.packed_attrs([named.pop(y, {}) for y in results]),
    )
    called = {each: None for op in ops for each in callees_first(op) if each is not home}
    outer = home.parent_op()
    assert outer is not None
    return Excerpt(ModuleOp([function, *(each.clone() for each in called)], dict(outer.attributes)))


def _whole(function: FuncOp, block: Block) -> Excerpt:
    *ops, end = block.ops
    return _excerpt(function, [op for op in ops if not isinstance(op, ge.Const)], end.operands)


def _without_weights(module: ModuleOp) -> Iterator[Excerpt]:
    """The same with one number for each weight of floats, which makes the file quick to write."""
    copy = clone_module(module)
    constants = (op for op in copy.walk() if isinstance(op, ge.Const))
    weights = [op for op in constants if isinstance(op.value, ge.WeightAttr)]
    for op in weights:
        value = 1 / max(op.spec.static_shape) if op.spec.dtype.is_float else 0
        op.value = exact_dense(
            op.y.type, np.full(op.spec.static_shape, value, op.spec.dtype.numpy).tobytes()
        )
    yield from [Excerpt(copy)] * bool(weights)


def _candidates(excerpt: Excerpt) -> Iterator[Excerpt]:
    yield from smaller(excerpt, excerpt.last_cut)
    for callee in callees_first(excerpt.function):
        if callee is not excerpt.function and len(callee.body.blocks) == 1:
            yield _whole(callee, callee.body.block)
    for region in (region for op in excerpt.ops for region in op.regions):
        if len(region.blocks) == 1 and region.block.last_op is not None:
            yield _whole(excerpt.function, region.block)
    yield from _without_weights(excerpt.module)
    if excerpt.module.attributes.keys() - {"onnx.opset"}:
        bare = Excerpt(clone_module(excerpt.module))
        bare.module.attributes = {
            k: x for k, x in bare.module.attributes.items() if k == "onnx.opset"
        }
        yield bare


def reduce(module: ModuleOp, shows_fault: Callable[[ModuleOp], bool]) -> ModuleOp:
    """The smallest part of `module` that was found to show the fault, which the whole does."""
    for light in _without_weights(module):
        module = light.module if shows_fault(light.module) else module
    graphs = [each for each in signature.functions(module) if len(each.body.blocks) == 1]
    starts = (_whole(function, function.body.block) for function in graphs)
    if (start := next((x for x in starts if shows_fault(x.module)), None)) is None:
        return module
    return shrink_by(start, _candidates, lambda x: shows_fault(x.module)).module

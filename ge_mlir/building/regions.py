"""Blocks, branches and loops, built from functions on `Tracer`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.ir import Block, Region, SSAValue

from ge_mlir.building.builder import OpBuilder, RegionScope
from ge_mlir.building.values import Extent, Tracer, ops
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

Results = Tracer | Sequence[Tracer | None]
Step = Callable[..., Sequence[Tracer]]


def defined(
    specs: Sequence[Spec | None], define: Callable[..., Results]
) -> tuple[Block, list[SSAValue | None]]:
    """A block that computes `define` of its arguments, and the results. It is not `finished`."""
    builder = OpBuilder()
    built = define(*(spec and Tracer(builder, builder.argument(None, spec)) for spec in specs))
    results = [built] if isinstance(built, Tracer) else built
    return builder.root, [None if y is None else y.ssa for y in results]


def finished(block: Block, results: Sequence[SSAValue]) -> Block:
    """The block with a yield of these results, and without the ops that they do not need."""
    block.add_op(ge.Yield(*results))
    for each in list(block.ops)[-2::-1]:
        if not any(y.first_use for y in each.results):
            block.erase_op(each)
    return block


def call(block: Block, arguments: Sequence[Tracer]) -> list[Tracer]:
    """What a copy of a finished block gives for these arguments."""
    builder = arguments[0].builder
    copies: dict[SSAValue, SSAValue] = {
        own: builder.local(x.ssa) for own, x in zip(block.args, arguments, strict=True)
    }
    *body, terminator = block.ops
    for copy in (each.clone(copies) for each in body):
        builder.block.add_op(copy)
        builder.set_specs(copy, [ge.spec_of(y) for y in copy.results])
    return [Tracer(builder, copies[value]) for value in terminator.operands]


def _outer(builder: OpBuilder, frame: RegionScope) -> tuple[Tracer, ...]:
    return tuple(Tracer(builder, value) for value in frame.captured)


def branch(condition: Tracer, then: Step, otherwise: Step) -> list[Tracer]:
    builder, frame = condition.builder, RegionScope([Block(), Block()])
    for block, arm in zip(frame.blocks, (then, otherwise), strict=True):
        with builder.inside(frame, block):
            finished(block, results := [builder.local(y.ssa) for y in arm()])
    regions = map(Region, frame.blocks)
    return ops(ge.If, len(results), condition, _outer(builder, frame), *regions)


def repeat(
    count: Extent, state: Sequence[Tracer], step: Step, specs: Sequence[Spec] | None = None
) -> list[Tracer]:
    """Apply `step(number, *state)` so many times. Further results of a step are stacked.

    `specs` hold for the state in every turn. By default, its shapes do not change.
    """
    builder, frame = state[0].builder if state else count.builder, RegionScope([block := Block()])  # type: ignore[union-attr]
    specs = [x.spec.with_shape(x.dims) for x in state] if specs is None else specs
    with builder.inside(frame, block):
        counter, flag, *arguments = (
            Tracer(builder, builder.argument(frame, spec))
            for spec in (Spec(DType.I64, ()), Spec(DType.BOOL, ()), *specs)
        )
        results = step(replace(counter, is_number=True), *arguments)
        finished(block, [flag.ssa, *(builder.local(y.ssa) for y in results)])
    operands = (*state, *_outer(builder, frame))
    return ops(ge.Loop, len(results), count, None, operands, Region(block), carried=len(state))


def repeat_while(
    test: Callable[..., Tracer], state: Sequence[Tracer], step: Step, specs: Sequence[Spec]
) -> list[Tracer]:
    """Apply `step(*state)` while `test(*state)` holds. `specs` hold for the state in every turn."""
    builder, frame = state[0].builder, RegionScope([Block(), Block()])
    (first, second), count = frame.blocks, len(state)
    for spec in specs:
        builder.argument(frame, spec)
    with builder.inside(frame, first):
        finished(
            first, [builder.local(test(*(Tracer(builder, x) for x in first.args[:count])).ssa)]
        )
    with builder.inside(frame, second):
        results = step(*(Tracer(builder, x) for x in second.args[:count]))
        values = [builder.local(y.ssa) for y in results]
        finished(second, [*values, *second.args[count:]])
    operands = (*state, *_outer(builder, frame))
    return ops(ge.While, len(operands), operands, Region(first), Region(second))[:count]

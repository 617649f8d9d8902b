"""Reducing control flow to If and While, which is what a program can run."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ge_mlir.analysis.groups import is_static
from ge_mlir.analysis.storage import is_invariant, region_inputs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.regions import infer_region
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.optimize.inline import inline_calls
from ge_mlir.transforms.prepare.collect_rows import CollectRows
from ge_mlir.transforms.rewrite.editing import copied_body
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import end_with, replace


class CountedLoopToWhile(RewritePattern):
    """For, or a Loop that collects nothing -> a While that carries the counter as state."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Loop | ge.For, rewriter: PatternRewriter) -> None:
        if not all(map(is_static, op.operands[: len(op.operands) - len(op.input)])):
            return
        if isinstance(op, ge.For):
            (delta,) = ge.spec_of(op.delta).ints or (0,)
            if not delta or ge.spec_of(op.start).dtype is not ge.spec_of(op.limit).dtype:
                return
            counter, limit, flag, carried = (
                _scalar(op.start),
                _scalar(op.limit),
                None,
                len(op.input),
            )
        else:
            if len(op.results) > op.carried:
                return
            delta, counter, carried = 1, ge.Const(0, DType.I64).y, op.carried
            limit = (
                ge.Const(2**63 - 1).y
                if op.trip_count is None
                else ge.Cast(_scalar(op.trip_count), dst_type=DType.I64).y
            )
            flag = ge.Const(True).y if op.cond is None else op.cond
        state = [counter, limit, *([] if flag is None else [flag]), *op.input]
        # The original's argument types are what holds in every iteration.
        kept = op.body.block.arg_types[len(op.body.block.args) - len(op.input) :]
        types = [*(value.type for value in state[: len(state) - len(kept)]), *kept]
        test, body = Block(arg_types=types), Block(arg_types=types)

        goes_on = (ge.Less if delta > 0 else ge.Greater)(*test.args[:2]).y
        end_with(test, [goes_on if flag is None else ge.LogicalAnd(goes_on, test.args[2]).y])

        ops, results = copied_body(op.body.block, [body.args[0], *body.args[2:]])
        body.add_ops(ops)
        if flag is not None:
            results[0] = ge.Reshape(results[0], ge.Const.of_ints(ge.shape_of(flag))).y
        following = ge.Add(body.args[0], ge.Const(delta, ge.spec_of(counter).dtype)).y
        end_with(body, [following, body.args[1], *results, *body.args[2 + len(results) :]])

        loop = ge.While(state, Region(test), Region(body))
        first = len(state) - len(op.input)
        replace(rewriter, op, loop, loop.results[first : first + carried])


def _scalar(x: SSAValue) -> SSAValue:
    return ge.Reshape(x, ge.Const.of_ints([])).y


class FixRegionShapes(RewritePattern):
    """Give a region's arguments the operands' static shapes, if no iteration changes them."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.If | ge.While, rewriter: PatternRewriter) -> None:
        inputs = region_inputs(op)
        types = [value.type for value in inputs]
        if not all(map(is_static, inputs)) or all(
            [*r.block.arg_types] == types for r in op.regions
        ):
            return
        specs = [ge.spec_of(value).with_shape(ge.shape_of(value)) for value in inputs]
        if isinstance(op, ge.While) and infer_region(op.body, specs) != specs:
            return
        for region in op.regions:
            for argument, type in zip(region.block.args, types, strict=True):
                set_type(argument, type)
        rewriter.notify_op_modified(op)


class PassConstantsInside(RewritePattern):
    """Copy a constant that a region only reads into it, so that it can fold and be packed."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.If | ge.While, rewriter: PatternRewriter) -> None:
        for index, value in enumerate(region_inputs(op)):
            is_kept = isinstance(op, ge.If) or is_invariant(op, index)
            if (constant := ge.constant_of(value)) is None or not is_kept:
                continue
            for block in (region.block for region in op.regions):
                uses = [
                    use for use in block.args[index].uses if not isinstance(use.operation, ge.Yield)
                ]
                if uses:
                    copy = rewriter.insert(constant.clone(), InsertPoint.at_start(block))
                    for use in uses:
                        use.operation.operands[use.index] = copy.y


@dataclass(frozen=True)
class FlattenControlFlow(PatternPass):
    """Inline calls, turn Loop and For into While, and give regions static shapes where they can."""

    name = "flatten-control-flow"

    def run(self, module: ModuleOp) -> bool:
        return inline_calls(module) | super().run(module)

    def patterns(self) -> list[RewritePattern]:
        return [CountedLoopToWhile(), CollectRows(), FixRegionShapes(), PassConstantsInside()]

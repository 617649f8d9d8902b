"""Turning a branch or a loop's body that cannot take its shapes into a failure at run time.

A model is valid for as long as such a region does not run, as the first step of a merged decoder
relies on. Its ops must go, since neither our verifier nor ONNX's checker would accept them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ge_mlir.analysis.shapes import CheckedSpecs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, check_limits, sizes_of_shape
from ge_mlir.transforms.rewrite.editing import copied_body, erase, replace_uses
from ge_mlir.transforms.rewrite.patterns import loose_ops

Cuts = list[Callable[[], None]]
Failure = tuple[Operation, GeError]
"""An op that is certain to fail, and how."""


def cut_failing_regions(function: FuncOp) -> bool:
    """Replace each region that must fail by a check. Raises if no run can avoid a failure."""
    blocks, has_cut = function.body.blocks, False
    while any(isinstance(op, ge.ControlFlow) for op in function.walk()):
        cuts: Cuts = []
        for block in blocks:
            if failure := _FailureSearch({}, cuts).first_failure(block):
                raise failure[1]
        if not cuts:
            break
        for cut in cuts:
            cut()
        reporting.count("regions cut", len(cuts))
        has_cut = True
    return has_cut


class _FailureSearch(CheckedSpecs):
    """Finds what stops every run of a block. `cuts` gains the edits inside it, innermost first."""

    def __init__(self, known: Mapping[SSAValue, Spec], cuts: Cuts | None) -> None:
        super().__init__(known)
        self.cuts = cuts

    def first_failure(self, block: Block) -> Failure | None:
        try:
            self.propagate(block.ops)
        except GeError as error:
            return self.culprit, error
        return None

    def enter(self, op: ge.GeOp) -> bool:
        self.culprit: Operation = op
        if isinstance(op, ge.Opaque) and op.fault:
            raise op.failure()
        if not super().enter(op):
            return False
        if failure := _failure_inside(op, [self[x] for x in op.operands], self.cuts):
            self.culprit, error = failure
            raise error
        return True

    def infer(self, op: ge.GeOp, operands: list[Spec]) -> dict[SSAValue, Spec]:
        results = super().infer(op, operands)
        for spec in results.values():
            check_limits(spec.shape or ())
        return results


def _failure_inside(op: ge.GeOp, operands: list[Spec], cuts: Cuts | None) -> Failure | None:
    if isinstance(op, ge.PartitionedCall | ge.Composite):
        return _failure_of(op.regions[0], operands, cuts)
    if isinstance(op, ge.Branching):
        found = {region: _failure_of(region, operands[1:], cuts) for region in op.regions}
        possible = [op.chosen(operands[0].ints[0])] if operands[0].ints else op.regions
        if all(found[region] for region in possible):
            return found[possible[0]]
        sound = next(region for region in op.regions if not found[region])
        for region, failure in found.items():
            if failure and cuts is not None:
                cuts.append(partial(_cut_branch, op, region, sound, failure))
    elif isinstance(op, ge.LoopLike) and cuts is not None:
        # What holds only of the first iteration may fail the body, but no region inside it.
        first = op.region_arguments(operands)[-1]
        fixed = len(op.input) - op.carried if isinstance(op, ge.Loop) else 0
        every = [*map(ge.spec_of, op.body.block.args)][: len(first) - fixed]
        every += first[len(every) :]
        if failure := _failure_of(op.body, first, None) or _failure_of(op.body, every, cuts):
            cuts.append(partial(_cut_body, op, failure))
    return None


def _failure_of(region: Region, arguments: Sequence[Spec], cuts: Cuts | None) -> Failure | None:
    pairs = zip(region.block.args, arguments, strict=False)
    specs: dict[SSAValue, Spec] = {x: spec.refined_by(ge.spec_of(x)) for x, spec in pairs}
    return _FailureSearch(specs, cuts).first_failure(region.block)


def _check(holds: SSAValue, failure: Failure) -> list[Operation]:
    """Build a `ge.Check` that fails with the message of `failure` unless `holds` is true."""
    culprit, error = failure
    reporting.remark(f"this region fails if it runs: {error.message}", location_of(culprit))
    ops = loose_ops([ge.Check(holds, message=error.message).y])
    for op in ops:
        op.location = culprit.location
    return ops


def _cut_branch(op: ge.Branching, region: Region, sound: Region, failure: Failure) -> None:
    """Replace a failing branch by a check and a copy of `sound`, which keeps the shapes."""
    if not isinstance(op, ge.If):
        _fail_in(region, failure, *copied_body(sound.block, region.block.args))
        return
    flag = ge.Cast(ge.Reshape(op.cond, ge.Const.of_ints([])), dst_type=DType.BOOL).y
    check = _check(flag if sound is op.then_branch else ge.LogicalNot(flag).y, failure)
    body, results = copied_body(sound.block, op.input)
    adapters = [ge.Identity.typed([y.type], x) for x, y in zip(results, op.results, strict=True)]
    Rewriter.insert_op([*check, *body, *adapters], InsertPoint.before(op))
    replace_uses({y: adapter.y for y, adapter in zip(op.results, adapters, strict=True)})
    erase(op)


def _cut_body(loop: ge.LoopLike, failure: Failure) -> None:
    """Replace a failing loop body by one that fails a check, and yields the same shapes."""
    results: list[SSAValue] = list(loop.body.block.args[not isinstance(loop, ge.While) :])
    if isinstance(loop, ge.Loop):
        del results[1 + loop.carried :]
        for spec in map(ge.spec_of, yielded(loop.body)[len(results) :]):
            sizes = [max(size, 0) for size in sizes_of_shape(spec.shape or ())]
            results.append(ge.Fill(ge.Const.of_ints(sizes), ge.Const(0, spec.dtype)).y)
    _fail_in(loop.body, failure, loose_ops(results), results)


def _fail_in(
    region: Region, failure: Failure, ops: Sequence[Operation], results: Sequence[SSAValue]
) -> None:
    for old in reversed(list(region.block.ops)):
        erase(old)
    region.block.add_ops([*_check(ge.Const(False).y, failure), *ops, ge.Yield(*results)])

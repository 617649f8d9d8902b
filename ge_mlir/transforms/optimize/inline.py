"""Replacing an op by the region, or the function, that it is known to run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.calls import (
    callee_of,
    callees,
    callees_first,
    check_expansion,
    require_callee,
)
from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.support.post_order import post_order
from ge_mlir.transforms.rewrite.editing import (
    attributes_of,
    clone_module,
    copied_body,
    erase,
    replace_uses,
)
from ge_mlir.transforms.rewrite.passes import GePass, PatternPass
from ge_mlir.transforms.rewrite.patterns import apply_patterns, missed, replace


class InlineKnownBranch(RewritePattern):
    """if (true) {a} else {b} -> a."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Branching, rewriter: PatternRewriter) -> None:
        if (selector := scalar_of(op.operands[0])) is None:
            return missed(op, f"'{op.name}' is not inlined: its condition is not a constant")
        return inline_region(rewriter, op, op.chosen(selector), op.operands[1:])


class InlineDefinition(RewritePattern):
    """An op that is defined by a region -> that region."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if isinstance(op, ge.Composite | ge.PartitionedCall):
            inline_region(rewriter, op, op.regions[0], op.operands)
        elif (block := op.definition()) is not None:
            replace(rewriter, op, *copied_body(block, op.operands))


class InlineCall(RewritePattern):
    """A call -> a copy of the function's body."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: CallOp | ge.PartitionedCall, rewriter: PatternRewriter) -> None:
        body = require_callee(op).body if isinstance(op, CallOp) else op.f
        replace(rewriter, op, *copied_body(body.block, op.operands))


def inline_calls(module: ModuleOp) -> bool:
    """Inline every call in the module, callees first, so that each is rewritten once."""
    called = callees_first(module)
    _refuse_recursion(module, called)
    check_expansion(module)
    changes = [apply_patterns(root, [InlineCall()]) for root in (*called, module)]
    return any(changes)


def inline_into(function: FuncOp) -> None:
    """Inline every call in `function`. Callees are not edited, so a chain takes linear time."""
    _refuse_recursion(function, callees_first(function))
    check_expansion(function)
    pending = list(function.walk())
    while pending:
        if isinstance(op := pending.pop(), CallOp):
            ops, results = copied_body(require_callee(op).body.block, op.operands)
            replace(PatternRewriter(op), op, ops, results)
            pending += (inner for each in ops for inner in each.walk())


def _recursing(called: Sequence[FuncOp]) -> dict[FuncOp, bool]:
    recurses: dict[FuncOp, bool] = {}
    for function in called:
        # A callee that has not come yet closes a cycle.
        recurses[function] = any(recurses.get(callee, True) for callee in callees(function))
    return recurses


def _refuse_recursion(root: ModuleOp | FuncOp, called: Sequence[FuncOp]) -> None:
    """Raise if a call in `root` leads to recursion. `called` comes from `callees_first`."""
    recurses = _recursing(called)
    for op in root.walk():
        if isinstance(op, CallOp) and recurses[require_callee(op)]:
            raise error_at(op, f"cannot be compiled: {op.callee} is recursive")


def inline_region(
    rewriter: PatternRewriter, op: ge.GeOp, region: Region, arguments: Sequence[SSAValue]
) -> None:
    block = region.block
    replace_uses(dict(zip(block.args, arguments, strict=True)))
    *body, terminator = block.ops
    results = list(terminator.operands)
    erase(terminator)
    for inner in body:
        inner.detach()
    replace(rewriter, op, body, results)


@dataclass(frozen=True)
class InlineBranches(PatternPass):
    """Replace an If or a Case whose condition is a constant by the branch that it takes."""

    name = "inline-branches"

    def patterns(self) -> list[RewritePattern]:
        return [InlineKnownBranch()]


@dataclass(frozen=True)
class InlineComposites(PatternPass):
    """Replace each Composite and PartitionedCall by the ops that define it."""

    name = "inline-composites"

    def patterns(self) -> list[RewritePattern]:
        return [InlineDefinition()]


@dataclass(frozen=True)
class InlineCalls(GePass):
    """Replace each call by the function's body, and erase the private functions so called."""

    name = "inline-calls"

    keep_callees: bool = False

    def run(self, module: ModuleOp) -> bool:
        if not (called := callees(module)):
            return False
        inline_calls(module)
        for callee in () if self.keep_callees else called:
            if callee.sym_visibility == StringAttr("private"):
                erase(callee)
        return True


@dataclass
class InlineUnless(InlineCall):
    recurses: dict[FuncOp, bool]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if isinstance(op, CallOp) and (callee := callee_of(op)) is None:
            return missed(op, f"{op.callee} is not inlined: it has no body of one block")
        if isinstance(op, CallOp) and self.recurses.get(callee):  # type: ignore[arg-type]
            return missed(op, f"{op.callee} is not inlined: it leads to recursion")
        return super().match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class InlineCallees(GePass):
    """Inline the calls that can be, and erase the private functions that nothing names then."""

    name = "inline-callees"

    def run(self, module: ModuleOp) -> bool:
        recurses = _recursing(called := callees_first(module))
        for function in (each for each in functions(module) if not recurses.get(each)):
            if not any(map(recurses.get, callees(function))):
                check_expansion(function)
        changes = [apply_patterns(root, [InlineUnless(recurses)]) for root in (*called, module)]
        private = {
            f.sym_name: f for f in functions(module) if f.sym_visibility == StringAttr("private")
        }

        def named(root: Operation) -> list[FuncOp]:
            held = (x for op in root.walk() for x in attributes_of(op).values())
            names = (x.root_reference for x in held if isinstance(x, SymbolRefAttr))
            return [private[name] for name in names if name in private]

        kept = set(post_order([op for op in module.ops if op not in private.values()], named))
        for unused in (unnamed := [each for each in private.values() if each not in kept]):
            erase(unused)
        return any(changes) or bool(unnamed)


def without_calls(module: ModuleOp) -> ModuleOp:
    """The module, or a copy with its calls inlined."""
    if callees(module):
        InlineCalls().run(module := clone_module(module))
    return module

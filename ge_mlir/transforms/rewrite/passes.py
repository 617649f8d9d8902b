"""The kinds of pass. Each is an xDSL `ModulePass`, whose dataclass fields are its options."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import ClassVar, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ge_mlir.dialects.ge import onnx_opset
from ge_mlir.transforms.rewrite.patterns import apply_patterns

Schedule: TypeAlias = Generator[ModulePass, bool, None]
"""Yields passes, and is sent whether each changed the module."""


@dataclass(frozen=True)
class GePass(ModulePass):
    """A pass that says whether it changed anything."""

    is_lossy: ClassVar[bool] = False
    """Whether it is meant to change results, so that a check of numerics starts anew after it."""
    leaves_ge: ClassVar[bool] = False
    """Whether its result is in other dialects, which a check of numerics cannot evaluate."""
    edits_control_edges: ClassVar[bool] = False
    """Whether it looks after control edges itself. If not, a pipeline restores them after it."""

    def run(self, module: ModuleOp) -> bool:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)


@dataclass(frozen=True)
class PatternPass(GePass):
    """Applies rewrite patterns until none matches."""

    def patterns(self) -> Sequence[RewritePattern]:
        raise NotImplementedError

    def run(self, module: ModuleOp) -> bool:
        return apply_patterns(module, self.patterns())


@dataclass(frozen=True)
class RecognitionPass(PatternPass):
    """Replaces a formula by the op that computes it, if the model's ONNX opset has that op."""

    any_opset: bool = False


def opset_lacks(op: Operation, type: str, since: int) -> str | None:
    """Why the model that holds `op` cannot be exported with this ONNX op, if it cannot."""
    opset = onnx_opset(op)
    is_older = opset is not None and opset < since
    return f"{type} needs opset {since}, and the model has {opset}" if is_older else None


@dataclass(frozen=True)
class PassGroup(ModulePass):
    """A pass made of others. A pipeline times, dumps and checks each of those by itself."""

    verifies_members: ClassVar[bool] = True
    """Whether the module is verified after each member, or only after the last."""

    def schedule(self) -> Schedule:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_nested(self, lambda member: run_single(member, ctx, op))


def run_single(pass_: ModulePass, context: Context, module: ModuleOp) -> bool:
    """Run one pass, and return whether it may have changed the module."""
    if isinstance(pass_, GePass):
        return pass_.run(module)
    pass_.apply(context, module)
    return True


def run_nested(pass_: ModulePass, run: Callable[[ModulePass], bool]) -> bool:
    """Call `run` on the pass or, if it is a group, on each pass that the group schedules."""
    if not isinstance(pass_, PassGroup):
        return run(pass_)
    return run_members(pass_, lambda member: run_nested(member, run))


def run_members(group: PassGroup, run: Callable[[ModulePass], bool]) -> bool:
    """Call `run` on what the group schedules, which may be other groups."""
    schedule = group.schedule()
    any_changed = False
    member = next(schedule, None)
    while member is not None:
        changed = run(member)
        any_changed |= changed
        try:
            member = schedule.send(changed)
        except StopIteration:
            break
    return any_changed


def to_fixed_point(passes: Sequence[ModulePass]) -> Schedule:
    """Run the passes in turn until none finds more to do. Each must reach its own fixed point."""
    converged = 0
    for pass_ in cycle(passes):
        if converged == len(passes):
            return
        converged = 1 if (yield pass_) else converged + 1

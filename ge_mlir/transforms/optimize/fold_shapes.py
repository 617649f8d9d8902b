"""Folding the arithmetic that a graph does on its own shapes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.movement import reshape_target
from ge_mlir.analysis.shapes import Specs, on_tensors
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.sizes import literal_of
from ge_mlir.support import reporting
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.editing import erase_unused, is_removable, replace_uses
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import apply_patterns, is_type_adapter, missed, replace


@dataclass
class FoldKnownIntegers(RewritePattern):
    """Sizes that the shape rules know -> a constant, even if other sizes of the tensor vary."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        spec = _tracked_result(op, self.specs)
        if spec is None or spec.ints is None:
            return
        constant = literal_of(spec)
        if not is_type_adapter(op, constant.y.type):
            replace(rewriter, op, constant)


@dataclass
class FoldReshapeTarget(RewritePattern):
    """reshape(x, [x.shape[0], 12, 64]) -> reshape(x, [0, 12, 64]), which is as dynamic."""

    specs: Specs
    keeps_checks: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Reshape, rewriter: PatternRewriter) -> None:
        if ge.constant_of(op.shape):
            return None
        had_wildcard = -1 in (self.specs[op.shape].values or ())
        target = reshape_target(self.specs[op.x], self.specs[op.y], had_wildcard)
        if target is None:
            return missed(op, "the shape stays computed: 0 and -1 cannot stand for its sizes")
        is_proved = had_wildcard or self.specs[op.x].size == self.specs[op.y].size
        if self.keeps_checks and -1 in target and not is_proved:
            return missed(op, "the shape stays computed: -1 would accept sizes that do not fit")
        return replace(rewriter, op, ge.Reshape(op.x, ge.Const.of_ints(target)))


def _tracked_result(op: ge.GeOp, specs: Specs) -> Spec | None:
    """The spec of the op's one result, if something is known of each of its integers."""
    if len(op.results) != 1 or not op.operands or op.regions or not on_tensors(op):
        return None
    if ge.spec_of(op.results[0]).dtype.is_float or not is_removable(op):
        return None
    spec = specs[op.results[0]]
    return spec if spec.values is not None and spec.is_static and _in_range(spec) else None


def _in_range(spec: Spec) -> bool:
    """Whether the known elements fit the dtype. Shape rules use integers that never wrap."""
    return all(spec.dtype.holds(n) for n in spec.values or () if isinstance(n, int))


def _equal_sizes(block: Block, specs: Specs) -> dict[SSAValue, SSAValue]:
    """Map each value that holds the same symbolic sizes as an earlier one to that one."""
    earliest: dict[Hashable, SSAValue] = {}
    repeats: dict[SSAValue, SSAValue] = {}
    for op in block.ops:
        if isinstance(op, ge.GeOp) and (spec := _tracked_result(op, specs)) is not None:
            value = op.results[0]
            first = earliest.setdefault((value.type, spec, spec.values), value)
            if first is not value and value.first_use:
                repeats[value] = first
        for inner in (inner for region in op.regions for inner in region.blocks):
            repeats |= _equal_sizes(inner, specs)
    return repeats


@dataclass(frozen=True)
class FoldShapes(GePass):
    """Fold Shape, Gather, Concat and Reshape chains; dynamic dimensions stay dynamic."""

    name = "fold-shapes"

    keeps_checks: bool = False
    """Whether a Reshape must go on refusing a computed shape that does not fit."""

    def run(self, module: ModuleOp) -> bool:
        specs = Specs()
        patterns = [FoldKnownIntegers(specs), FoldReshapeTarget(specs, self.keeps_checks)]
        changed = apply_patterns(module, patterns)
        repeats = _equal_sizes(module.body.block, specs)
        replace_uses(repeats)
        erase_unused(value.owner for value in repeats)
        reporting.count("equal sizes merged", len(repeats))
        return changed or bool(repeats)

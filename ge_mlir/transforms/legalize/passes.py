"""Rewriting whatever GE lacks into ops that it has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import hint_name, set_node_name
from ge_mlir.dialects.ge.signature import (
    default_constant,
    functions,
    input_attrs,
    input_names,
    packed_attrs,
)
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.transforms.legalize.legality import what_ge_lacks
from ge_mlir.transforms.legalize.rules import RULES, Rule
from ge_mlir.transforms.optimize.inline import inline_region
from ge_mlir.transforms.rewrite.editing import erase_unused, forget_discarded_readers, replace_uses
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.patterns import apply_patterns, loose_ops, missed, replace


def rewrite_by(rules: Mapping[type, Rule], op: ge.GeOp, rewriter: PatternRewriter) -> None:
    """Replace `op` as the rule of its nearest class says, if it has one."""
    rule = next((rules[cls] for cls in type(op).__mro__ if cls in rules), None)
    if rule is None or not all(map(is_modelled, (*op.operand_types, *op.result_types))):
        return
    if (results := rule(op)) is not None:
        results = [results] if isinstance(results, SSAValue) else results
        # What a user has put on a node, such as its stream, holds for all that replaces it.
        kept = {key: value for key, value in op.attributes.items() if key.startswith("_")}
        for new in loose_ops(results):
            new.attributes = kept | new.attributes
        replace(rewriter, op, results=results)


@dataclass
class LegalizeOps(RewritePattern):
    """An op or an attribute that GE lacks -> ops that it has."""

    obstacles: dict[Operation, str] = field(default_factory=dict)
    """Why a rule could not rewrite an op."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if (lack := what_ge_lacks(op)) is None:
            return
        try:
            rewrite_by(RULES, op, rewriter)
        except GeError as error:
            self.obstacles[op] = error.message
        if not rewriter.has_done_action:
            missed(op, f"{lack}, and {self.obstacles.get(op, 'no rule rewrites it')}")


class InlineComposite(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Composite, rewriter: PatternRewriter) -> None:
        inline_region(rewriter, op, op.body, op.operands)


def legalize(module: ModuleOp, *patterns: RewritePattern) -> tuple[bool, dict[Operation, str]]:
    """Apply the patterns and then the rules. Returns whether any applied, and the obstacles."""
    changed = apply_patterns(module, [*patterns, pattern := LegalizeOps()])
    for function in functions(module):
        for block in function.body.blocks:
            forget_discarded_readers(block)
    return changed, pattern.obstacles


def freeze_defaults(function: FuncOp) -> list[str]:
    """Make a constant of each input that has a default, and return their names."""
    block, kept, frozen = function.body.blocks[0], [], []
    inputs = zip(list(block.args), input_names(function), input_attrs(function), strict=True)
    for argument, name, attrs in inputs:
        if (constant := default_constant(attrs)) is None:
            kept.append(attrs)
            continue
        assert block.first_op is not None
        constant.location = function.location
        set_node_name(constant, name)
        hint_name(constant.y, name)
        block.insert_op_before(constant, block.first_op)
        replace_uses({argument: constant.y})
        block.erase_arg(argument)
        erase_unused([constant])
        frozen.append(name)
    if frozen:
        function.arg_attrs = packed_attrs(kept)
        function.update_function_type()
    return frozen


@dataclass(frozen=True)
class LegalizeForGe(GePass):
    """Rewrite the ops and attributes that GE lacks into ops that it has, as writing AIR does."""

    name = "legalize-for-ge"

    def run(self, module: ModuleOp) -> bool:
        return legalize(module, InlineComposite())[0]

"""`--convert-ge-to-linalg`, and the passes that ready a graph for it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.pattern_rewriter import RewritePattern
from xdsl.rewriter import Rewriter

import ge_mlir.backends.linalg.rules  # noqa: F401
from ge_mlir.backends.linalg.converter import convert_function, refusal, require_formulas
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.transforms.prepare.expand_quantized import ExpandQuantizedOps
from ge_mlir.transforms.rewrite.passes import GePass, PatternPass

_UPSTREAM = {"func", "tensor", "linalg", "arith", "math", "scf", "cf"}


def _graphs(module: ModuleOp) -> list[FuncOp]:
    """The functions to convert: all but those that are written in other dialects alone."""

    def is_graph(function: FuncOp) -> bool:
        dialects = {op.name.partition(".")[0] for op in function.body.walk()}
        return "ge" in dialects or dialects == {"func"} or not dialects <= _UPSTREAM

    return list(filter(is_graph, functions(module)))


@dataclass(frozen=True)
class ExpandQuantized(PatternPass):
    """Spell DynamicQuantizeLinear and the ops on block weights with simpler ops."""

    name = "expand-quantized"

    def patterns(self) -> list[RewritePattern]:
        return [ExpandQuantizedOps()]


@dataclass(frozen=True)
class RequireFormulas(GePass):
    """Refuse the first op that has a rank or a size of which nothing is known."""

    name = "require-formulas"

    def run(self, module: ModuleOp) -> bool:
        for function in _graphs(module):
            require_formulas(function)
        return False


@dataclass(frozen=True)
class EmitLinalg(GePass):
    """Replace each function, whose sizes must have formulas, by one in upstream's dialects."""

    name = "emit-linalg"
    leaves_ge = True

    asserts: bool = False

    def run(self, module: ModuleOp) -> bool:
        for op in module.ops:
            if op.name.startswith("ge."):
                raise refusal(op, "it is in no function")
        old = _graphs(module)
        for function, new in [(each, convert_function(each, asserts=self.asserts)) for each in old]:
            Rewriter.replace_op(function, new)
        module.attributes.clear()
        return True

"""Replacing an op by a definition that is written on `Tracer`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ge_mlir.building.regions import Results, defined, finished
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.transforms.rewrite.editing import copied_body
from ge_mlir.transforms.rewrite.patterns import replace


def is_ranked(value: SSAValue) -> bool:
    return is_modelled(value.type) and ge.spec_of(value).shape is not None


def replace_by(
    rewriter: PatternRewriter,
    op: ge.GeOp,
    operands: Sequence[SSAValue | None],
    define: Callable[..., Results],
) -> None:
    """Replace the op by what `define` makes of these operands."""
    block, results = defined([ge.spec_of(x) if x else None for x in operands], define)
    finished(block, [*filter(None, results[: len(op.results)])])
    replace(rewriter, op, *copied_body(block, [*filter(None, operands)]))

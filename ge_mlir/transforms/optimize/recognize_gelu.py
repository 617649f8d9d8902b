"""Finding GELU where an exporter wrote out its formula."""

from __future__ import annotations

from dataclasses import dataclass
from math import pi, sqrt

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.polynomials import Polynomial, is_close, monomial, polynomial_of
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.editing import only_reader
from ge_mlir.transforms.rewrite.passes import RecognitionPass, opset_lacks
from ge_mlir.transforms.rewrite.patterns import missed, replace

_OPSET = 20
_MAX_STEPS = 4
"""From erf or tanh to the result: at most a sum and three products."""

_TOLERANCES = {DType.F32: 5e-6, DType.F16: 2e-3, DType.BF16: 1e-2}
"""How far the rounding of its constants can move a coefficient."""


@dataclass
class RecognizeGeluFormula(RewritePattern):
    """x/2 * (1 + erf(x/√2)), or x/2 * (1 + tanh(√(2/π) * (x + 0.044715 x³))) -> gelu(x)."""

    any_opset: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, curve: ge.Erf | ge.Tanh, rewriter: PatternRewriter) -> None:
        tolerance = _TOLERANCES.get(ge.spec_of(curve.y).dtype)
        if tolerance is None or (x := _variable(curve, tolerance)) is None:
            return None
        gelu = {monomial(x): 0.5, monomial(x, curve.y): 0.5}
        value = curve.y
        for _ in range(_MAX_STEPS):
            if not isinstance(last := only_reader(value), ge.GeOp) or len(last.results) != 1:
                return None
            value = last.results[0]
            if isinstance(last, ge.Opaque) or not is_close(polynomial_of(value), gelu, tolerance):
                continue
            if not self.any_opset and (reason := opset_lacks(curve, "Gelu", _OPSET)):
                return missed(curve, f"GELU is left as a formula: {reason}")
            approximate = "tanh" if isinstance(curve, ge.Tanh) else "none"
            return replace(rewriter, last, ge.GeluV2(x, approximate=approximate))
        return None


def _variable(curve: ge.Erf | ge.Tanh, tolerance: float) -> SSAValue | None:
    """The x of GELU, if the operand of `curve` is the polynomial in x that GELU needs."""
    found = polynomial_of(curve.x)
    x = next((term[0] for term in found if term), None)
    if x is None:
        return None
    slope = sqrt(2 / pi)
    is_erf = isinstance(curve, ge.Erf)
    expected: Polynomial = (
        {(x,): sqrt(0.5)} if is_erf else {(x,): slope, (x, x, x): slope * 0.044715}
    )
    return x if is_close(found, expected, tolerance) else None


@dataclass(frozen=True)
class RecognizeGelu(RecognitionPass):
    """Replace the erf and tanh formulas of GELU by GeluV2."""

    name = "recognize-gelu"

    def patterns(self) -> list[RewritePattern]:
        return [RecognizeGeluFormula(self.any_opset)]

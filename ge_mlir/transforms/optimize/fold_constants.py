"""Constant folding: computing at compile time what depends on no input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import has_reference, readable_constant
from ge_mlir.analysis.groups import data_operands
from ge_mlir.analysis.quantized import is_decoder, is_read_as_weights
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import only_moves, stays_unrounded
from ge_mlir.dialects.ge.halves import widened
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import np
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.derived import (
    MAX_GROWTH,
    constant_like,
    derive,
    excess,
    is_small,
    too_large,
)
from ge_mlir.transforms.rewrite.editing import is_removable
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import is_type_adapter, missed, replace


@dataclass
class FoldConstantOp(RewritePattern):
    """op(constants) -> constant."""

    max_growth: int
    dequantizes: bool = False

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if not op.operands or not all(isinstance(x.owner, ge.Const) for x in op.operands):
            return None
        if isinstance(op, ge.ControlFlow | ge.FusionGroup):
            return None
        if not is_removable(op) or not has_reference(op):
            return None
        if is_type_adapter(op, op.operands[0].type):
            return None
        if self._stays_narrow(op):
            return missed(op, f"'{op.name}' is not folded: its weights stay in their narrow type")
        try:
            folded = self._fold(op, [c for x in op.operands if (c := ge.constant_of(x))])
        except GeError as error:
            folded = error.message
        if isinstance(folded, str):
            return missed(op, f"'{op.name}' is not folded: {folded}")
        return replace(rewriter, op, folded, [constant.y for constant in folded])

    def _stays_narrow(self, op: ge.GeOp) -> bool:
        if not is_decoder(op):
            return False
        is_large = ge.spec_of(op.x).nbytes > MAX_GROWTH
        is_weights = is_read_as_weights(op.y, through_moves=is_large)
        if isinstance(op, ge.DequantizeLinear):
            return is_weights or not self.dequantizes
        return is_weights and is_large and self.max_growth < 0

    def _fold(self, op: ge.GeOp, sources: list[ge.Const]) -> list[ge.Const] | str:
        """The constants that replace the op's results, or the reason not to fold it."""
        specs = op.infer_results([ge.spec_of(x) for x in op.operands])[: len(op.results)]
        is_static = all(spec.is_static for spec in specs)
        size = sum(spec.nbytes for spec in specs if spec.is_static)
        if op.kind is ge.FusionKind.VIEW and is_static and size == sources[0].blob.size:
            view = ge.Const.of_blob(specs[0], sources[0].blob, inline=sources[0].is_inline)
            return excess(size, sources, self.max_growth) or [view]
        if not all(map(readable_constant, op.operands)):
            return "the weights of an operand are not available"
        if reason := too_large(size, sources, self.max_growth):
            return reason
        if _would_round(op, sources):
            return "16 bits do not hold its result, and the next op reads it unrounded"
        if _overflows(op, sources):
            return "its integers overflow, and runtimes differ on the result"
        if is_static and _cannot_fail(op) and not all(is_small(spec, sources) for spec in specs):
            return [_lazy_result(op, index, spec, sources) for index, spec in enumerate(specs)]
        arrays = op.run([constant.array() for constant in sources])
        reason = excess(sum(array.nbytes for array in arrays), sources, self.max_growth)
        return reason or [constant_like(array, sources) for array in arrays]


def _would_round(op: ge.GeOp, sources: Sequence[ge.Const]) -> bool:
    """Whether a 16-bit constant would lose something that its readers now see."""
    result = op.results[0]
    if only_moves(op) or isinstance(op, ge.Cast) or not stays_unrounded(result, ge.spec_of(result)):
        return False
    if not any(isinstance(use.operation, ge.GeOp) for use in result.uses):
        return False
    array = op.run([constant.array() for constant in sources])[0]
    rounded, unrounded = widened(array, is_exact=True), widened(array, is_exact=False)
    return not np.array_equal(rounded, unrounded, equal_nan=True)


def _overflows(op: ge.GeOp, sources: Sequence[ge.Const]) -> bool:
    """Whether onnxruntime, which computes these ops in float64 and saturates, would differ."""
    if not isinstance(op, ge.Reduce | ge.Einsum | ge.Pow) or ge.onnx_opset(op) is None:
        return False
    if not (dtype := ge.spec_of(op.results[0]).dtype).is_integer:
        return False
    pairs = zip(op.operand_ports(), sources, strict=True)
    arrays = [c.array() if port.structural else c.array().astype(np.float64) for port, c in pairs]
    exact, limits = op.run(arrays)[0], np.iinfo(dtype.numpy)
    return bool(((exact < max(limits.min, -(2**53))) | (exact > min(limits.max, 2**53))).any())


def _cannot_fail(op: ge.GeOp) -> bool:
    """Whether evaluating `op` is sure to succeed. Only integer indices and divisors can fail."""
    reads_integers = any(ge.spec_of(x).dtype.is_integer for x in data_operands(op))
    is_total = op.kind is ge.FusionKind.ELEMENTWISE or isinstance(op, ge.TransposeLike)
    return not op.regions and (is_total or isinstance(op, ge.Quantization) or not reads_integers)


def _lazy_result(op: ge.GeOp, index: int, spec: Spec, sources: Sequence[ge.Const]) -> ge.Const:
    # The op is about to be erased, so a clone that is tied to no graph computes for it.
    placeholders = Block(arg_types=op.operand_types).args
    clone = op.clone(dict(zip(op.operands, placeholders, strict=True)))
    return derive(spec, sources, lambda *arrays: clone.run(arrays)[index])


@dataclass(frozen=True)
class FoldConstants(PatternPass):
    """Replace ops on constants by their results, where that adds at most `max-growth` bytes."""

    name = "fold-constants"

    max_growth: int = MAX_GROWTH
    dequantizes: bool = False
    """Whether to fold a DequantizeLinear that no kernel would take as its weights."""

    def patterns(self) -> list[RewritePattern]:
        return [FoldConstantOp(self.max_growth, self.dequantizes)]

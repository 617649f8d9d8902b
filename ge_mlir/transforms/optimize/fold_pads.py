"""Folding Pad into the convolution that reads it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import pad_pairs, reorder, spatial_axes
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import missed, replace


class FoldPadIntoConv(RewritePattern):
    """conv(pad(x, p), pads) -> conv(x, pads + p). A pool's own padding is not made of zeros."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, conv: ge.ConvLike, rewriter: PatternRewriter) -> None:
        if not isinstance(pad := conv.x.owner, ge.PadLike):
            return None
        amounts, layout = pad.amounts, conv.layout
        declined = "Pad is not folded into this convolution"
        if pad.pad_mode != "constant" or (pad.fill is not None and scalar_of(pad.fill) != 0):
            return missed(conv, f"{declined}: it does not pad with zeros")
        if amounts is None or len(amounts) != len(layout) or min(map(min, amounts)) < 0:
            return missed(conv, f"{declined}: its amounts are not constants of 0 or more")
        if any(map(any, reorder(amounts, layout, "NC"))):
            return missed(conv, f"{declined}: it pads the batch or the channels")
        if conv.padding.startswith("SAME"):
            return missed(conv, f"{declined}: its own padding follows from the padded size")
        own = pad_pairs(conv.pads, layout, is_read=conv.padding == "NOTSET")
        ends = zip(own, reorder(amounts, layout, spatial_axes(layout)), strict=True)
        pads = [a + b for pairs in ends for a, b in zip(*pairs, strict=True)]
        modes = {name: None for name in ("auto_pad", "pad_mode") if name in conv.prototype.attrs}
        return replace(
            rewriter, conv, conv.with_operands(pad.x, *conv.operands[1:], pads=pads, **modes)
        )


@dataclass(frozen=True)
class FoldPads(PatternPass):
    """Fold padding with zeros into the convolution after it."""

    name = "fold-pads"

    def patterns(self) -> list[RewritePattern]:
        return [FoldPadIntoConv()]

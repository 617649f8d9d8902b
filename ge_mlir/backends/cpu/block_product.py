"""A matmul of block weights with activations that may be rounded to 8 bits, block by block.

The codes of both are multiplied as integers, and each block's sum is scaled as a float.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ge_mlir.backends.cpu.byte_dot import ByteDot
from ge_mlir.backends.cpu.byte_product import WORD, load_word
from ge_mlir.backends.cpu.coded_weights import CodedProduct, CodedWeights
from ge_mlir.backends.cpu.contraction import Band, plan_product
from ge_mlir.backends.cpu.gemm import Gemm, MicroKernel, RegisterTile, word_packing
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, Indices, lane_index, linearize
from ge_mlir.backends.emit.mathlib import ROUNDER, maximum
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val, constant, fold
from ge_mlir.backends.fused.products import ProductOutput
from ge_mlir.backends.fused.rules.quantization import block_scales
from ge_mlir.backends.fused.window_input import Conversion, WindowInput
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing

_LONGEST_STEP = 32
"""The depth of one step. Its weights, unpacked, take 8 registers."""


def sums_blocks(source: WindowInput, coded: CodedWeights) -> bool:
    """Whether the activations are rounded in the same blocks as the weights."""
    rounding, op, dtype = source.value.owner, coded.op, coded.spec.dtype
    if not isinstance(rounding, ge.RoundBlocks) or op is None or coded.weights.value is not op.y:
        return False
    (product,) = {use.operation for use in op.y.uses}
    is_plain = isinstance(product, ge.MatMulLike) and not product.transposes[0]
    has_bytes = dtype.is_integer and dtype.size == 1 and ge.spec_of(op.y).dtype is DType.F32
    return is_plain and has_bytes and rounding.block_size == coded.block


class BlockProduct(CodedProduct):
    streams = 4  # and as many of scales

    def __init__(
        self, source: WindowInput, coded: CodedWeights, output: ProductOutput, target: Target
    ) -> None:
        self.dot, self.length = ByteDot(target), min(coded.block, _LONGEST_STEP)
        self.loops = coded.depth // coded.block, coded.block // self.length
        unrounded = replace(source, value=source.value.owner.operands[0])  # type: ignore[union-attr]
        self.read = unrounded.read
        codes = replace(unrounded, conversion=Conversion(DType.I8, lambda x, _: x))
        plan = plan_product(codes, coded.weights, target)
        rows = (
            min(target.registers // 4, plan.band_steps)
            if isinstance(plan.band_steps, int)
            else target.registers // 4
        )
        tile = RegisterTile(rows, 1, plan.tile.lanes)
        super().__init__(codes, coded, output, replace(plan, tile=tile), target)
        self.scales = self.frame.scratch(DType.F32, [plan.band_steps, self.loops[0]])
        self.code_sums = self.frame.scratch(DType.F32, [plan.band_steps, *self.loops])
        spec = coded.spec
        panels = self.in_panels(spec, Packing(() if spec.dtype.is_unsigned else ("bias",)))
        fields = [coded.per_byte, WORD] if coded.per_byte > 1 else [WORD]
        words = self.kernel.packed(
            coded.codes, word_packing(spec, panels, coded.depth, fields, tile)
        )
        self.right = replace(words.memory, dtype=DType.I32)

    def _stage(self, into: StridedView, band: Band, rows: tuple[IndexLike, IndexLike]) -> None:
        for row in self.builder.loop(rows[1], "row", rows[0]):
            for block in self.builder.loop(self.loops[0], "block"):
                self._round_block(into, band, row, block)

    def _round_block(self, into: StridedView, band: Band, row: Index, block: Index) -> None:
        def span(step: Index) -> Index:
            return linearize((block, step), self.loops) * self.length + lane_index(self.length)

        def read(step: Index) -> Val:
            return self.read(band.batch, (band.first + row,), span(step)).splat(self.length)

        start = constant(self.builder, 0, DType.I32).splat(self.length)
        # As integers, magnitudes keep their order, and a NaN is the largest.
        (largest,) = fold(
            self.builder,
            self.loops[1],
            [start],
            lambda step, now: [maximum(abs(read(step)).bits_as(DType.I32), *now)],
        )
        self.scales[row, block], inverse = block_scales(largest.across(maximum).bits_as(DType.F32))
        for step in self.builder.loop(self.loops[1], "k"):
            rounded = read(step) * inverse + ROUNDER
            into[row, span(step)] = rounded.bits_as(DType.I32).to(DType.I8)
            self.code_sums[row, block, step] = (rounded - ROUNDER).across(Val.__add__)

    def _row_gemm(self, band: Band, panels: Sequence[Index]) -> Gemm:
        return self.gemm(band, ZERO, self.loops, _Blocks(self, panels))

    def _run_panel(
        self, band: Band, group: Index, panel: Index, tiles: tuple[Index, Index]
    ) -> None:
        number, size = self.panel_number(band, group, panel), self.coded.packed_bytes
        gemm = self.gemm(band, group, self.loops, _Blocks(self, [number]))
        gemm, start = replace(gemm, short_tiles=self.short_tiles(size)), number * gemm.panel_size
        ahead = gemm.next_panel(self.right, start, self.tiles)
        gemm.run(panel, self.right, start, tiles, ahead=ahead if self.prefetches(size) else None)


class _Blocks(MicroKernel):
    def __init__(self, whole: BlockProduct, panels: Sequence[Index]) -> None:
        self.whole, self.panels = whole, panels
        self.words = whole.length // (WORD * whole.coded.per_byte)

    def step(
        self, rows: Sequence[Index], at: Indices, vectors: Sequence[Val], sums: Sequence[Val]
    ) -> list[Val]:
        """There is one panel, or else one row."""
        if len(self.panels) == 1:
            return self._add(rows, at, self.panels[0], vectors, sums)
        words = (
            vectors[first : first + self.words] for first in range(0, len(vectors), self.words)
        )
        each = zip(self.panels, words, sums, strict=True)
        return [self._add(rows, at, panel, own, [total])[0] for panel, own, total in each]

    def _add(
        self,
        rows: Sequence[Index],
        at: Indices,
        panel: Index,
        vectors: Sequence[Val],
        sums: Sequence[Val],
    ) -> list[Val]:
        whole, dtype, band = self.whole, self.whole.coded.spec.dtype, self.whole.band
        assert band is not None
        greatest, codes = (1 << dtype.bits) - 1, list(vectors)
        if dtype.bits < 8:
            lows = range(0, 8, dtype.bits)
            codes = [
                (word >> low if low else word) & greatest * 0x01010101
                for word in vectors
                for low in lows
            ]
        scale, zero = whole.parameters(panel, at[0], 0)
        bias = 0 if dtype.is_unsigned else 1 << dtype.bits - 1
        offset = scale.like(-bias) if zero is None else -bias - zero.to(DType.F32)
        first, results = linearize(at, whole.loops) * whole.length, []
        for row, total in zip(rows, sums, strict=True):
            start = row * band.strides[0] + first
            terms = [
                (code, load_word(band.memory, start + WORD * k)) for k, code in enumerate(codes)
            ]
            exact = whole.dot.add(codes[0].like(0).splat(total.lanes), terms, greatest * 127)
            centred = offset.fma(whole.code_sums[(row, *at)], exact.to(DType.F32))
            results.append(centred.fma(scale * whole.scales[row, at[0]], total))
        return results

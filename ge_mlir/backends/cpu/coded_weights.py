"""Products of floats with weights that stay narrow in memory: quantised, or of 16 bits.

With few rows, the weights are decoded in registers. With more, each panel is decoded once into
scratch memory, where all the rows share it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.ir import SSAValue

from ge_mlir.analysis.quantized import is_decoder
from ge_mlir.backends.cpu.contraction import Band, Product, ProductPlan, plan_product
from ge_mlir.backends.cpu.gemm import Gemm, Lookahead, MicroKernel, word_packing
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    Indices,
    lane_index,
    linearize,
)
from ge_mlir.backends.emit.memory import decoded, rounded_to
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.rules.quantization import dequantized
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.ge.quantization import is_single
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Spec, ceil_div
from ge_mlir.tensors.symbolic import fixed


@dataclass(frozen=True)
class CodedWeights:
    """A right operand that is decoded from the constant `codes`, by `op` if it is quantised."""

    weights: RightOperand
    codes: SSAValue
    op: ge.DequantizeLinear | None

    @staticmethod
    def of(source: WindowInput, weights: RightOperand) -> CodedWeights | None:
        """None unless the operand is such, with scales that each serve whole bytes of a column."""
        value, kernel = weights.value, source.elements.kernel
        if isinstance(cast := value.owner, ge.Cast) and is_decoder(cast):
            value = cast.x
        if weights.column_axis is None:
            return None
        if not isinstance(op := value.owner, ge.DequantizeLinear):
            is_narrow = kernel.is_constant(value) and ge.spec_of(value).dtype in HALVES
            return CodedWeights(weights, value, None) if is_narrow else None
        if not all(map(kernel.is_constant, op.operands)):
            return None
        coded, axis = CodedWeights(weights, op.x, op), op.axis % len(ge.dims_of(op.x))
        if op.is_per_tensor or not op.block_size:
            fits = op.is_per_tensor or axis == weights.column_axis
        else:
            fits = [axis] == [*weights.depth_axes] and not coded.depth % op.block_size
        return coded if fits and not coded.block % coded.per_byte else None

    @property
    def spec(self) -> Spec:
        return ge.spec_of(self.codes)

    @property
    def depth(self) -> int:
        return prod(map(fixed, self.weights.sizes(self.weights.depth_axes)))

    @property
    def block(self) -> int:
        """How many neighbours in a column share a scale."""
        op = self.op
        return op.block_size if op and op.block_size and not op.is_per_tensor else self.depth

    @property
    def per_byte(self) -> int:
        return max(8 // self.spec.dtype.bits, 1)

    @property
    def packed_bytes(self) -> int:
        return self.spec.nbytes // self.per_byte


class CodedProduct(Product):
    def __init__(
        self,
        source: WindowInput,
        coded: CodedWeights,
        output: ProductOutput,
        plan: ProductPlan,
        target: Target,
    ) -> None:
        self.coded, self.packed_bytes = coded, coded.packed_bytes
        super().__init__(source, coded.weights, output, plan, target)

    def parameters(self, number: Index, block: Index, vector: int) -> tuple[Val, Val | None]:
        """The scales and zero points of one block of one vector, in the panel of this number."""
        op, tile, weights = self.coded.op, self.tile, self.weights
        assert op is not None

        def read(table: SSAValue) -> Val:
            spec = ge.spec_of(table)
            if is_single(spec):
                return self.source.elements.read(table, [ZERO] * (spec.rank or 0))
            if op.block_size:
                packing, place = Packing(), number * (self.coded.depth // op.block_size) + block
            else:
                shape = [1] * len(ge.dims_of(op.x))
                shape[weights.column_axis or 0] = fixed(spec.size)
                packing, spec = Packing().then("reshape", *shape), spec.with_shape(shape)
                place = number % (weights.groups * self.panels)
            memory = self.kernel.packed(table, self.in_panels(spec, packing)).memory
            return memory.load(place * tile.columns + vector * tile.lanes + lane_index(tile.lanes))

        return read(op.scale), read(op.zero_point) if op.zero_point else None


class DecodedProduct(CodedProduct):
    def __init__(
        self, source: WindowInput, coded: CodedWeights, output: ProductOutput, target: Target
    ) -> None:
        super().__init__(source, coded, output, plan_product(source, coded.weights, target), target)
        packing = self.in_panels(coded.spec)
        if coded.per_byte > 1:
            packing = word_packing(coded.spec, packing, coded.depth, [coded.per_byte], self.tile)
        self.right = self.kernel.packed(coded.codes, packing).memory
        self.loops = coded.depth // coded.block, coded.block // coded.per_byte

    def weights_in(self, word: Val, number: Index, block: Index, vector: int) -> list[Val]:
        """The weights that a vector from a panel holds, in their order along the depth."""
        coded, dtype = self.coded, self.coded.spec.dtype
        if coded.op is None:
            return [word]
        codes = [word]
        if coded.per_byte > 1:
            codes = [_field(word.to(DType.I32), low, dtype) for low in range(0, 8, dtype.bits)]
        parameters, result = self.parameters(number, block, vector), ge.spec_of(coded.op.y).dtype
        return [rounded_to(dequantized(code, *parameters), result) for code in codes]

    def _row_gemm(self, band: Band, panels: Sequence[Index]) -> Gemm:
        return self.gemm(band, ZERO, self.loops, _Decoding(self, self.left(band, ZERO), panels))

    def _run_panel(
        self, band: Band, group: Index, panel: Index, tiles: tuple[Index, Index]
    ) -> None:
        number, left = self.panel_number(band, group, panel), self.left(band, group)
        start = number * (prod(self.loops) * self.tile.columns)
        gemm = self.gemm(band, group, self.depth_loops[0], MicroKernel(left))
        few = self.tile.rows if isinstance(gemm.rows, int) else ceil_div(self.tile.rows, 2)
        is_flat = len(gemm.depth) == 1
        for is_few in self.builder.within(Index.of(gemm.rows) - 1, few) if is_flat else [False]:
            if is_few:
                tile, micro = replace(self.tile, rows=few), _Decoding(self, left, [number])
                direct = replace(gemm, tile=tile, depth=self.loops, micro=micro)
                direct.run(panel, self.right, start, tiles)
                continue
            floats = self.frame.scratch(DType.F32, [self.coded.depth, self.tile.columns])
            for at in self.builder.loops(self.loops, "k"):
                word = linearize(at, self.loops)
                for vector in range(self.tile.vectors):
                    span = vector * self.tile.lanes + lane_index(self.tile.lanes)
                    stored = self.right.load(start + word * self.tile.columns + span)
                    for k, weight in enumerate(self.weights_in(stored, number, at[0], vector)):
                        floats[word * self.coded.per_byte + k, span] = weight
            following = start + prod(self.loops) * self.tile.columns
            ahead = Lookahead(
                self.right, following, self.tile.columns // self.coded.per_byte, self.tiles
            )
            replace(gemm, short_tiles=self.short_tiles(self.packed_bytes)).run(
                panel,
                floats.memory,
                ZERO,
                tiles,
                ahead=ahead if self.prefetches(self.coded.packed_bytes) else None,
            )


def _field(word: Val, low: int, dtype: DType) -> Val:
    """The code whose lowest bit is bit `low` of a byte that has been widened."""
    if dtype.is_integer and not dtype.is_unsigned:
        return word << 32 - dtype.bits - low >> 32 - dtype.bits
    bits = word >> low if low else word
    bits = bits & (1 << dtype.bits) - 1 if low + dtype.bits < 8 else bits
    return decoded(bits, dtype) if dtype.is_float else bits


class _Decoding(MicroKernel):
    def __init__(
        self, whole: DecodedProduct, left: Callable[[Index, Indices], Val], panels: Sequence[Index]
    ) -> None:
        super().__init__(left)
        self.whole, self.panels = whole, panels

    def step(
        self, rows: Sequence[Index], at: Indices, vectors: Sequence[Val], sums: Sequence[Val]
    ) -> list[Val]:
        whole = self.whole
        count = len(vectors) // len(self.panels)
        columns = (
            whole.weights_in(word, self.panels[i // count], at[0], i % count)
            for i, word in enumerate(vectors)
        )
        first = linearize(at, whole.loops) * whole.coded.per_byte
        for k, weights in enumerate(zip(*columns, strict=True)):
            sums = super().step(rows, (first + k,), weights, sums)
        return list(sums)

"""Convolution and matmul of 8-bit integers, four bytes along the depth at a time.

The instruction wants one operand unsigned and the other signed, so the weights are packed, and each
band of the left operand is copied, with their zero points moved to suit. The sums of the weights'
columns and of the band's rows then make up for the zero points. Signed weights without one need no
sums of rows, and let unsigned activations be read where they lie.

Without VNNI, x86 multiplies bytes by an instruction that saturates, unless the signed ones are
small. A model's activations nearly all lie close enough to their zero point. So a band is split as
`low + 2 * high`, both small, and a tile repeats, on `high`, only those steps at which that is not
0. The result is exact for any operands, and takes at most twice as long.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import prod

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.byte_dot import SAFE_MAGNITUDE, ByteDot
from ge_mlir.backends.cpu.contraction import Band, Product, plan_product
from ge_mlir.backends.cpu.gemm import Gemm, Lines, MicroKernel, pack_panel, word_packing
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    IndexLike,
    Indices,
    delinearize,
    dot,
    lane_index,
    linearize,
)
from ge_mlir.backends.emit.mathlib import at_least, at_most
from ge_mlir.backends.emit.memory import Memref, StridedView
from ge_mlir.backends.emit.values import Val, constant, fold, fold_nest, index_value, select
from ge_mlir.backends.fused.integer_products import IntegerProduct, zero_point
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.window_input import Conversion, WindowInput
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.quantization import is_single
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Shape, ceil_div, dense_strides, round_up
from ge_mlir.tensors.symbolic import exact_quotient, fixed, product

WORD = 4
"""The bytes in a lane."""
_LARGEST_PRODUCT = 255 * SAFE_MAGNITUDE
_ONES = 0x01010101


def _shift(source: DType, target: DType) -> int:
    """What is added to bytes of one type to put them in the range of the other."""
    return target.bounds[0] - source.bounds[0]


def load_word(memory: Memref, place: Index) -> Val:
    return memory.load(place + lane_index(WORD)).regrouped(DType.I32)


class ByteProduct(Product):
    streams = 0

    def __init__(
        self,
        op: IntegerProduct,
        source: WindowInput,
        weights: RightOperand,
        output: ProductOutput,
        target: Target,
    ) -> None:
        self.dot, self.zeros = ByteDot(target), op.zero_points
        own, spec = source.dtype, ge.spec_of(weights.value)
        is_symmetric = spec.dtype is DType.I8 and self.zeros[1] is None
        self.sums_rows = self.dot.may_saturate or not is_symmetric
        left, right = (DType.I8, DType.U8) if self.sums_rows else (DType.U8, DType.I8)
        self.shifts = _shift(own, left), _shift(spec.dtype, right)
        if self.shifts[0]:
            flipped = Conversion(left, lambda code, _: (code ^ 0x80).bits_as(left))
            source = replace(source, conversion=flipped)
        roomy = replace(target, registers=target.registers - self.dot.spare_registers)
        super().__init__(source, weights, output, plan_product(source, weights, roomy), target)
        *outer, self.run = self.depth_loops[0]
        self.loops = (*outer, ceil_div(self.run, WORD))
        scratch, steps = self.frame.scratch, product(self.loops)
        self.row_sums = scratch(DType.I32, [self.tiles * self.tile.rows * self.sums_rows]).memory
        self.high = self._room_for_band().memory if self.dot.may_saturate else None
        if self.high is not None:
            self.repeats = scratch(DType.I32, [self.tiles, steps + 1, 2])
            """For each tile, the steps to repeat, each with its place in the window."""
            self.repeat_counts = scratch(DType.I32, [self.tiles]).memory
            self.marks = scratch(DType.I32, [self.tile.lanes]).memory
        self.is_packed = weights.can_be_packed(self.kernel) and isinstance(self.run, int)
        self.packed_bytes = spec.nbytes if self.is_packed else 0
        if self.is_packed:
            panels = self.in_panels(spec, Packing(("bias",) * bool(self.shifts[1])))
            words = word_packing(spec, panels, fixed(self.run), [WORD], self.tile)
            self.right = replace(self.kernel.packed(weights.value, words).memory, dtype=DType.I32)
        else:
            self.right = scratch(DType.I32, [steps, self.tile.columns]).memory
            self.column_sums = scratch(DType.I32, [self.tile.columns]).memory

    @property
    def band_shape(self) -> Shape:
        """With rows of an even length, so that a step's pairs of bytes may be the band's own."""
        first, *others, channels = self.source.band_shape(self.plan.band_steps)
        if others and exact_quotient(channels, 2) is None:
            others[-1] = round_up(others[-1], 2)
        return first, *others, channels

    def _new_band(self) -> StridedView | None:
        source = self.source
        has_words = exact_quotient(source.channels // self.weights.groups, WORD) is not None
        is_ready = has_words and not (self.sums_rows or source.is_padded or source.strides is None)
        return None if is_ready and source.strides and source.strides[-1] else self._room_for_band()

    def _room_for_band(self) -> StridedView:
        # Whole vectors are read and written past its end, to no effect.
        size = product(self.band_shape) + 2 * self.target.vector_bytes
        return StridedView(
            self.frame.scratch(self.source.dtype, [size]).memory, dense_strides(self.band_shape)
        )

    @cached_property
    def depth_loops(self) -> tuple[Shape, Shape]:
        """The innermost loop runs over neighbouring bytes, even if there is only one."""
        counts, strides = super().depth_loops
        return (counts, strides) if strides[-1] == 1 else ((*counts, 1), (*strides, 1))

    def _spills(self) -> bool:
        return True

    # Zero points, of the operands as they are multiplied

    def _left_zero(self, indices: Indices) -> Val:
        zero = zero_point(self.source.elements, self.zeros[0], -2, indices)
        return zero + self.shifts[0]

    def _right_zero(self, indices: Indices) -> Val:
        zero = zero_point(
            self.source.elements, self.zeros[1], self.weights.column_axis or 0, indices
        )
        return zero + self.shifts[1]

    def _is_single(self, side: int) -> bool:
        return (zero := self.zeros[side]) is None or is_single(ge.spec_of(zero))

    @property
    def _centre(self) -> Val:
        if self.high is None or not self._is_single(0):
            return constant(self.builder, 0, DType.I32)
        return at_most(at_least(self._left_zero(()), -SAFE_MAGNITUDE), SAFE_MAGNITUDE - 1)

    # The left operand

    def _stage(self, into: StridedView, band: Band, rows: tuple[IndexLike, IndexLike]) -> None:
        source, width = self.source, self.target.vector_bytes
        fill = self._left_zero(()).to(source.dtype) if source.is_padded else 0
        stage_band(source, into, band.batch, band.first, self.band_shape, rows, width, fill)
        if self.high is None:
            return
        slide = source.slides[0]
        start, stop = (Index.of(row) * slide.stride * into.strides[0] for row in rows)
        stop += (slide.span - slide.stride) * into.strides[0]
        for place in self.builder.loop(stop, "byte", start, width):
            span = place + lane_index(width)
            parts = self.dot.split(
                into.memory.load(span), self._centre.to(DType.I8), self._keeps_pairs
            )
            for memory, part in zip((into.memory, self.high), parts, strict=True):
                memory.store(span, part)

    @property
    def _keeps_pairs(self) -> bool:
        """Whether every word that a step reads starts at an even place in the band."""
        source, groups, strides = self.source, self.weights.groups, dense_strides(self.band_shape)
        places = [
            slide.stride * stride for slide, stride in zip(source.slides, strides, strict=False)
        ]
        places += [*self.depth_loops[1][:-1], *[source.channels // groups] * (groups > 1)]
        return all(exact_quotient(place, 2) is not None for place in places)

    def _survey(self, band: Band, group: Index, lines: Lines) -> None:
        """Sum each row of a tile, and list the steps that it must repeat."""
        builder, lanes, width = self.builder, self.tile.lanes, self.target.vector_bytes
        origins = [self.origin(band, group, row) for row in lines.rows]
        strides, zero = self.depth_loops[1], constant(builder, 0, DType.I32)

        def visit(at: Indices, carried: list[Val]) -> list[Val]:
            count, *sums = carried
            ones, marks = zero.like(_ONES), zero.splat(lanes)
            if exact_quotient(self.run, width) is None:
                left = index_value(builder, (self.run - at[-1] * width).clamp(0, width), DType.I8)
                is_inside = index_value(builder, lane_index(width), DType.I8) < left
                ones = is_inside.to(DType.U8).regrouped(DType.I32)
            offset = dot(at[:-1], strides[:-1]) + at[-1] * width
            for row, (low, origin) in enumerate(origins):
                span = origin + offset + lane_index(width)
                sums[row] = self.dot.add(
                    sums[row], [(ones, low.load(span).regrouped(DType.I32))], 128
                )
                if self.high is not None:
                    marks |= (high := self.high.load(span).regrouped(DType.I32))
                    sums[row] = self.dot.add(sums[row], [(ones, high)], 128, 2)
            if self.high is not None:
                count = self._list_repeats(
                    lines.number, (*at[:-1], at[-1] * lanes), offset, marks, count
                )
            return [count, *sums]

        loops = (*self.loops[:-1], ceil_div(self.run, width))
        start = [zero, *[zero.splat(lanes)] * lines.height]
        count, *sums = fold_nest(builder, loops, start, visit)
        for row, total in zip(lines.rows, sums, strict=True):
            total = total.across(Val.__add__)
            self.row_sums.store(row, total * self._right_zero(()) if self._is_single(1) else total)
        if self.high is not None:
            self.repeat_counts.store(lines.number, count)

    def _list_repeats(self, tile: Index, at: Indices, offset: Index, marks: Val, count: Val) -> Val:
        """Append to a tile's list each step from `at` on whose lane of `marks` is not 0."""
        builder, lanes, steps = self.builder, self.tile.lanes, product(self.loops)
        self.marks.store(lane_index(lanes), marks)
        words = index_value(builder, (self.loops[-1] - at[-1]).clamp(0, lanes), DType.I32)

        def append(word: Index, now: list[Val]) -> list[Val]:
            slot = now[0].as_index(steps + 1)
            for part, number in enumerate((linearize(at, self.loops) + word, offset + word * WORD)):
                self.repeats[tile, slot, part] = index_value(builder, number, DType.I32)
            return [now[0] + self.marks.load(word).ne(0).to(DType.I32)]

        stop = select(marks.ne(0).across(Val.__or__), words, 0).as_index(lanes + 1)
        return fold(builder, stop, [count], append, "word")[0]

    # The right operand

    def _pack(self, band: Band, group: Index, panel: Index) -> None:
        """Pack a panel of weights that are not constant, and sum its columns."""
        weights, builder, tile = self.weights, self.builder, self.tile
        counts, sizes = self.depth_loops[0], weights.sizes(weights.depth_axes)

        def read(at: Indices, span: Index) -> Val:
            word = constant(builder, 0, DType.I32)
            for byte in range(WORD):
                k = at[-1] * WORD + byte
                depth = delinearize(linearize((*at[:-1], k.clamp(0, self.run - 1)), counts), sizes)
                code = weights.read(
                    self.source.elements, band.batch, depth, group * weights.columns + span
                )
                code = (code.to(DType.I32) + self.shifts[1]) & 0xFF
                if exact_quotient(self.run, WORD) is None:
                    code = select(index_value(builder, k) < self.run, code, 0)
                word |= code << 8 * byte
            return word

        pack_panel(self.right, ZERO, panel, weights.columns, self.loops, tile, read)
        zero = constant(builder, 0, DType.I32)
        for vector in builder.loop(tile.vectors, "c"):
            span = vector * tile.lanes + lane_index(tile.lanes)

            def add(step: Index, now: list[Val], span: Index = span) -> list[Val]:
                words = self.right.load(step * tile.columns + span)
                return [self.multiply_add(now[0], zero.like(_ONES), words)]

            (total,) = fold(builder, product(self.loops), [zero.splat(tile.lanes)], add)
            self.column_sums.store(span, total)

    def _column_sum(self, band: Band, group: Index, first: Index, span: Index) -> Val:
        """The sum of the weights in each column of `span`, in the panel from `first`."""
        weights = self.weights
        if not self.is_packed:
            return self.column_sums.load(span - first)
        sums = self.kernel.packed(weights.value, Packing().then("sum", *sorted(weights.depth_axes)))
        own = sums[(*weights.own_batch(band.batch), group * weights.columns + span)]
        return own + self.shifts[1] * prod(map(fixed, self.depth_loops[0]))

    # The product

    def multiply_add(self, total: Val, left: Val, right: Val, factor: int = 1) -> Val:
        term = (right, left) if self.sums_rows else (left, right)
        return self.dot.add(total, [term], _LARGEST_PRODUCT, factor)

    def _run_panel(
        self, band: Band, group: Index, panel: Index, tiles: tuple[Index, Index]
    ) -> None:
        gemm = self.gemm(band, group, self.loops, _Bytes(self, band, group))
        if self.sums_rows:
            with self.builder.when(self.frame.starts_series(self.panels)):
                for lines in gemm.tiles(self.frame.needed(*tiles, self.tiles)):
                    self._survey(band, group, lines)
        start = self.panel_number(band, group, panel) * gemm.panel_size if self.is_packed else ZERO
        if not self.is_packed:
            self._pack(band, group, panel)
        gemm = replace(
            gemm,
            finish=self._corrected(gemm, band, group, panel),
            short_tiles=self.short_tiles(self.packed_bytes),
            finishes_rows=True,
        )
        ahead = gemm.next_panel(self.right, start, self.tiles)
        gemm.run(
            panel,
            self.right,
            start,
            tiles,
            ahead=ahead if self.prefetches(self.packed_bytes) else None,
        )

    def _corrected(
        self, gemm: Gemm, band: Band, group: Index, panel: Index
    ) -> Callable[[Index, Index, Val], None]:
        """The gemm's `finish`, for sums that have not allowed for the zero points."""
        source, weights = self.source, self.weights
        depth, corner = product(self.depth_loops[0]), (ZERO,) * len(weights.depth_axes)

        def finish(row: Index, span: Index, sums: Val) -> None:
            pixel = source.place(band.batch, self.position(band, row), ZERO)
            left = self._left_zero(() if self._is_single(0) else pixel)
            right = self._right_zero(
                weights.place(band.batch, corner, group * weights.columns + span)
            )
            column = self._column_sum(band, group, gemm.first_column(panel), span) - right * depth
            sums += (self._centre - left) * column
            if self.sums_rows:
                row_term = self.row_sums.load(row)
                sums -= row_term if self._is_single(1) else row_term * right
            gemm.finish(row, span, sums)

        return finish


class _Bytes(MicroKernel):
    def __init__(self, whole: ByteProduct, band: Band, group: Index) -> None:
        self.whole, self.origin = whole, partial(whole.origin, band, group)

    def _add(
        self, words: Iterable[Val], vectors: Sequence[Val], sums: Sequence[Val], factor: int
    ) -> list[Val]:
        old, add = iter(sums), self.whole.multiply_add
        return [add(next(old), a, b, factor) for a in words for b in vectors]

    def step(
        self, rows: Sequence[Index], at: Indices, vectors: Sequence[Val], sums: Sequence[Val]
    ) -> list[Val]:
        offset = dot(at, (*self.whole.depth_loops[1][:-1], WORD))
        words = (load_word(low, origin + offset) for low, origin in map(self.origin, rows))
        return self._add(words, vectors, sums, 1)

    def complete(
        self, lines: Lines, vectors_at: Callable[[Index], list[Val]], sums: list[Val]
    ) -> list[Val]:
        whole, high = self.whole, self.whole.high
        if high is None:
            return sums
        steps, size = product(whole.loops), product(whole.band_shape)

        def repeat(slot: Index, now: list[Val]) -> list[Val]:
            step, offset = (whole.repeats[lines.number, slot, part] for part in (0, 1))
            place = offset.as_index(size)
            words = (load_word(high, self.origin(row)[1] + place) for row in lines.rows)
            return self._add(words, vectors_at(step.as_index(steps)), now, 2)

        count = whole.repeat_counts.load(lines.number).as_index(steps + 1)
        return fold(whole.builder, count, sums, repeat, "repeat")

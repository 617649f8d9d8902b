"""Matrix products that read their right operand where it lies, when packing it would not pay.

Packing reads and writes the whole operand, which costs more than a product of a few rows does.
"""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.backends.cpu.contraction import Band, Product, ProductPlan
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.gemm import Lines, MicroKernel, RegisterTile, panel_columns
from ge_mlir.backends.cpu.loops import even_length
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, lane_index
from ge_mlir.backends.emit.values import Val, constant, fold, index_value, select
from ge_mlir.backends.fused.products import LONGEST_SUM, ProductOutput, RightOperand
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import Dim, larger

_FEW_ROWS = 4
_LEAST_DOT_VECTORS = 16
"""With a shorter depth, adding up the lanes of each sum costs more than packing does."""
_LEAST_ELEMENTS = 1 << 14
_STREAMS = 8


def _is_contiguous(source: WindowInput, weights: RightOperand, *, along_depth: bool) -> bool:
    trial = source.elements.trial()
    shape, strides = [*source.batch, source.channels, weights.columns], set()
    for *batch, depth, column in trial.builder.loops(shape):
        weights.read(trial, tuple(batch), (depth,), column)
        strides = {place.stride_of(depth if along_depth else column) for place in trial.addresses}
    return strides - {0} == {1}


def lower_unpacked(
    source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
) -> bool:
    """Lower a matmul by one of these schedules if one suits it, and say whether one did."""
    (rows,), depth, columns = source.steps, source.channels, weights.columns
    if not (isinstance(depth, int) and isinstance(columns, int) and source.dtype.is_float):
        return False
    lanes = target.lanes(source.dtype)
    if min(depth, columns) < lanes or depth * columns < _LEAST_ELEMENTS or rows == 0:
        return False
    # Each sum here is spread over at least four accumulators or blocks.
    if weights.can_be_packed(source.elements.kernel) or depth > 4 * LONGEST_SUM:
        return False
    are_few = isinstance(rows, int) and rows <= _FEW_ROWS
    is_deep = depth >= _LEAST_DOT_VECTORS * lanes
    if (are_few or is_deep) and _is_contiguous(source, weights, along_depth=True):
        DotProduct(source, weights, output, target).lower()
    elif are_few and _is_contiguous(source, weights, along_depth=False):
        _lower_scaled_rows(source, weights, output, lanes)
    else:
        return False
    return True


def _pair_sums(vectors: Sequence[Val]) -> Val:
    """One vector, in which each of these has an equal share of the lanes for its partial sums."""
    if len(vectors) == 1:
        return vectors[0]
    a, b = _pair_sums(vectors[: len(vectors) // 2]), _pair_sums(vectors[len(vectors) // 2 :])
    return a.shuffled(b, range(0, 2 * a.lanes, 2)) + a.shuffled(b, range(1, 2 * a.lanes, 2))


class DotProduct(Product):
    """Both operands run along the depth, and so do the vectors. A panel is one vector wide."""

    streams = 0
    packed_bytes = 0

    def __init__(
        self, source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
    ) -> None:
        (rows,), lanes = source.steps, target.lanes(source.dtype)
        height = 6 if target.registers > 16 else 3
        height = even_length(rows, height) if isinstance(rows, int) else height
        self.together = min(lanes, _STREAMS if height <= target.registers // 16 else 4)
        """The columns whose sums are in registers at once."""
        most = larger(target.cache_bytes // 2 // (source.channels * source.dtype.size), 8 * height)
        plan = ProductPlan(RegisterTile(height, 1, lanes), even_length(rows, most, height), 0)
        super().__init__(source, weights, output, plan, target)
        self.parts = self.frame.scratch(source.dtype, [height, lanes // self.together, lanes])

    def _spills(self) -> bool:
        return False

    def _run_panel(
        self, band: Band, group: Index, panel: Index, tiles: tuple[Index, Index]
    ) -> None:
        lanes, count = self.tile.lanes, self.tile.lanes // self.together
        gemm = self.gemm(band, group, self.depth_loops[0], MicroKernel(self.left(band, group)))
        for lines in gemm.tiles(tiles):
            for part in self.builder.loop(count, "part"):
                sums = self._sums(band, lines, panel, part)
                for row in range(lines.height):
                    own = sums[row * self.together : (row + 1) * self.together]
                    self.parts[row, part, lane_index(lanes)] = _pair_sums(own)
            for line in self.builder.loop(lines.count, "row"):
                total = _pair_sums([self.parts[line, n, lane_index(lanes)] for n in range(count)])
                for first, width in panel_columns(self.builder, panel, gemm.columns, self.tile):
                    assert isinstance(width, int)
                    gemm.finish(lines.top + line, first + lane_index(width), total.part(0, width))

    def _sums(self, band: Band, lines: Lines, panel: Index, part: Index) -> list[Val]:
        """For each row, and each column of a part of the panel, a vector of partial sums."""
        weights, elements, lanes = self.weights, self.source.elements, self.tile.lanes
        first, depth = panel * lanes + part * self.together, self.source.channels
        columns = [(first + n).at_most(weights.columns - 1) for n in range(self.together)]
        left, steps = self.left(band, ZERO), depth // lanes

        def pairs(start: Index) -> list[tuple[Val, Val]]:
            at = (start + lane_index(lanes),)
            right = [weights.read(elements, band.batch, at, column) for column in columns]
            return [(a, b) for a in (left(row, at) for row in lines.rows) for b in right]

        def step(k: Index, sums: list[Val]) -> list[Val]:
            done = (lines.number * (lanes // self.together) + part) * steps + k
            self._fetch_ahead(band, panel, done)
            return [a.fma(b, old) for (a, b), old in zip(pairs(k * lanes), sums, strict=True)]

        zeros = [constant(self.builder, 0, self.source.dtype).splat(lanes)]
        zeros *= lines.height * self.together
        if rest := depth % lanes:  # the last vector overlaps the one before
            is_new = index_value(self.builder, lane_index(lanes)) >= lanes - rest
            zeros = [select(is_new, a * b, 0) for a, b in pairs(Index.of(depth - lanes))]
        return fold(self.builder, steps, zeros, step)

    def _fetch_ahead(self, band: Band, panel: Index, done: Index) -> None:
        """Prefetch the next panel, a little at each of the steps that this one takes."""
        weights, elements, lanes = self.weights, self.source.elements, self.tile.lanes
        if not elements.is_stored(weights.value):
            return
        place = weights.place(band.batch, (ZERO,), panel * lanes)
        memory, start = elements.locate(weights.value, place)
        stride: Dim = ceil_div(self.together * lanes, self.tiles)
        start += lanes * self.source.channels + done * stride
        for offset in range(0, stride if isinstance(stride, int) else 1, 64 // memory.dtype.size):
            memory.prefetch(start + offset)


def _lower_scaled_rows(
    source: WindowInput, weights: RightOperand, output: ProductOutput, lanes: int
) -> None:
    """Add up the right operand's rows, each times an element of the left. A vector is an item."""
    elements, (height,), columns = source.elements, source.steps, weights.columns
    builder, frame, count = elements.builder, frame_of(elements.kernel), ceil_div(columns, lanes)
    assert isinstance(height, int) and isinstance(source.channels, int)
    totals, lane = frame.scratch(source.dtype, [count, height, lanes]), lane_index(lanes)
    rows, (blocks, rest) = list(map(Index.of, range(height))), divmod(source.channels, _STREAMS)

    def span(vector: Index) -> Index:
        return (vector * lanes).at_most(columns - lanes) + lane

    def sums(batch: Indices, vector: Index, depths: Sequence[Index]) -> list[Val]:
        found = [constant(builder, 0, source.dtype)] * height
        for k in depths:
            right = weights.read(elements, batch, (k,), span(vector))
            scales = (source.read(batch, (row,), k) for row in rows)
            found = [a.fma(right, old) for a, old in zip(scales, found, strict=True)]
        return found

    for batch, low, high in frame.work_in_runs(source.batch, count):
        last = [Index.of(blocks * _STREAMS + n) for n in range(rest)]
        for vector in builder.loop(high, "c", low):
            for row, value in zip(rows, sums(batch, vector, last), strict=True):
                totals[vector, row, lane] = value
        for block in builder.loop(blocks, "k"):
            depths = [block + n * blocks for n in range(_STREAMS)]
            for vector in builder.loop(high, "c", low):
                for row, value in zip(rows, sums(batch, vector, depths), strict=True):
                    totals[vector, row, lane] += value
        for vector in builder.loop(high, "c", low):
            for row in builder.loop(height, "row"):
                output(batch, (row,), span(vector), totals[vector, row, lane])

"""The kernel of `ge.recurrence`: a small product at each step, with the cell as its epilogue.

A work item is one row of the batch in one direction. A thread takes all its rows through time
together, so that a panel of weights serves every one of them while it is in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.loops import exact_spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit import mathlib
from ge_mlir.backends.emit.indexing import ZERO, Index, lane_index
from ge_mlir.backends.emit.memory import StridedView, computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, index_value, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.cells import Cell, Functions
from ge_mlir.dialects.ge.recurrent import PANEL
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.dtypes import DType

_FUNCTIONS = Functions(select, mathlib.sigmoid, mathlib.tanh, mathlib.expm1, mathlib.softplus)
_MOST_ROWS = 6


def lower_recurrence(elements: Elements, op: ge.Recurrence, target: Target) -> None:
    frame, batch, cells = frame_of(elements.kernel), ge.dims_of(op.inputs)[1], op.cells
    run = _Run(elements, op, target)
    # Rounding takes its range from the whole batch, so then the rows cannot be shared out.
    for (direction,), low, high in frame.work_in_runs(
        [len(cells)], 1 if op.rounds_state else batch
    ):
        rows = (ZERO, Index.of(batch)) if op.rounds_state else (low, high)
        if len({cell.activations for cell in cells}) == 1:
            run.through_time(cells[0], direction, *rows)
            continue
        for is_first in frame.builder.either(frame.builder.compare_indices("eq", direction, 0)):
            run.through_time(cells[not is_first], direction, *rows)


class _Run:
    def __init__(self, elements: Elements, op: ge.Recurrence, target: Target) -> None:
        self.read, self.op, self.builder = elements.read, op, elements.builder
        self.frame, self.result = elements.kernel.frame, elements.kernel.result
        self.steps, self.batch, _, _, self.units = ge.dims_of(op.inputs)
        self.dtype = computed_as(ge.spec_of(op.y).dtype)
        self.lanes = min(target.lanes(self.dtype), PANEL)
        self.rows = min(target.registers * 3 // 4 // op.cells[0].gates, _MOST_ROWS)
        # h and c, the next h, and what the weights multiply where that is not h itself.
        self.h, self.c, self.next, self.factor = (
            self.frame.scratch(self.dtype, [self.batch, self.units]) for _ in range(4)
        )

    def _each(self, low: Index, high: Index) -> Iterator[tuple[Index, Index]]:
        for row in self.builder.loop(high, "row", low):
            for span in exact_spans(self.builder, self.units, self.lanes):
                yield row, span

    def _length(self, row: Index) -> Val:
        if self.op.lengths is None:
            return constant(self.builder, self.steps, DType.I64)
        return self.read(self.op.lengths, [row]).to(DType.I64)

    def through_time(self, cell: Cell, direction: Index, low: Index, high: Index) -> None:
        op, states = self.op, [self.h, self.c][: cell.states]
        for row in self.builder.loop(high, "row", low) if op.lengths else ():
            is_outside = self._length(row).bits_as(DType.U64) > self.steps
            self.frame.fail_if(is_outside, KernelFault.INDEX_OUT_OF_RANGE)
        for row, span in self._each(low, high):
            for number, state in enumerate(states):
                state[row, span] = self.read(op.states, [Index.of(number), direction, row, span])
        for turn in self.builder.loop(self.steps, "step"):
            time = self.steps - 1 - turn if cell.is_reversed else turn
            if op.directions == 2:
                there, back = (index_value(self.builder, t) for t in (turn, self.steps - 1 - turn))
                is_back = index_value(self.builder, direction).ne(0)
                time = select(is_back, back, there).as_index(self.steps)
            self._step(cell, direction, time, low, high)
        for row, span in self._each(low, high):
            for number, state in enumerate(states):
                last = select(self._length(row) > 0, state[row, span], 0)
                self.result[self.steps + number, direction, row, span] = last

    def _step(self, cell: Cell, direction: Index, time: Index, low: Index, high: Index) -> None:
        op = self.op

        def given(gate: int, row: Index, span: Index) -> Val:
            return self.read(op.inputs, [time, row, direction, Index.of(gate), span])

        def reset(row: Index, span: Index, sums: dict[int, Val]) -> None:
            gate = cell.reset(_FUNCTIONS, given(1, row, span), sums[1])
            self.factor[row, span] = gate * self.h[row, span]

        def update(row: Index, span: Index, sums: dict[int, Val]) -> None:
            old = [state[row, span] for state in (self.h, self.c)[: cell.states]]
            count = ge.shape_of(op.extra)[1] if op.extra else 0
            extra = [
                self.read(op.operands[3], [direction, Index.of(n), span]) for n in range(count)
            ]
            inputs = [given(gate, row, span) for gate in range(cell.gates)]
            new = cell.step(_FUNCTIONS, inputs, [*map(sums.get, range(cell.gates))], old, extra)
            shown = new[0]
            if op.lengths:
                is_active = index_value(self.builder, time) < self._length(row)
                new = [select(is_active, a, b) for a, b in zip(new, old, strict=True)]
                shown = select(is_active, shown, 0)
            self.result[time, direction, row, span] = shown
            for state, value in zip((self.next, self.c), new, strict=False):
                state[row, span] = value

        factors = dict.fromkeys(range(cell.gates), self.factor if op.rounds_state else self.h)
        if op.rounds_state:
            self._round_state(low, high)
        if cell.resets_state:
            self._multiply(direction, low, high, {1: factors.pop(1)}, reset)
            factors[2] = self.factor
        self._multiply(direction, low, high, factors, update)
        for row, span in self._each(low, high):
            self.h[row, span] = self.next[row, span]

    def _multiply(
        self,
        direction: Index,
        low: Index,
        high: Index,
        factors: dict[int, StridedView],
        finish: Callable[[Index, Index, dict[int, Val]], None],
    ) -> None:
        """Sum, for each of these gates, its factor times its weights, and hand on the sums."""
        builder, count = self.builder, self.rows
        has_tiles = not isinstance(self.batch, int) or self.batch >= count
        tiles = ((high - low).clamp(0, self.batch) // count) if has_tiles else ZERO
        for panel in builder.loop(self.units // PANEL, "panel"):
            for tile in builder.loop(tiles, "tile"):
                rows = [low + tile * count + n for n in range(count)]
                for span in exact_spans(builder, PANEL, self.lanes):
                    self._tile(direction, panel, rows, span, factors, finish)
            for row in builder.loop(high, "row", low + tiles * count):
                self._tile(direction, panel, [row], lane_index(PANEL), factors, finish)

    def _tile(
        self,
        direction: Index,
        panel: Index,
        rows: Sequence[Index],
        span: Index,
        factors: dict[int, StridedView],
        finish: Callable[[Index, Index, dict[int, Val]], None],
    ) -> None:
        builder, pairs = self.builder, list(product(rows, factors))

        def add(k: Index, sums: list[Val]) -> list[Val]:
            views = {id(view): view for view in factors.values()}
            values = {(row, key): view[row, k] for row in rows for key, view in views.items()}
            return [
                self.read(self.op.weights, [direction, panel, k, Index.of(gate), span]).fma(
                    values[row, id(factors[gate])], total
                )
                for (row, gate), total in zip(pairs, sums, strict=True)
            ]

        zero = constant(builder, 0, self.dtype).splat(span.lanes)
        sums = fold(builder, self.op.hidden_size, [zero] * len(pairs), add)
        # The cell is long, so it is built once, and a loop takes the rows through it.
        held = self.frame.scratch(self.dtype, [len(rows), len(factors), span.lanes])
        lanes = lane_index(span.lanes)
        for number, total in enumerate(sums):
            held[(*divmod(number, len(factors)), lanes)] = total
        for n in builder.loop(len(rows), "row"):
            totals = {gate: held[n, place, lanes] for place, gate in enumerate(factors)}
            finish(rows[0] + n, panel * PANEL + span, totals)

    def _round_state(self, low: Index, high: Index) -> None:
        builder, zero = self.builder, constant(self.builder, 0, self.dtype)
        ends = self.frame.scratch(self.dtype, [2])
        ends[0,] = ends[1,] = zero
        for row in builder.loop(high, "row", low):
            for span in exact_spans(builder, self.op.hidden_size, self.lanes):
                for n, extreme in enumerate((mathlib.at_most, mathlib.at_least)):
                    ends[n,] = extreme(self.h[row, span].across(extreme), ends[n,])
        least, greatest = ends[0,], ends[1,]
        scale = select(greatest > least, (greatest - least) / 255, 1)
        offset = (-least / scale).apply("math.roundeven")
        for row, span in self._each(low, high):
            code = (self.h[row, span] / scale).apply("math.roundeven") + offset
            self.factor[row, span] = (_FUNCTIONS.clip(code, 0, 255) - offset) * scale

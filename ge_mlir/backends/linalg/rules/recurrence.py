"""A recurrent layer, as a loop over its steps around a matrix product."""

from __future__ import annotations

from ge_mlir.backends.emit import mathlib
from ge_mlir.backends.emit.indexing import Indices
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, index_value, select
from ge_mlir.backends.linalg.converter import CONVERSIONS, Converter
from ge_mlir.backends.linalg.nests import Nest, converted
from ge_mlir.backends.linalg.rules.products import matrix_product
from ge_mlir.backends.linalg.rules.scans import loop
from ge_mlir.backends.linalg.tensors import Tensor
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.cells import Cell, Functions
from ge_mlir.tensors.dtypes import DType

_FUNCTIONS = Functions(select, mathlib.sigmoid, mathlib.tanh, mathlib.expm1, mathlib.softplus)


@CONVERSIONS.add(ge.Recurrence)
def _recurrence(c: Converter, op: ge.Recurrence) -> Tensor:
    y = c.empty(computed_as(ge.spec_of(op.y).dtype), ge.dims_of(op.y))
    for direction, cell in enumerate(op.cells):
        y = _run(c, op, direction, cell, y)
    return converted(c, y, c.dtype_of(op))


def _rounded(c: Converter, h: Tensor) -> Tensor:
    """h as DynamicQuantizeLinear and then DequantizeLinear would leave it."""
    x = (nest := Nest(c, h.shape)).read(h)
    low, high = (nest.reduce(x, (0, 1), each, 0) for each in (mathlib.minimum, mathlib.maximum))
    scale = select(high > low, (high - low) / 255, 1)
    zero, steps = ((value / scale).apply("math.roundeven") for value in (-low, x))
    return nest.tensor((_FUNCTIONS.clip(steps + zero, 0, 255) - zero) * scale)


def _run(c: Converter, op: ge.Recurrence, direction: int, cell: Cell, y: Tensor) -> Tensor:
    """`y` with the steps and the last states of one direction."""
    inputs, hidden, lengths = c[op.inputs], op.hidden_size, op.lengths and c[op.lengths]
    steps, batch, _, gates, units = inputs.shape
    weights = c.transpose(c[op.weights], (0, 2, 3, 1, 4))
    weights = c.slice(weights, (direction, 0, 0, 0, 0), (1, *weights.shape[1:]))
    weights = converted(c, c.reshape(weights, (hidden, gates * units)), y.dtype)

    def product(h: Tensor, first: int, count: int, *, rounds: bool = False) -> Tensor:
        h = c.slice(h, (0, 0), (batch, hidden))
        columns = c.slice(weights, (0, first * units), (hidden, count * units))
        return matrix_product(c, _rounded(c, h) if rounds else h, columns)

    def is_within(nest: Nest, step: Val) -> Val:
        return step < (nest.read(lengths, nest.indices[:1]).to(DType.I64) if lengths else steps)

    def written(y: Tensor, at: object, row: Tensor) -> Tensor:
        return c.with_slice(y, (at, direction, 0, 0), c.reshape(row, (1, 1, batch, units)))  # type: ignore[arg-type]

    def step(count: Indices, y: Tensor, *states: Tensor) -> list[Tensor]:
        t, nest = steps - 1 - count[0] if cell.is_reversed else count[0], Nest(c, (batch, units))
        (row, unit), old = nest.indices, [*map(nest.read, states)]
        given = [nest.read(inputs, (t, row, direction, gate, unit)) for gate in range(cell.gates)]
        totals = product(states[0], 0, cell.gates - cell.resets_state, rounds=op.rounds_state)
        sums = [
            nest.read(totals, (row, unit + n * units))
            for n in range(cell.gates - cell.resets_state)
        ]
        if cell.resets_state:
            reset = nest.tensor(cell.reset(_FUNCTIONS, given[1], sums[1]) * old[0])
            sums.append(nest.read(product(reset, 2, 1)))
        rows = range(ge.shape_of(op.extra)[1]) if op.extra else ()
        extra = [nest.read(c[op.extra], (direction, n, unit)) for n in rows if op.extra]
        new, active = (
            cell.step(_FUNCTIONS, given, sums, old, extra),
            is_within(nest, index_value(nest.builder, t)),
        )
        kept = [
            nest.tensor(select(active, a, b) if lengths else a)
            for a, b in zip(new, old, strict=True)
        ]
        return [
            written(
                y, t, nest.tensor(select(active, nest.read(kept[0]), 0)) if lengths else kept[0]
            ),
            *kept,
        ]

    nest = Nest(c, (batch, units))
    first = (nest.read(c[op.states], (n, direction, *nest.indices)) for n in range(cell.states))
    y, *last = loop(c, [steps], step, y, *map(nest.tensor, first))
    for number, state in enumerate(last):
        has_run = is_within(nest, index_value(nest.builder, 0))
        y = written(y, steps + number, nest.tensor(select(has_run, nest.read(state), 0)))
    return y

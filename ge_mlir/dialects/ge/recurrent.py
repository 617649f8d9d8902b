"""Recurrent layers, with the operands and the order of gates that ONNX gives them.

x is [steps, batch, inputs], w is [directions, gates * hidden, inputs], and r is [directions,
gates * hidden, hidden]. b joins the biases of w and of r. y is [steps, directions, batch, hidden],
and each state is [directions, batch, hidden]. Beyond its length in `sequence_lens`, a row of y is 0
and the state stays as it is. The last states of a row of length 0 are 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.cells import GATE_COUNTS, Cell, run_cell
from ge_mlir.dialects.ge.fields import (
    BOOL,
    FLOAT,
    FLOATS,
    INT,
    STRING,
    STRINGS,
    attr,
    operand,
    optional_operand,
    optional_result,
    result,
)
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, same_dtype
from ge_mlir.tensors.symbolic import Dim

PANEL = 16
"""The hidden units whose weights lie side by side in a `ge.recurrence`."""


def _check_shape(spec: Spec | None, name: str, *shape: Dim) -> None:
    if spec is not None and any(map(differ, spec.dims(len(shape), name), shape)):
        require(False, f"'{name}' to be {spec.with_shape(shape)}", spec)


class _WithCell(GeOp):
    direction = attr(STRING, "forward", choices=("forward", "reverse", "bidirectional"))
    hidden_size = attr(INT)
    activations = attr(STRINGS, ())
    activation_alpha = attr(FLOATS, ())
    activation_beta = attr(FLOATS, ())
    clip = attr(FLOAT, -1.0)

    @property
    def cell_kind(self) -> str:
        raise NotImplementedError

    @property
    def directions(self) -> int:
        return 1 + (self.direction == "bidirectional")

    @property
    def cells(self) -> list[Cell]:
        """The cell of each direction."""
        settings = self.activations, self.activation_alpha, self.activation_beta
        return Cell.for_each(self.direction, self.cell_kind, *settings, self.clip)


class RecurrentLayer(_WithCell):
    gates: ClassVar[int]

    x = operand(DTypes.FLOAT)
    w = operand(DTypes.FLOAT)
    r = operand(DTypes.FLOAT)
    b = optional_operand(DTypes.FLOAT)
    sequence_lens = optional_operand(DTypes.INDEX)
    initial_h = optional_operand(DTypes.FLOAT)
    y = result()
    y_h = optional_result()

    def infer(
        self,
        x: Spec,
        w: Spec,
        r: Spec,
        b: Spec | None,
        lengths: Spec | None,
        h: Spec | None,
        c: Spec | None = None,
        p: Spec | None = None,
    ) -> list[Spec]:
        same_dtype(*filter(None, (x, w, r, b, h, c, p)))
        count, hidden = len(self.cells), self.hidden_size
        require(hidden > 0, "a 'hidden_size' above 0", hidden)
        steps, batch, width = x.dims(3, "x")
        _check_shape(w, "w", count, self.gates * hidden, width)
        _check_shape(r, "r", count, self.gates * hidden, hidden)
        _check_shape(b, "b", count, 2 * self.gates * hidden)
        _check_shape(lengths, "sequence_lens", batch)
        _check_shape(h, "initial_h", count, batch, hidden)
        _check_shape(c, "initial_c", count, batch, hidden)
        _check_shape(p, "p", count, 3 * hidden)
        state = x.with_shape((count, batch, hidden))
        return [x.with_shape((steps, count, batch, hidden)), *[state] * self.cells[0].states]

    def evaluate(
        self,
        x: Array,
        w: Array,
        r: Array,
        b: Array | None,
        lengths: Array | None,
        h: Array | None,
        c: Array | None = None,
        p: Array | None = None,
    ) -> list[Array]:
        (steps, batch, _), hidden, runs = x.shape, self.hidden_size, []
        zeros = np.zeros((self.directions, batch, hidden), x.dtype)
        for d, cell in enumerate(self.cells):
            biases = np.zeros((2, self.gates, hidden), x.dtype)
            biases = biases if b is None else b[d].reshape(biases.shape).copy()
            extra = None if p is None else p[d].reshape(3, hidden)
            if cell.resets_sums:
                extra, biases[1, 2] = biases[1, 2:].copy(), 0
            inputs = (x @ w[d].T).reshape(steps, batch, self.gates, hidden) + biases.sum(0)
            states = [(zeros if each is None else each)[d] for each in (h, c)[: cell.states]]
            weights = r[d].reshape(self.gates, hidden, hidden).transpose(0, 2, 1)
            runs.append(run_cell(cell, inputs, weights, states, extra, lengths))
        joined = np.stack(runs, 1)
        return [joined[:steps], *joined[steps:]]


class CommonLSTM(RecurrentLayer):
    """A long short-term memory. Its gates are i, o, f and c. `p` has the peepholes."""

    name = "ge.CommonLSTM"
    gates = 4

    initial_c = optional_operand(DTypes.FLOAT)
    p = optional_operand(DTypes.FLOAT)
    y_c = optional_result()
    input_forget = attr(INT, 0)

    @property
    def cell_kind(self) -> str:
        return "coupled lstm" if self.input_forget else "lstm"


class CommonGRU(RecurrentLayer):
    """A gated recurrent unit, whose gates are z, r and h."""

    name = "ge.CommonGRU"
    gates = 3

    linear_before_reset = attr(INT, 0)

    @property
    def cell_kind(self) -> str:
        return "linear gru" if self.linear_before_reset else "gru"


class OnnxRNN(RecurrentLayer):
    """A plain recurrent layer: each state is an activation of the input's and the last's sums."""

    name = "ge.OnnxRNN"
    extension = True
    gates = 1

    @property
    def cell_kind(self) -> str:
        return "rnn"


class Recurrence(_WithCell):
    """The part of a recurrent layer that goes step by step, in the form that its kernel takes.

    The hidden units are padded to whole panels. `inputs` is [steps, batch, directions, gates,
    units], and has the biases in it. `weights` is [directions, panels, hidden, gates, 16], and
    `states` is [states, directions, batch, units]. `extra` is [directions, rows, units]: peepholes,
    or the bias that a GRU resets. The result is y, and then each last state as a further step.
    With `rounds_state`, each step's h is multiplied as DynamicQuantizeLinear would round it.
    """

    name = "ge.recurrence"
    extension = True

    inputs = operand(DTypes.FLOAT)
    weights = operand(DTypes.FLOAT)
    states = operand(DTypes.FLOAT)
    extra = optional_operand(DTypes.FLOAT)
    lengths = optional_operand(DTypes.INDEX)
    y = result()
    cell = attr(STRING, choices=tuple(GATE_COUNTS))
    rounds_state = attr(BOOL, False)

    @property
    def cell_kind(self) -> str:
        return self.cell

    def infer(
        self, inputs: Spec, weights: Spec, states: Spec, extra: Spec | None, lengths: Spec | None
    ) -> Spec:
        same_dtype(*filter(None, (inputs, weights, states, extra)))
        (steps, batch, *_), count, cell = inputs.dims(5, "inputs"), self.directions, self.cells[0]
        panels = -(-self.hidden_size // PANEL)
        _check_shape(inputs, "inputs", steps, batch, count, cell.gates, panels * PANEL)
        _check_shape(weights, "weights", count, panels, self.hidden_size, cell.gates, PANEL)
        _check_shape(states, "states", cell.states, count, batch, panels * PANEL)
        _check_shape(extra, "extra", count, 1 if cell.resets_sums else 3, panels * PANEL)
        _check_shape(lengths, "lengths", batch)
        return inputs.with_shape((steps + cell.states, count, batch, panels * PANEL))

    def evaluate(
        self,
        inputs: Array,
        weights: Array,
        states: Array,
        extra: Array | None,
        lengths: Array | None,
    ) -> Array:
        runs: Sequence[Array] = [
            run_cell(
                cell,
                inputs[:, :, d],
                weights[d].transpose(2, 1, 0, 3).reshape(cell.gates, self.hidden_size, -1),
                list(states[:, d]),
                None if extra is None else extra[d],
                lengths,
                rounds_state=self.rounds_state,
            )
            for d, cell in enumerate(self.cells)
        ]
        return np.stack(runs, 1)

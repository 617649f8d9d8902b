"""The arithmetic of one step of a recurrent layer, which the reference and the kernel share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np

GATE_COUNTS = {"rnn": 1, "gru": 3, "linear gru": 3, "lstm": 4, "coupled lstm": 4}


class Functions(NamedTuple):
    """What a cell needs besides Python's operators, for arrays or for a kernel's values."""

    where: Callable[[Any, Any, Any], Any]
    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    expm1: Callable[[Any], Any]
    softplus: Callable[[Any], Any]

    def clip(self, x: Any, low: float, high: float) -> Any:
        return self.where(x < low, low, self.where(x > high, high, x))


_ACTIVATIONS: dict[str, tuple[tuple[float, ...], Callable[..., Any]]] = {
    "relu": ((), lambda f, x: f.where(x < 0, 0, x)),
    "tanh": ((), lambda f, x: f.tanh(x)),
    "sigmoid": ((), lambda f, x: f.sigmoid(x)),
    "affine": ((0, 0), lambda f, x, a, b: x * a + b),
    "leakyrelu": ((0.01,), lambda f, x, a: f.where(x < 0, x * a, x)),
    "thresholdedrelu": ((1,), lambda f, x, a: f.where(x > a, x, 0)),
    "scaledtanh": ((0, 0), lambda f, x, a, b: f.tanh(x * b) * a),
    "hardsigmoid": ((0.2, 0.5), lambda f, x, a, b: f.clip(x * a + b, 0, 1)),
    "elu": ((1,), lambda f, x, a: f.where(x < 0, f.expm1(x) * a, x)),
    "softsign": ((), lambda f, x: x / (abs(x) + 1)),
    "softplus": ((), lambda f, x: f.softplus(x)),
}
"""By name: the defaults of the parameters that it takes, and the function."""
_USUAL = {1: ("tanh",), 3: ("sigmoid", "tanh"), 4: ("sigmoid", "tanh", "tanh")}


@dataclass(frozen=True)
class Cell:
    kind: str
    activations: tuple[tuple[Any, ...], ...]
    """Each is a name and its parameters."""
    clip: float
    is_reversed: bool

    @staticmethod
    def for_each(
        direction: str,
        kind: str,
        names: Sequence[str],
        alphas: Sequence[float],
        betas: Sequence[float],
        clip: float,
    ) -> list[Cell]:
        """A cell for each direction. Only an activation that has a parameter uses one up."""
        ways = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
        usual, given = _USUAL[GATE_COUNTS[kind]], (iter(alphas), iter(betas))
        names, count = [name.lower() for name in names or usual * len(ways)], len(usual)
        fits = len(names) in (count * len(ways), 2 * (kind == "rnn"))
        require(fits, f"{count} activations for each direction", len(names))
        for name in names:
            require(name in _ACTIVATIONS, f"an activation of {', '.join(_ACTIVATIONS)}", name)
        chosen = [(name, *map(next, given, _ACTIVATIONS[name][0])) for name in names]
        return [
            Cell(kind, tuple(chosen[n * count : (n + 1) * count]), clip, is_reversed)
            for n, is_reversed in enumerate(ways)
        ]

    @property
    def gates(self) -> int:
        return GATE_COUNTS[self.kind]

    @property
    def states(self) -> int:
        return 1 + (self.gates == 4)

    @property
    def resets_state(self) -> bool:
        """Whether the last gate multiplies the state only once `reset` has scaled it."""
        return self.kind == "gru"

    @property
    def resets_sums(self) -> bool:
        return self.kind == "linear gru"

    def _activated(self, f: Functions, number: int, x: Any, *, clips: bool = True) -> Any:
        name, *parameters = self.activations[number]
        x = f.clip(x, -self.clip, self.clip) if clips and self.clip > 0 else x
        return _ACTIVATIONS[name][1](f, x, *parameters)

    def reset(self, f: Functions, given: Any, total: Any) -> Any:
        """A GRU's reset gate."""
        return self._activated(f, 0, given + total)

    def step(
        self,
        f: Functions,
        inputs: Sequence[Any],
        sums: Sequence[Any],
        states: Sequence[Any],
        extra: Sequence[Any],
    ) -> list[Any]:
        """The next states, from each gate's share of the input and its sum over the state."""
        if self.gates == 1:
            return [self._activated(f, 0, inputs[0] + sums[0])]
        if self.gates == 3:
            kept, total = self._activated(f, 0, inputs[0] + sums[0]), sums[2]
            if self.resets_sums:
                total = self.reset(f, inputs[1], sums[1]) * sum(extra, total)
            return [(1 - kept) * self._activated(f, 1, inputs[2] + total) + kept * states[0]]

        def gate(number: int, memory: Any) -> Any:
            total = inputs[number] + sums[number]
            return self._activated(f, 0, total + extra[number] * memory if extra else total)

        taken = gate(0, memory := states[1])
        kept = 1 - taken if self.kind == "coupled lstm" else gate(2, memory)
        memory = kept * memory + taken * self._activated(f, 1, inputs[3] + sums[3])
        return [gate(1, memory) * self._activated(f, 2, memory, clips=False), memory]


def _rounded(h: Array) -> Array:
    """h as DynamicQuantizeLinear and then DequantizeLinear would leave it."""
    low, high = h.min(initial=0), h.max(initial=0)
    scale = (high - low) / h.dtype.type(255) if high > low else h.dtype.type(1)
    zero = np.rint(-low / scale)
    return (np.clip(np.rint(h / scale) + zero, 0, 255) - zero) * scale


def run_cell(
    cell: Cell,
    inputs: Array,
    weights: Array,
    states: list[Array],
    extra: Array | None,
    lengths: Array | None,
    *,
    rounds_state: bool = False,
) -> Array:
    """Each step's h, and then the last states.

    `inputs` is [steps, batch, gates, units], and `weights` is [gates, hidden, units].
    """
    (steps, batch, _, units), hidden = inputs.shape, weights.shape[1]
    lengths = np.full(batch, steps) if lengths is None else lengths
    for length in lengths[(lengths < 0) | (lengths > steps)]:
        require(False, f"lengths in [0, {steps}]", length)
    f = Functions(
        np.where, lambda x: 1 / (1 + np.exp(-x)), np.tanh, np.expm1, lambda x: np.logaddexp(x, 0)
    )
    y, rows = np.zeros((steps, batch, units), inputs.dtype), [] if extra is None else list(extra)
    for t in range(steps)[:: -1 if cell.is_reversed else 1]:
        given, h = inputs[t].transpose(1, 0, 2), states[0][:, :hidden]
        sums = list((_rounded(h) if rounds_state else h) @ weights)
        if cell.resets_state:
            sums[2] = (cell.reset(f, given[1], sums[1])[:, :hidden] * h) @ weights[2]
        new, is_active = cell.step(f, list(given), sums, states, rows), (t < lengths)[:, None]
        states = [np.where(is_active, a, b) for a, b in zip(new, states, strict=True)]
        y[t] = np.where(is_active, new[0], 0)
    return np.concatenate([y, np.where((lengths > 0)[:, None], states, 0).astype(y.dtype)])

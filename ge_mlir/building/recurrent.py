"""A recurrent layer as one large product over all its steps, and a `ge.recurrence`."""

from __future__ import annotations

from typing import Any

from ge_mlir.building.arrays import (
    cut,
    full,
    matmul,
    merge,
    pad,
    reshape,
    stack,
    take,
    transpose,
)
from ge_mlir.building.values import Tracer, op
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.recurrent import PANEL

_SHARED = ("direction", "hidden_size", "activations", "activation_alpha", "activation_beta", "clip")


def by_gate(x: Tracer, hidden: int) -> Tracer:
    """[directions, gates * hidden, ...] -> [directions, gates, units, ...], in whole panels."""
    count, rows, *rest = x.shape
    return pad(reshape(x, [count, rows // hidden, hidden, *rest]), {2: (0, -hidden % PANEL)})


def recurrent_layer(layer: ge.RecurrentLayer, x: Tracer, w: Tracer, *others: Any) -> list[Tracer]:
    """The results of `layer` on these operands."""
    weights = merge(by_gate(w.widened(), layer.hidden_size), 0, 3)
    sums = matmul(merge(x.widened(), 0, 2), weights, swaps_b=True)
    results = through_time(layer, reshape(sums, [*x.shape[:2], weights.size(0)]), *others)
    return [y.to(x.dtype) for y in results]


def through_time(
    layer: ge.RecurrentLayer,
    sums: Tracer,
    r: Tracer,
    b: Tracer | None,
    lengths: Tracer | None,
    h: Tracer | None,
    c: Tracer | None = None,
    p: Tracer | None = None,
    *,
    rounds_state: bool = False,
) -> list[Tracer]:
    """The same, given the input's sums as [steps, batch, directions * gates * units]."""
    hidden, count, cell = layer.hidden_size, layer.directions, layer.cells[0]
    (steps, batch, _), gates, units = sums.shape, cell.gates, hidden + -hidden % PANEL
    extra = None if p is None else by_gate(p.widened(), hidden)
    if b is not None:
        own, recurrent = (cut(by_gate(b.widened(), hidden), 1, n, n + gates) for n in (0, gates))
        if cell.resets_sums:
            extra, recurrent = cut(recurrent, 1, 2), pad(cut(recurrent, 1, 0, 2), {1: (0, 1)})
        sums += merge(own + recurrent)
    states = [
        full(sums, [count, batch, units], 0)
        if x is None
        else pad(x.widened(), {2: (0, units - hidden)})
        for x in (h, c)[: cell.states]
    ]
    panels = reshape(by_gate(r.widened(), hidden), [count, gates, units // PANEL, PANEL, hidden])
    joined = op(
        ge.Recurrence,
        reshape(sums, [steps, batch, count, gates, units]),
        transpose(panels, 0, 2, 4, 1, 3),
        stack(states),
        extra,
        lengths,
        cell=cell.kind,
        rounds_state=rounds_state,
        **{name: getattr(layer, name) for name in _SHARED},
    )
    joined = cut(joined, 3, 0, hidden)
    return [cut(joined, 0, 0, steps), *(take(joined, n - cell.states) for n in range(cell.states))]

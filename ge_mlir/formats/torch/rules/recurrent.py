"""Recurrent layers, as ONNX's: one op for each layer of a stack, with both its directions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ge_mlir.building.arrays import concat, cut, merge, moveaxis, stack, transpose
from ge_mlir.building.values import Tracer, ops
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.rules.activations import refuse_training
from ge_mlir.formats.torch.table import ResultLayout, rule, unsupported_if
from ge_mlir.tensors.symbolic import fixed

_KINDS: dict[str, tuple[type[ge.GeOp], tuple[int, ...], dict[str, Any]]] = {
    "lstm": (ge.CommonLSTM, (0, 3, 1, 2), {}),
    "gru": (ge.CommonGRU, (1, 0, 2), {"linear_before_reset": 1}),
    "rnn_tanh": (ge.OnnxRNN, (0,), {}),
    "rnn_relu": (ge.OnnxRNN, (0,), {}),
}
"""The op, where torch keeps each of its gates, and its attributes."""


def _layers(
    kind: str,
    x: Tracer,
    hx: Tracer | Sequence[Tracer],
    params: Sequence[Tracer],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Tracer]:
    refuse_training(train and dropout and num_layers > 1)
    (cls, order, settings), count = _KINDS[kind], 1 + bidirectional
    states, each = [hx] if isinstance(hx, Tracer) else hx, 4 if has_biases else 2
    unsupported_if(len(params) != num_layers * count * each, "with projections")
    hidden = fixed(params[1].dims[1])
    settings = settings | {"direction": "bidirectional" if bidirectional else "forward"}
    settings |= {"activations": ["Relu"] * count} if kind == "rnn_relu" else {}

    def by_direction(layer: int, number: int) -> Tracer:
        own = (params[(layer * count + d) * each + number] for d in range(count))
        return stack(
            [concat([cut(w, 0, g * hidden, (g + 1) * hidden) for g in order]) for w in own]
        )

    x, lasts = moveaxis(x, int(batch_first), 0), []
    for layer in range(num_layers):
        w, r, *biases = (by_direction(layer, number) for number in range(each))
        own = (cut(state, 0, layer * count, (layer + 1) * count) for state in states)
        operands = x, w, r, concat(biases, 1) if biases else None, None, *own
        y, *last = ops(cls, 1 + len(states), *operands, hidden_size=hidden, **settings)
        x = merge(transpose(y, 0, 2, 1, 3), 2)
        lasts.append(last)
    return [moveaxis(x, 0, int(batch_first)), *map(concat, zip(*lasts, strict=True))]


for _kind in _KINDS:
    rule(_kind, ResultLayout.UNKNOWN)(partial(_layers, _kind))


@rule("ge_mlir::recurrent", ResultLayout.DENSE)
def _whole(
    x: Tracer,
    kind: str,
    hx: Sequence[Tracer],
    params: Sequence[Tracer],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
) -> list[Tracer]:
    return _layers(kind, x, hx, params, has_biases, num_layers, 0, False, bidirectional, False)

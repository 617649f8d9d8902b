"""Keeping a recurrent layer one op, where AOTAutograd would unroll it for one length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

KINDS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


@torch.library.custom_op("ge_mlir::recurrent", mutates_args=())  # type: ignore[untyped-decorator]
def _whole(
    x: Tensor,
    kind: str,
    hx: Sequence[Tensor],
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
) -> list[Tensor]:
    """Runs only if its graph stays with torch."""
    settings = has_biases, num_layers, 0.0, False, bidirectional, False
    results = getattr(torch, kind)(x, hx if kind == "lstm" else hx[0], params, *settings)
    return [y.contiguous() for y in results]


def _results(x: Tensor, _: str, hx: Sequence[Tensor], *others: Any) -> list[Tensor]:
    y = x.new_empty(*x.shape[:2], hx[0].shape[2] * (1 + others[-1]))
    return [y, *(state.new_empty(state.shape) for state in hx)]


def _keep_inputs(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.inputs = inputs


def _no_gradients(ctx: Any, _: Any) -> tuple[Any, ...]:
    """Placeholders for a backward graph, which is traced and then refuses to run."""
    x, _, hx, params, *_ = ctx.inputs
    zeros = ([*map(torch.zeros_like, each)] for each in (hx, params))
    return torch.zeros_like(x), None, *zeros, None, None, None


_whole.register_fake(_results)
_whole.register_autograd(_no_gradients, setup_context=_keep_inputs)


def as_one_op(kind: str, unrolled: Callable[..., Any], *arguments: Any) -> Any:
    x, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first = arguments
    states = list(hx) if kind == "lstm" else [hx]
    is_mixed = torch.is_autocast_enabled("cpu") or x.dtype != params[0].dtype
    if is_mixed or (train and dropout) or states[0].shape[2] != states[-1].shape[2]:
        return unrolled(*arguments)
    x = x.transpose(0, 1) if batch_first else x
    y, *lasts = _whole(x, kind, states, params, has_biases, num_layers, bidirectional)
    return y.transpose(0, 1) if batch_first else y, *lasts

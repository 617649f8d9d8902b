"""Attention, in the form that the compiler fuses into one kernel."""

from __future__ import annotations

from functools import partial
from math import inf
from typing import Any

from ge_mlir.building.values import Operand, Tracer, op, where
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.moves import expanded, positions, reshaped, sliced, swapped, unsqueezed
from ge_mlir.formats.torch.rules.activations import is_masked_out, refuse_training, softmax
from ge_mlir.formats.torch.rules.norms import layer_norm
from ge_mlir.formats.torch.rules.products import linear, product
from ge_mlir.formats.torch.table import Absent, ResultLayout, rule, with_absent
from ge_mlir.tensors.dtypes import DType


def _with_heads(x: Tracer, query: Tracer) -> Tracer:
    """Keys or values, each head repeated for the queries that share it."""
    if x.rank < 3 or x.dims[-3] in (1, query.dims[-3]):
        return x
    *outer, heads, rows, depth = x.shape
    groups = expanded(unsqueezed(x, -3), [*outer, heads, query.size(-3) // heads, rows, depth])
    return reshaped(groups, [*outer, query.size(-3), rows, depth])


def _additive(mask: Tracer, model: Tracer) -> Tracer:
    if mask.dtype is DType.BOOL:
        return where(mask, model.constant(0), model.constant(-inf))
    return mask.to(model.dtype)


@rule("scaled_dot_product_attention", ResultLayout.UNKNOWN)
def _attention(
    query: Tracer,
    key: Tracer,
    value: Tracer,
    attn_mask: Tracer | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: Operand | None = None,
    enable_gqa: bool = False,
) -> Tracer:
    refuse_training(dropout_p)
    if enable_gqa:
        key, value = _with_heads(key, query), _with_heads(value, query)
    q, k, v = query.widened(), key.widened(), value.widened()
    scores = product(q, k, transposes=True) * (q.size(-1) ** -0.5 if scale is None else scale)
    bias = None if attn_mask is None else _additive(attn_mask, q)
    if is_causal:
        is_past = unsqueezed(positions(q, q.size(-2)), 1) >= positions(q, k.size(-2))
        bias = _additive(is_past, q) if bias is None else bias + _additive(is_past, q)
    y = product(softmax(scores if bias is None else scores + bias, -1), v)
    if bias is not None and attn_mask is not None:
        y = where(is_masked_out(bias, -1), 0, y)  # torch gives zeros where softmax gives NaNs
    return y.to(query.dtype)


rule("_scaled_dot_product_flash_attention_for_cpu", ResultLayout.UNKNOWN)(
    with_absent(partial(_attention, enable_gqa=True), Absent("the log-sum-exp of flash attention"))
)


@rule("_native_multi_head_attention", ResultLayout.DENSE)
def _multi_head_attention(
    query: Tracer,
    key: Tracer,
    value: Tracer,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tracer,
    qkv_bias: Tracer,
    proj_weight: Tracer,
    proj_bias: Tracer,
    mask: Tracer | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> list[Tracer | None]:
    def heads(x: Tracer, part: int) -> Tracer:
        rows = part * embed_dim, (part + 1) * embed_dim
        y = linear(x, sliced(qkv_weight, 0, *rows), sliced(qkv_bias, 0, *rows))
        return swapped(reshaped(y, [*x.shape[:2], num_head, embed_dim // num_head]), 1, 2)

    q, k, v = heads(query, 0), heads(key, 1), heads(value, 2)
    scores = product(q, k, transposes=True) * (embed_dim // num_head) ** -0.5
    if mask is not None:
        is_per_key = mask.rank == 2 and mask_type == 1
        scores = where(unsqueezed(mask, 1, 2) if is_per_key else mask, -inf, scores)
    shares = softmax(scores, -1)
    y = linear(reshaped(swapped(product(shares, v), 1, 2), query.shape), proj_weight, proj_bias)
    if not need_weights:
        return [y, None]
    return [y, op(ge.ReduceMean, shares, [1]) if average_attn_weights else shares]


@rule("_transformer_encoder_layer_fwd", ResultLayout.UNKNOWN)
def _encoder_layer(
    x: Tracer,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tracer,
    qkv_bias: Tracer,
    proj_weight: Tracer,
    proj_bias: Tracer,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tracer,
    norm_bias_1: Tracer,
    norm_weight_2: Tracer,
    norm_bias_2: Tracer,
    ffn_weight_1: Tracer,
    ffn_bias_1: Tracer,
    ffn_weight_2: Tracer,
    ffn_bias_2: Tracer,
    mask: Tracer | None = None,
    mask_type: int | None = None,
) -> Tracer:
    def attend(x: Tracer) -> Any:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        return _multi_head_attention(
            x, x, x, embed_dim, num_heads, *weights, mask, False, mask_type=mask_type
        )[0]

    def feed(x: Tracer) -> Tracer:
        hidden = op(ge.GeluV2 if use_gelu else ge.Relu, linear(x, ffn_weight_1, ffn_bias_1))
        return linear(hidden, ffn_weight_2, ffn_bias_2)

    for layer, gamma, beta in (
        (attend, norm_weight_1, norm_bias_1),
        (feed, norm_weight_2, norm_bias_2),
    ):
        if norm_first:
            x = x + layer(layer_norm(x, [embed_dim], gamma, beta, eps))
        else:
            x = layer_norm(x + layer(x), [embed_dim], gamma, beta, eps)
    return x

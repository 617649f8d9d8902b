"""onnxruntime's attention nodes, defined by the ops that fuse into the attention kernel."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import inf

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import (
    all_of,
    as_i64,
    by_definition,
    checked,
    counting,
    cut,
    fixed_size,
    joined_heads,
    number_like,
    rank_of,
    scalar,
    size_of,
    split_heads,
    vector,
    where,
    with_shape,
)
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN
from ge_mlir.formats.onnx.rotary import rotated, rows_at
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.shaping import cast_like, ints

rules = OnnxRules()


def _head_width(x: SSAValue, name: str, heads: int) -> int:
    ge.spec_of(x).dims(3, name)
    size = fixed_size(x, 2)
    fits = heads > 0 and size and not size % heads
    require(fits, f"the last axis of '{name}' to divide into {heads} heads", ge.spec_of(x))
    return size // heads


def _scores(node: OnnxNode, query: SSAValue, key: SSAValue, width: int) -> SSAValue:
    scale = number_like(node.attr("scale", 0.0) or width**-0.5, query)
    return ge.Mul(ge.BatchMatMulV2(query, key, adj_x2=True), scale).y


def _repeated(x: SSAValue, groups: int, heads: int, width: int) -> SSAValue:
    """Keys or values with a head for each of the query's."""
    if groups == heads:
        return x
    each = ge.Expand(ge.Unsqueeze(x, axes=[2]), ints([heads // groups, 1, 1])).y
    return with_shape(each, size_of(x, 0), heads, size_of(x, 2), width)


def _shares(scores: SSAValue, sinks: SSAValue | None) -> SSAValue:
    """The softmax, in which a sink for each head takes a share too."""
    if sinks is None:
        return ge.SoftmaxV2(scores).y
    shape = vector(*(size_of(scores, axis) for axis in range(3)), 1)
    column = ge.BroadcastTo(ge.Reshape(sinks, ints([-1, 1, 1])), shape).y
    return cut(ge.SoftmaxV2(ge.ConcatD([column, scores], concat_dim=3)).y, 3, 1)


@rules.imports(f"{VENDOR_DOMAIN}.GroupQueryAttention")
@by_definition
def _grouped(
    node: OnnxNode,
    query: SSAValue,
    key: SSAValue | None,
    value: SSAValue | None,
    past_key: SSAValue | None,
    past_value: SSAValue | None,
    seqlens_k: SSAValue,
    total_sequence_length: SSAValue,
    cos_cache: SSAValue | None = None,
    sin_cache: SSAValue | None = None,
    position_ids: SSAValue | None = None,
    attention_bias: SSAValue | None = None,
    head_sink: SSAValue | None = None,
    *newer: SSAValue | None,
) -> Sequence[SSAValue]:
    modelled(not newer and not node.attr("qk_output", 0))
    heads, groups = node.attr("num_heads", int), node.attr("kv_num_heads", int)
    require(groups > 0 and not heads % groups, f"'kv_num_heads' to divide {heads}", groups)
    pairs = (key, value), (past_key, past_value), (cos_cache, sin_cache)
    for name, (a, b) in zip(("key", "past_key", "cos_cache"), pairs, strict=True):
        require((a is None) == (b is None), f"'{name}' and the next input, or neither", "one")
    width = _head_width(query, "query", heads + 2 * groups * (key is None))
    if key is None or value is None:
        ends = [0, *((heads + groups * n) * width for n in range(3))]
        query, key, value = (cut(query, 2, *ends[n : n + 2]) for n in range(3))
    slots = counting(0, as_i64(total_sequence_length))
    count, total = size_of(query, 1), size_of(slots, 0)
    query, key, value = map(split_heads, (query, key, value), (heads, groups, groups), [width] * 3)

    last, is_first = as_i64(seqlens_k, -1), ge.Equal(count, total).y
    starts = where(is_first, scalar(0), ge.Sub(ge.Add(last, scalar(1)), count).y)
    fits = all_of(
        ge.GreaterEqual(last, scalar(0)),
        ge.Less(last, total),
        (ge.Equal if past_key is None else ge.GreaterEqual)(starts, scalar(0)),
    )
    expected = "'seqlens_k' to count the new tokens, within 'total_sequence_length'"
    starts = checked(starts, fits, expected)
    positions = ge.Add(ge.Unsqueeze(starts, axes=[1]), counting(0, count)).y

    is_interleaved = node.attr("rotary_interleaved", 0)
    if node.attr("do_rotary", 0):
        require(cos_cache, "'cos_cache' and 'sin_cache' for 'do_rotary'", "none")
        assert cos_cache is not None and sin_cache is not None
        turns = positions
        if position_ids is not None:
            first = cut(as_i64(position_ids, -1), 0, 0, 1)
            turns = where(is_first, ge.Add(first, positions).y, position_ids)
        tables = rows_at(cos_cache, turns), rows_at(sin_cache, turns)
        query, key = (rotated(x, width, *tables, is_interleaved) for x in (query, key))
    if past_key is not None and past_value is not None:
        key = ge.AppendToCache(past_key, key, starts, total).y
        value = ge.AppendToCache(past_value, value, starts, total).y
    keys, values = (_repeated(cut(x, 2, 0, total), groups, heads, width) for x in (key, value))

    scores = _scores(node, query, keys, width)
    if (cap := node.attr("softcap", 0.0)) > 0:
        limit = number_like(cap, scores)
        scores = ge.Mul(ge.Tanh(ge.Div(scores, limit)), limit).y
    if attention_bias is not None:
        scores = ge.Add(scores, attention_bias := cut(attention_bias, 3, 0, total)).y
    last, window = ge.Unsqueeze(last, axes=[1, 2, 3]).y, node.attr("local_window_size", -1)
    if node.attr("smooth_softmax", 0) == 1 and head_sink is None:
        head_sink = number_like(0, scores)
    own = ge.Unsqueeze(positions, axes=[1, 3]).y
    real = ge.Minimum(own, last).y
    is_seen = ge.LessEqual(slots, real if node.attr("causal", 1) else last).y
    # onnxruntime has two kernels, which differ on the rows of padding.
    is_plain, may_see_none = not (cap > 0 or head_sink), window >= 0
    if attention_bias is not None and is_plain:
        wide = ge.Cast(attention_bias, dst_type=DType.F32).y
        is_masked = ge.LessEqual(wide, number_like(float(np.finfo(np.float32).min), wide))
        is_seen, may_see_none = ge.LogicalAnd(is_seen, ge.LogicalNot(is_masked)).y, True
    if window >= 0:
        end = own if is_plain else real
        is_seen = ge.LogicalAnd(is_seen, ge.Greater(slots, ge.Sub(end, scalar(window)))).y
    shares = _shares(where(is_seen, scores, -inf), head_sink)
    shares = where(is_seen, shares, 0) if may_see_none else shares
    y = ge.BatchMatMulV2(shares, values).y
    return joined_heads(y, heads, width), key, value


def _padding(mask: SSAValue, slots: SSAValue) -> SSAValue:
    """Which keys a mask keeps, to broadcast against the scores."""
    require(rank_of(mask) in (1, 2, 3), "'key_padding_mask' of rank 1 to 3", ge.spec_of(mask))
    spread = ge.Unsqueeze(mask, axes=range(1, 5 - rank_of(mask))).y
    if rank_of(mask) == 1:
        return ge.Less(slots, cast_like(spread, slots)).y
    return ge.Greater(spread, number_like(0, mask)).y


@rules.imports(f"{VENDOR_DOMAIN}.MultiHeadAttention")
@by_definition
def _multi_head(
    node: OnnxNode,
    query: SSAValue,
    key: SSAValue | None = None,
    value: SSAValue | None = None,
    bias: SSAValue | None = None,
    key_padding_mask: SSAValue | None = None,
    attention_bias: SSAValue | None = None,
    past_key: SSAValue | None = None,
    past_value: SSAValue | None = None,
    *newer: SSAValue | None,
) -> Sequence[SSAValue]:
    modelled(not newer and key is not None and value is not None)
    assert key is not None and value is not None
    require((past_key is None) == (past_value is None), "both halves of the past", "one")
    heads, is_ready = node.attr("num_heads", int), rank_of(key) == 4
    width = _head_width(query, "query", heads)
    value_width = fixed_size(value, -1) if is_ready else _head_width(value, "value", heads)

    def projected(x: SSAValue, number: int, own_width: int) -> SSAValue:
        start = number * heads * width
        x = x if bias is None else ge.Add(x, cut(bias, 0, start, start + heads * own_width)).y
        return split_heads(x, heads, own_width)

    query = projected(query, 0, width)
    if not is_ready:
        key, value = projected(key, 1, width), projected(value, 2, value_width)
    offset = scalar(0) if past_key is None else size_of(past_key, 2)
    if past_key is not None and past_value is not None:
        key = ge.ConcatD([past_key, key], concat_dim=2).y
        value = ge.ConcatD([past_value, value], concat_dim=2).y
    masks = key_padding_mask, attention_bias
    y = _attended(node, query, key, value, offset, *masks)
    return joined_heads(y, heads, value_width), key, value


def _attended(
    node: OnnxNode,
    query: SSAValue,
    key: SSAValue,
    value: SSAValue,
    offset: SSAValue,
    key_padding_mask: SSAValue | None,
    attention_bias: SSAValue | None,
) -> SSAValue:
    scores, slots = _scores(node, query, key, fixed_size(query, -1)), counting(0, size_of(key, 2))
    penalty = node.attr("mask_filter_value", -10000.0)
    if key_padding_mask is not None:
        is_kept = _padding(key_padding_mask, slots)
        scores = ge.Add(scores, where(is_kept, number_like(0, scores), penalty)).y
    if attention_bias is not None:
        scores = ge.Add(scores, attention_bias).y
    if node.attr("unidirectional", 0) == 1:
        own = ge.Unsqueeze(ge.Add(counting(0, size_of(query, 2)), offset), axes=[1])
        scores = where(ge.LessEqual(slots, own), scores, -inf)
    return ge.BatchMatMulV2(ge.SoftmaxV2(scores), value).y


def _kept_by_index(mask: SSAValue, batch: SSAValue, length: SSAValue) -> SSAValue:
    """A mask of [batch, length], from each row's end, after which may come each row's start."""
    mask, slots = as_i64(mask, -1), counting(0, length)
    starts = cut(
        ge.ConcatD([mask, ge.ZerosLike(mask)], concat_dim=0).y, 0, batch, ge.Add(batch, batch).y
    )
    start, end = (ge.Unsqueeze(x, axes=[1]) for x in (starts, cut(mask, 0, 0, batch)))
    return as_i64(all_of(ge.GreaterEqual(slots, start), ge.Less(slots, end)), 0, 0)


@rules.imports(f"{VENDOR_DOMAIN}.Attention")
@by_definition
def _with_projection(
    node: OnnxNode,
    input: SSAValue,
    weights: SSAValue,
    bias: SSAValue | None = None,
    mask_index: SSAValue | None = None,
    past: SSAValue | None = None,
    attention_bias: SSAValue | None = None,
    *newer: SSAValue | None,
) -> Sequence[SSAValue | None]:
    modelled(not newer and not node.attr("do_rotary", 0))
    modelled(not node.attr("past_present_share_buffer", 0))
    modelled(mask_index is None or rank_of(mask_index) < 4)
    node.ignore("rotary_embedding_dim")
    heads, total = node.attr("num_heads", int), fixed_size(weights, -1)
    sizes = node.attr("qkv_hidden_sizes", ()) or (total // 3,) * 3
    fits = (
        heads > 0 and len(sizes) == 3 and sum(sizes) == total and not any(n % heads for n in sizes)
    )
    require(fits, f"'weights' to divide into three parts of {heads} heads", ge.spec_of(weights))
    projected = ge.BatchMatMulV2(input, weights).y
    projected = projected if bias is None else ge.Add(projected, bias).y
    query, key, value = (
        split_heads(cut(projected, 2, end - size, end), heads, size // heads)
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    )
    offset = scalar(0) if past is None else size_of(past, 3)
    if past is not None:
        key, value = (
            ge.ConcatD([ge.Squeeze(cut(past, 0, n, n + 1), axis=[0]), new], concat_dim=2).y
            for n, new in enumerate((key, value))
        )
    if mask_index is not None and rank_of(mask_index) == 1:
        mask_index = _kept_by_index(mask_index, size_of(input, 0), size_of(key, 2))
    y = _attended(node, query, key, value, offset, mask_index, attention_bias)
    present = ge.Pack([key, value], axis=0, N=2).y if sizes[1] == sizes[2] else None
    return joined_heads(y, heads, sizes[2] // heads), present

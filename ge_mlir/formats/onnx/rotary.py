"""Rotary positions: ONNX's node and onnxruntime's, and the export of GE's op."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.formats.onnx.definitions import (
    as_i64,
    by_definition,
    counting,
    cut,
    fixed_size,
    joined_heads,
    rank_of,
    scalar,
    size_of,
    split_heads,
    where,
)
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.transforms.rewrite.shaping import ints

rules = OnnxRules()


def rows_at(table: SSAValue, positions: SSAValue) -> SSAValue:
    """The rows of a table. A negative position is out of range too."""
    ge.spec_of(table).dims(2, "cos_cache")
    return ge.Gather(table, where(ge.GreaterEqual(positions, scalar(0)), positions, END)).y


def rotated(x: SSAValue, width: int, cos: SSAValue, sin: SSAValue, is_interleaved: int) -> SSAValue:
    """Rotate the start of each head of x, by tables that are [batch, length, pairs]."""
    count = 2 * fixed_size(cos, -1)
    require(count <= width, f"at most {width // 2} columns in 'cos_cache'", count // 2)

    def doubled(table: SSAValue) -> SSAValue:
        table = ge.Unsqueeze(table, axes=[1, -1] if is_interleaved else [1]).y
        return ge.Reshape(ge.ConcatD([table, table], concat_dim=-1), ints([0, 0, 0, count])).y

    start = x if count == width else cut(x, 3, 0, count)
    y = ge.RotaryPositionEmbedding(
        start, doubled(cos), doubled(sin), mode=int(bool(is_interleaved))
    )
    return y.y if count == width else ge.ConcatD([y.y, cut(x, 3, count)], concat_dim=3).y


def _embedded(node: OnnxNode, x: SSAValue, cos: SSAValue, sin: SSAValue, heads: int) -> SSAValue:
    require(rank_of(x) in (3, 4), "'x' to have rank 3 or 4", ge.spec_of(x))
    width, is_flat = fixed_size(x, -1), rank_of(x) == 3
    if is_flat:
        require(heads > 0 and not width % heads, f"'num_heads' to divide {width}", heads)
        x = split_heads(x, heads, width := width // heads)
    count = node.attr("rotary_embedding_dim", 0) or width
    modelled(count == 2 * fixed_size(cos, -1))  # runtimes differ on wider tables
    y = rotated(x, width, cos, sin, node.attr("interleaved", 0))
    return joined_heads(y, heads, width) if is_flat else y


@rules.imports("RotaryEmbedding")
@by_definition
def _standard(
    node: OnnxNode, x: SSAValue, cos: SSAValue, sin: SSAValue, position_ids: SSAValue | None = None
) -> SSAValue:
    if position_ids is not None:
        cos, sin = rows_at(cos, position_ids), rows_at(sin, position_ids)
    ge.spec_of(cos).dims(3, "cos_cache")
    return _embedded(node, x, cos, sin, node.attr("num_heads", 0))


@rules.imports(f"{VENDOR_DOMAIN}.RotaryEmbedding")
@by_definition
def _vendor(
    node: OnnxNode, x: SSAValue, position_ids: SSAValue, cos: SSAValue, sin: SSAValue
) -> SSAValue:
    node.ignore("scale")
    modelled(not node.attr("is_packed_batching", 0))
    if rank_of(position_ids) < 2:
        position_ids = ge.Add(as_i64(position_ids, 1, 1), counting(0, size_of(x, -2))).y
    heads = node.attr("num_heads", 0) or fixed_size(x, -1) // max(2 * fixed_size(cos, -1), 1)
    return _embedded(node, x, rows_at(cos, position_ids), rows_at(sin, position_ids), heads)


@rules.exports(ge.RotaryPositionEmbedding)
def _export_rotary(w: Writer, op: ge.RotaryPositionEmbedding) -> str:
    size = (w.spec(op.x).shape or (None,))[-1]
    require(isinstance(size, int), "a last axis of static size", w.spec(op.x))
    assert isinstance(size, int)
    partners = [n ^ 1 if op.mode else (n + size // 2) % size for n in range(size)]
    signs = [-1 if partner > n else 1 for n, partner in enumerate(partners)]
    turned = w.node("Gather", op.x, w.ints(partners), axis=w.rank(op.x) - 1)
    turned = w.node("Mul", turned, w.constant(signs, w.spec(op.x).dtype))
    return w.node("Add", w.node("Mul", op.x, op.cos), w.node("Mul", turned, op.sin))

"""The ops that write new tokens into a cache."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import all_of, counting, scalar, size_of, vector, where
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.patterns import end_with

rules = OnnxRules()


@rules.imports("TensorScatter")
def _import_scatter(
    node: OnnxNode, cache: SSAValue, update: SSAValue, write_indices: SSAValue | None = None
) -> SSAValue:
    if write_indices is None:
        batch = node.build(ge.Shape, cache, end=1, dtype=DType.I64)
        write_indices = node.build(ge.Fill, batch, node.ints(0))
    attrs = {"axis": node.attr("axis", -2), "mode": node.attr("mode", "linear")}
    return node.build(ge.TensorScatter, cache, update, write_indices, **attrs)


@rules.exports(ge.TensorScatter)
def _export_scatter(w: Writer, op: ge.TensorScatter) -> str:
    is_zero = isinstance(fill := op.starts.owner, ge.Fill) and w.spec(fill.value).ints == (0,)
    starts = None if is_zero else op.starts
    return w.node("TensorScatter", op.cache, op.update, starts, axis=op.axis, mode=op.mode)


@rules.exports(ge.AppendToCache)
def _export_append(w: Writer, op: ge.AppendToCache) -> list[str]:
    """Gather each slot from the cache, the update and one zero, laid end to end."""
    block, axis = Block(arg_types=op.operand_types), w.axis(op.axis, op.cache) % w.rank(op.cache)
    cache, update, starts, length = block.args
    old, new = size_of(cache, axis), size_of(update, axis)
    slots = counting(0, ge.Maximum(old, ge.Cast(length, dst_type=DType.I64)).y)
    steps = ge.Sub(slots, ge.Unsqueeze(starts, axes=[1])).y
    is_old = all_of(ge.Less(steps, scalar(0)), ge.Less(slots, old))
    is_new = all_of(ge.GreaterEqual(steps, scalar(0)), ge.Less(steps, new))
    places = where(is_old, slots, where(is_new, ge.Add(old, steps).y, ge.Add(old, new).y))
    shape = (1 if each == axis else size_of(cache, each) for each in range(w.rank(op.cache)))
    zero = ge.Fill(vector(*shape), ge.Const(0, w.spec(op.cache).dtype))
    whole = ge.ConcatD([cache, update, zero.y], concat_dim=axis)
    end_with(block, ge.GatherV2(whole, places, scalar(axis), batch_dims=1).results)
    return w.inline(block, op.operands)

"""Reductions, softmax, and ops that rank or accumulate along an axis."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.tensors import CODES
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import normal_axis

rules = OnnxRules()

rules.same("GlobalAveragePool", ge.GlobalAveragePool)

_COMBINERS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_REDUCTIONS = [f"Reduce{combiner}" for combiner in _COMBINERS]
_SOFTMAXES = {"Softmax": ge.SoftmaxV2, "LogSoftmax": ge.LogSoftmaxV2, "Hardmax": ge.Hardmax}


@rules.imports(*_REDUCTIONS)
def _import_reduce(node: OnnxNode, x: SSAValue, axes: SSAValue | None = None) -> SSAValue:
    return node.build(
        getattr(ge, node.type),
        x,
        axes or node.ints(node.attr("axes", ())),
        keep_dims=node.attr("keepdims", 1),
        noop_with_empty_axes=node.attr("noop_with_empty_axes", 0),
    )


@rules.imports("GlobalMaxPool")
def _import_global_max(node: OnnxNode, x: SSAValue) -> SSAValue:
    return node.build(ge.ReduceMax, x, node.ints(range(2, node.rank(x))), keep_dims=True)


@rules.exports(*(getattr(ge, type) for type in _REDUCTIONS), ge.ReduceSumD, ge.ReduceMeanD)
def _export_reduce(w: Writer, op: ge.ReduceByOperand | ge.ReduceByAttribute) -> NodeInput:
    return write_reduction(w, op, type(op), op.x)


def write_reduction(
    w: Writer, op: ge.ReduceByOperand | ge.ReduceByAttribute, like: type[ge.Reduce], x: NodeInput
) -> NodeInput:
    """Reduce `x` over the axes of `op`, with ONNX's counterpart of the reduction `like`."""
    type, keepdims = f"Reduce{like.combiner}", None if op.keep_dims else 0
    since = 13 if like.combiner == "Sum" else 18
    is_noop = getattr(op, "noop_with_empty_axes", True)
    if isinstance(op, ge.ReduceByAttribute):
        axes = op.axes
    elif w.constant_of(op.axes) or w.opset < since:
        axes = w.known(op.axes, "axes")
    else:
        flag = 1 if is_noop else None
        return w.node(type, x, w.vector(op.axes), keepdims=keepdims, noop_with_empty_axes=flag)
    if not axes and is_noop:
        if like.keeps_lone_element:
            return x
        w.needs(since, "a reduction over no axes")
        return w.node(type, x, noop_with_empty_axes=1)
    axes = tuple(dict.fromkeys(w.axis(axis, op.x) for axis in axes))
    return w.with_axes(type, x, axes, keepdims=keepdims)


@rules.imports(*_SOFTMAXES)
def _import_softmax(node: OnnxNode, x: SSAValue) -> SSAValue:
    """Import a softmax. Before opset 13, a row was the given axis and all that follow it."""
    axis = node.attr("axis", -1 if node.opset >= 13 else 1)
    axes: Sequence[int] = [axis]
    if node.opset < 13:
        axes = range(axis, 0) if axis < 0 else range(normal_axis(axis, node.rank(x)), node.rank(x))
    return node.build(_SOFTMAXES[node.type], x, axes=axes)


@rules.exports(ge.SoftmaxLike)
def _export_softmax(w: Writer, op: ge.SoftmaxLike) -> str:
    type = next(type for type, cls in _SOFTMAXES.items() if isinstance(op, cls))
    source = op.operands[0]
    x, axes = w.cast(source, w.spec(op.results[0]).dtype), op.row_axes or sorted(op.axes)
    if w.opset >= 13 and len(axes) == 1:
        return w.node(type, x, axis=op.axes[0])
    if w.opset < 13 and list(axes) == list(range(axes[0], w.spec(source).rank or 0)):
        return w.node(type, x, axis=axes[0])
    require(type != "Hardmax", "axes that ONNX's Hardmax can take", list(op.axes))
    shifted = w.node("Sub", x, w.with_axes("ReduceMax", x, axes))
    powers = w.node("Exp", shifted)
    total = w.with_axes("ReduceSum", powers, axes)
    if type == "Softmax":
        return w.node("Div", powers, total)
    return w.node("Sub", shifted, w.node("Log", total))


@rules.exports(ge.HardMax)
def _export_hard_max(w: Writer, op: ge.HardMax) -> str:
    w.needs(0 if op.axis in (-1, (w.spec(op.x).rank or 0) - 1) else 13, "an inner axis")
    return w.node("Hardmax", op.x, axis=w.axis(op.axis, op.x))


@rules.imports("ArgMax", "ArgMin")
def _import_arg_extreme(node: OnnxNode, x: SSAValue) -> SSAValue:
    return node.build(
        ge.ArgMaxV2 if node.type == "ArgMax" else ge.ArgMin,
        x,
        node.ints(node.attr("axis", 0), DType.I32),
        keep_dims=node.attr("keepdims", 1),
        select_last_index=node.attr("select_last_index", 0),
    )


def _as_index(w: Writer, indices: str, like: SSAValue) -> str:
    dtype = w.spec(like).dtype
    return indices if dtype is DType.I64 else w.node("Cast", indices, to=CODES[dtype])


@rules.exports(ge.ArgExtreme)
def _export_arg_extreme(w: Writer, op: ge.ArgExtreme) -> str:
    w.needs(12 * op.select_last_index, "'select_last_index'")
    indices = w.node(
        "ArgMax" if isinstance(op, ge.ArgMaxV2) else "ArgMin",
        op.x,
        axis=w.axis(w.known(op.dimension, "dimension")[0], op.x),
        keepdims=op.keep_dims,
        select_last_index=op.select_last_index or None,
    )
    return _as_index(w, indices, op.y)


@rules.imports("TopK")
def _import_top_k(node: OnnxNode, x: SSAValue, k: SSAValue | None = None) -> Sequence[SSAValue]:
    # Unsorted, the order is the runtime's own, and folding would set it.
    modelled(node.attr("sorted", 1))
    return node.build_all(
        ge.TopK,
        2,
        x,
        k or node.ints([node.attr("k", int)]),
        dim=node.attr("axis", -1),
        largest=node.attr("largest", 1),
        indices_dtype=DType.I64,
    )


@rules.exports(ge.TopKV2)
def _export_top_k(w: Writer, op: ge.TopKV2) -> list[str]:
    w.needs(0 if op.largest else 11, "the smallest elements")
    k, count = (w.vector(op.k), None) if w.opset >= 10 else (None, w.known(op.k, "k")[0])
    w.needs(10 if count == 0 else 0, "a 'k' of 0")
    axis, largest = w.axis(op.dim, op.x), None if op.largest else 0
    values, indices = w.nodes("TopK", 2, op.x, k, k=count, axis=axis, largest=largest)
    return [values, _as_index(w, indices, op.indices) if w.wants(op.indices) else indices]


@rules.imports("CumSum", "CumProd")
def _import_cumulative(node: OnnxNode, x: SSAValue, axis: SSAValue) -> SSAValue:
    cls = ge.Cumsum if node.type == "CumSum" else ge.Cumprod
    return node.build(
        cls, x, axis, exclusive=node.attr("exclusive", 0), reverse=node.attr("reverse", 0)
    )


@rules.exports(ge.Cumulative)
def _export_cumulative(w: Writer, op: ge.Cumulative) -> str:
    type = "CumSum" if isinstance(op, ge.Cumsum) else "CumProd"
    return w.node(type, op.x, op.axis, exclusive=op.exclusive or None, reverse=op.reverse or None)

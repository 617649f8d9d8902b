"""LSTM, GRU and RNN, and onnxruntime's LSTM on quantised weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.building.arrays import merge, moveaxis, reshape, transpose, unsqueeze
from ge_mlir.building.recurrent import by_gate, through_time
from ge_mlir.building.values import Tracer, op, ops
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_tracing
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN, pb
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

rules = OnnxRules()

_CLASSES: dict[str, type[ge.RecurrentLayer]] = {
    "LSTM": ge.CommonLSTM,
    "GRU": ge.CommonGRU,
    "RNN": ge.OnnxRNN,
}


def _attributes(node: OnnxNode, cls: type[ge.GeOp], hidden: object) -> dict[str, Any]:
    """`hidden` is the size that the weights imply."""
    hidden = node.attr("hidden_size", 0) or hidden
    modelled(isinstance(hidden, int))
    names = node.unread.pop("activations", pb.AttributeProto()).strings
    flags = cls.prototype.attrs.keys() & {"input_forget", "linear_before_reset"}
    return {
        "hidden_size": hidden,
        "direction": node.attr("direction", "forward"),
        "activations": [name.decode(errors="replace") for name in names],
        "activation_alpha": node.attr("activation_alpha", []),
        "activation_beta": node.attr("activation_beta", []),
        "clip": node.attr("clip", -1.0),
    } | {name: node.attr(name, 0) for name in flags}


def _last_size(spec: Spec) -> object:
    return (spec.shape or (None,))[-1]


@rules.imports(*_CLASSES)
def _import_layer(
    node: OnnxNode, x: SSAValue, w: SSAValue, r: SSAValue, *others: SSAValue | None
) -> Sequence[SSAValue]:
    modelled(not node.attr("layout", 0))
    cls = _CLASSES[node.type]
    attributes = _attributes(node, cls, _last_size(node.spec(r)))
    return node.build_all(cls, node.needed_outputs, x, w, r, *others, **attributes)


@by_tracing
def _batch_first(
    node: OnnxNode, x: Tracer, w: Tracer, r: Tracer, *others: Tracer | None
) -> list[Tracer]:
    modelled(node.attr("layout", 0) == 1)
    cls = _CLASSES[node.type]
    swapped = [
        moveaxis(each, 0, 1) if each is not None and index in (0, 5, 6) else each
        for index, each in enumerate((x, w, r, *others))
    ]
    count = len(cls.prototype.outputs)
    y, *states = ops(cls, count, *swapped, **_attributes(node, cls, _last_size(r.spec)))
    return [moveaxis(y, 2, 0), *(moveaxis(state, 0, 1) for state in states)]


for _type in _CLASSES:
    rules.imports_otherwise(_type)(_batch_first)


@rules.exports(ge.RecurrentLayer)
def _export_layer(w: Writer, op: ge.RecurrentLayer) -> list[str]:
    type = next(name for name, cls in _CLASSES.items() if isinstance(op, cls))
    fields, inputs = op.prototype.attrs.items(), op.by_port(op.operands)
    attributes = {name: field.read(op) for name, field in fields if field.read(op) != field.default}
    inputs[4] = op.sequence_lens and w.cast(op.sequence_lens, DType.I32)
    return w.nodes(type, len(op.results), *inputs, **attributes)


@rules.imports(f"{VENDOR_DOMAIN}.DynamicQuantizeLSTM")
@by_tracing
def _quantized_lstm(
    node: OnnxNode,
    x: Tracer,
    w: Tracer,
    r: Tracer,
    b: Tracer | None,
    sequence_lens: Tracer | None,
    initial_h: Tracer | None,
    initial_c: Tracer | None,
    p: Tracer | None,
    w_scale: Tracer,
    w_zero_point: Tracer,
    r_scale: Tracer,
    r_zero_point: Tracer,
) -> list[Tracer]:
    """x is multiplied as integers. h is rounded as it would be, and multiplies r as floats."""
    attributes = _attributes(node, ge.CommonLSTM, r.spec.dims(3, "r")[1])
    layer, hidden = (
        ge.CommonLSTM.untyped(x.ssa, w.ssa, r.ssa, **attributes),
        attributes["hidden_size"],
    )
    layer.operands = []
    count, _, columns = w.spec.dims(3, "w")
    require(columns == 4 * hidden, f"'w' to have {4 * hidden} columns", w.spec)

    def by_column(table: Tracer) -> Tracer:
        table = unsqueeze(table, 1) if table.rank == 1 else table
        return op(ge.BroadcastTo, table, [count, columns])

    codes, scale, zero = ops(ge.DynamicQuantizeLinear, 3, merge(x, 0, 2))
    matrix = transpose(merge(by_gate(transpose(w, 0, 2, 1), hidden), 0, 3), 1, 0)
    zeros, scales = (merge(by_gate(by_column(t), hidden)) for t in (w_zero_point, w_scale))
    sums = op(ge.MatMulInteger, codes, matrix, zero, zeros).to(x.dtype) * (scale * scales)
    steps = transpose(r, 0, 2, 1).to(x.dtype) - unsqueeze(by_column(r_zero_point), 2).to(x.dtype)
    others = steps * unsqueeze(by_column(r_scale), 2), b, sequence_lens, initial_h, initial_c, p
    sums = reshape(sums, [*x.shape[:2], sums.size(1)])
    return through_time(layer, sums, *others, rounds_state=True)

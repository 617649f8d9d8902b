"""Forms of common nodes that their own ops do not take. Each is defined by other ops."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ge_mlir.building.arrays import along, concat, full, reduced, scatter
from ge_mlir.building.values import Tracer, op, where
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_definition, by_tracing
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import Unmodelled, modelled
from ge_mlir.formats.onnx.shapes import random_op
from ge_mlir.formats.onnx.tensors import CODES, DTYPES
from ge_mlir.tensors.dtypes import DType

rules = OnnxRules()


@by_tracing
def _narrow_cast(node: OnnxNode, input: Tracer, like: Tracer | None = None) -> Tracer:
    """To or from a type of under 8 bits, or an 8-bit float."""
    target = DTYPES.get(node.attr("to", int)) if like is None else like.dtype
    saturates, x = bool(node.attr("saturate", 1)), input
    node.ignore("round_mode")
    if target is None:
        raise Unmodelled
    if x.dtype.is_storage:
        x = op(ge.DequantizeLinear, x, x.constant(1, DType.F32))
    if not target.is_storage:
        return x.to(target)
    modelled(x.dtype is not DType.F64 or target.is_integer)  # it would be rounded twice
    if target.is_integer:
        low, high = target.bounds
        if x.dtype.is_float and not input.dtype.is_integer:
            # onnxruntime rounds, away from 0 at a tie. ONNX's tests give 0 for what does not fit.
            x = op(ge.Sign, x := x.widened()) * op(ge.Floor, op(ge.Abs, x) + 0.5)
            x = where((x >= low) & (x <= high), x, 0)
        x = (x.to(DType.I64) - low) % (high - low + 1) + low
    return op(ge.QuantizeLinear, x.to(DType.F32), output_dtype=str(target), saturate=saturates)


@by_tracing
def _scatter_mean(node: OnnxNode, data: Tracer, indices: Tracer, updates: Tracer) -> Tracer:
    modelled(node.attr("reduction", "none") == "mean" and data.dtype is not DType.BOOL)
    cls = ge.TensorScatterUpdate if node.type == "ScatterND" else ge.ScatterElements
    axis = {"axis": node.attr("axis", 0)} if cls is ge.ScatterElements else {}
    wide = DType.I64 if data.dtype.is_integer and data.dtype.size < 8 else data.widened().dtype
    sums, counts = (
        op(cls, old, indices, new, reduction="add", **axis)
        for old, new in (
            (data.to(wide), updates.to(wide)),
            (full(data, data.shape, 1, wide), full(data, updates.shape, 1, wide)),
        )
    )
    return op(ge.Div if wide.is_float else ge.FloorDiv, sums, counts).to(data.dtype)


@by_definition
def _seeded_random(node: OnnxNode, input: SSAValue | None = None) -> SSAValue:
    """A seed stands for a runtime's own sequence. It is written back, and has no effect here."""
    node.ignore("seed")
    cls, attributes = random_op(node, ge.spec_of(input).dtype if input else None)
    return cls(*filter(None, [input]), **attributes).results[0]


for _types, _rule in (
    ("Cast CastLike", _narrow_cast),
    ("ScatterElements ScatterND", _scatter_mean),
    ("RandomUniform RandomUniformLike RandomNormal RandomNormalLike", _seeded_random),
):
    for _type in _types.split():
        rules.imports_otherwise(_type)(_rule)


@rules.imports("Bernoulli")
@by_tracing
def _bernoulli(node: OnnxNode, input: Tracer) -> Tracer:
    node.ignore("seed")
    modelled((dtype := DTYPES.get(node.attr("dtype", CODES[input.dtype]))) and not dtype.is_storage)
    chances = input.widened()
    return (op(ge.RandomUniformLike, chances, dtype=chances.dtype) < chances).to(dtype)


@rules.imports_otherwise("Dropout")
@by_tracing
def _dropout(
    node: OnnxNode, data: Tracer, ratio: Tracer | None = None, training_mode: Tracer | None = None
) -> list[Tracer]:
    modelled(node.opset >= 10)  # before, the mask held floats
    node.ignore("ratio", "seed")
    if training_mode is None:
        return [data, full(data, data.shape, 1, DType.BOOL)]
    x = data.widened()
    share = where(training_mode, x.constant(0.5) if ratio is None else ratio.to(x.dtype), 0)
    is_kept = op(ge.RandomUniformLike, x, dtype=x.dtype) >= share
    return [(x * is_kept.to(x.dtype) / (1 - share)).to(data.dtype), is_kept]


@rules.imports_otherwise("Pad")
@by_tracing
def _pad_computed_axes(
    node: OnnxNode,
    data: Tracer,
    pads: Tracer | None = None,
    fill: Tracer | None = None,
    axes: Tracer | None = None,
) -> Tracer:
    if pads is None or axes is None:
        raise Unmodelled
    places = axes.to(DType.I64) % data.rank
    amounts = scatter(full(pads, [2 * data.rank], 0), concat([places, places + data.rank]), pads, 0)
    mode = node.attr("mode", "constant")
    modelled(
        mode in ge.PadV3.prototype.attrs["mode"].choices and (fill is None or fill.spec.size == 1)
    )
    return op(ge.PadV3, data, amounts, fill, mode=mode, paddings_contiguous=False)


@rules.imports_otherwise("BatchNormalization")
@by_tracing
def _training_norm(
    node: OnnxNode, x: Tracer, scale: Tracer, b: Tracer, input_mean: Tracer, input_var: Tracer
) -> list[Tracer]:
    modelled(node.attr("training_mode", 0) and x.rank > 1)
    momentum, axes, wide = node.attr("momentum", 0.9), (0, *range(2, x.rank)), x.widened()
    mean = reduced(ge.ReduceMean, wide, *axes)
    centred = wide - along(mean, 1, x.rank)
    variance = reduced(ge.ReduceMean, centred * centred, *axes)
    factor = scale * op(ge.Rsqrt, variance + node.attr("epsilon", 1e-5))
    y = centred * along(factor, 1, x.rank) + along(b, 1, x.rank)
    pairs = (input_mean, mean), (input_var, variance)
    return [y.to(x.dtype), *((a * momentum + new * (1 - momentum)).to(a.dtype) for a, new in pairs)]

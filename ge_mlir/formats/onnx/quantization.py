"""The quantisation ops that have a class of their own, ONNX's and onnxruntime's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.quantization import check_scale
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.passthrough import composite
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN, pb
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.tensors import CODES, DTYPES, proto_of_spec
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType, DTypes

rules = OnnxRules()

_PER_AXIS_SINCE = 13
_CODES_SINCE = {
    **dict.fromkeys((DType.F8E4M3, DType.F8E5M2), 19),
    **dict.fromkeys((DType.I16, DType.U16, DType.I4, DType.U4), 21),
    DType.F4E2M1: 23,
    **dict.fromkeys((DType.I2, DType.U2), 25),
}


@rules.imports("QuantizeLinear", "DequantizeLinear")
def _import_quantization(
    node: OnnxNode, x: SSAValue, scale: SSAValue, zero_point: SSAValue | None = None
) -> SSAValue:
    return node.build(
        getattr(ge, node.type), x, scale, zero_point, **_attributes(node, x, scale, zero_point)
    )


@rules.imports(f"{VENDOR_DOMAIN}.QuantizeLinear", f"{VENDOR_DOMAIN}.DequantizeLinear")
def _import_vendor_quantization(
    node: OnnxNode, x: SSAValue, scale: SSAValue, zero_point: SSAValue | None = None
) -> Sequence[SSAValue | None]:
    """onnxruntime's quantiser writes these for types that the model's opset lacks."""
    cls, attrs = getattr(ge, node.type), _attributes(node, x, scale, zero_point)
    return composite(node, (x, scale, zero_point), lambda *inputs: cls(*inputs, **attrs).y)


def _attributes(
    node: OnnxNode, x: SSAValue, scale: SSAValue, zero_point: SSAValue | None
) -> dict[str, Any]:
    attrs = {"axis": node.attr("axis", 1), "block_size": node.attr("block_size", 0)}
    if code := node.attr("output_dtype", 0):
        modelled(code in DTYPES)
        family = DTypes.QUANTIZED if node.type == "QuantizeLinear" else DTypes.SCALE
        expected = f"'output_dtype' to be {family.description}"
        require(DTYPES[code] in family.members, expected, DTYPES[code])
        attrs["output_dtype"] = DTYPES[code].mlir_name
    dtype = node.spec(scale).dtype
    require(dtype.is_float or dtype is DType.I32, "a scale of floats", node.spec(scale))
    if node.type == "QuantizeLinear":
        modelled(node.attr("precision", 0) in (0, CODES[dtype]))
        attrs["saturate"] = node.attr("saturate", 1)
    elif zero_point is not None:
        _require_zero_like(node.spec(x).dtype, node.spec(zero_point).dtype)
    check_scale(scale, "scale", divides=node.type == "QuantizeLinear")
    return attrs


def _require_zero_like(codes: DType, zero: DType) -> None:
    require(zero is codes, f"'zero_point' to hold {codes}, as 'x' does", zero)


@rules.exports(ge.Quantization)
def _export_quantization(w: Writer, op: Any) -> str:
    is_quantize = isinstance(op, ge.QuantizeLinear)
    source, result = w.spec(op.x).dtype, w.spec(op.y).dtype
    codes, real = (result, source) if is_quantize else (source, result)
    w.needs(_CODES_SINCE.get(codes, 0), f"codes of {codes}")
    if any(w.spec(each).rank and w.spec(each).shape != (1,) for each in op.operands[1:]):
        w.needs(_PER_AXIS_SINCE * (w.spec(op.operands[1]).is_static), "a scale for each slice")
    scale, zero_point, stated = op.scale, op.zero_point, DType.named(op.output_dtype or "")
    if zero_point is not None and not is_quantize:
        _require_zero_like(codes, w.spec(zero_point).dtype)
    if scale is None:
        shape = w.spec(zero_point).static_shape if zero_point else ()
        scale = w.node("Expand", w.constant(1, real), w.ints(shape)) if shape else w.number(1, op.x)
    elif (dtype := w.spec(scale).dtype) is not DType.F32 or real.size == 2:
        w.needs(19 if real is dtype else 23, f"a scale of {dtype} for {real}")
    is_implied = zero_point is not None if is_quantize else stated is w.spec(op.scale).dtype
    return w.node(
        op.name.removeprefix("ge."),
        op.x,
        scale,
        zero_point,
        axis=None if op.axis == 1 or w.opset < _PER_AXIS_SINCE else op.axis,
        block_size=op.block_size or None,
        output_dtype=CODES[stated] if stated and not is_implied else None,
        saturate=0 if is_quantize and codes.is_float and not op.saturate else None,
    )


@rules.imports("DynamicQuantizeLinear")
def _import_dynamic(node: OnnxNode, x: SSAValue) -> Sequence[SSAValue]:
    return node.build_all(ge.DynamicQuantizeLinear, 3, x)


@rules.exports(ge.DynamicQuantizeLinear)
def _export_dynamic(w: Writer, op: ge.DynamicQuantizeLinear) -> list[str]:
    return w.nodes("DynamicQuantizeLinear", 3, op.x)


rules.same("MatMulInteger", ge.MatMulInteger)


@rules.imports(f"{VENDOR_DOMAIN}.MatMulNBits", f"{VENDOR_DOMAIN}.GatherBlockQuantized")
def _import_block_op(
    node: OnnxNode, first: SSAValue, second: SSAValue, scales: SSAValue, *others: SSAValue | None
) -> SSAValue:
    cls = getattr(ge, node.type)
    modelled(not node.attr("weight_prepacked", 0))
    check_scale(scales, "scales")
    attrs = {
        name: node.attr(name, field.default if isinstance(field.default, int) else int)
        for name, field in cls.prototype.attrs.items()
    }
    return node.build(cls, first, second, scales, *others, **attrs)


@rules.exports(ge.MatMulNBits, ge.GatherBlockQuantized)
def _export_block_op(w: Writer, op: ge.GeOp) -> str:
    attrs = {name: field.read(op) for name, field in op.prototype.attrs.items()}
    # Older releases of onnxruntime lack these two attributes.
    late = "bits" if isinstance(op, ge.GatherBlockQuantized) else "accuracy_level"
    attrs[late] = attrs[late] if late in op.properties else None
    if w.wants(y := op.results[0]):  # ONNX cannot infer it
        w.value_info.append(pb.ValueInfoProto(name=w.names[y], type=proto_of_spec(w.spec(y))))
    return w.vendor_node(op.name.removeprefix("ge."), op, **attrs)

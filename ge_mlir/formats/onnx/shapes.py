"""Constants, views, and ops that make tensors from sizes."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.tensors import CODES, DTYPES
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType, DTypes

rules = OnnxRules()

rules.same("Identity", ge.Identity)
rules.same("Flatten", ge.Flatten, axis=("axis", 1))
rules.same("Reshape", ge.Reshape, allowzero=("allowzero", 0))
rules.same("Tile", ge.Tile)

_LITERALS = {
    "value_float": (float, DType.F32),
    "value_floats": (list, DType.F32),
    "value_int": (int, DType.I64),
    "value_ints": (tuple, DType.I64),
}


@rules.imports("Constant")
def _import_constant(node: OnnxNode) -> SSAValue:
    require(len(node.unread) == 1, "1 attribute that holds the value", len(node.unread))
    (name,) = node.unread
    if name in _LITERALS:
        kind, dtype = _LITERALS[name]
        return node.constant(node.attr(name, kind), dtype)
    modelled(name == "value")
    return node.add_constant(node.tensor_attr(name))


@rules.imports("Dropout")
def _import_dropout(
    node: OnnxNode, x: SSAValue, ratio: SSAValue | None = None, training: SSAValue | None = None
) -> SSAValue:
    modelled(node.opset >= 7 and (training is None or not any(node.known(training))))
    node.ignore("ratio", "seed")
    return node.build(ge.Identity, x)


@rules.exports(ge.TensorMove)
def _export_copy(w: Writer, op: ge.TensorMove) -> NodeInput:
    return op.x


@rules.exports(ge.Flatten)
def _export_flatten(w: Writer, op: ge.Flatten) -> str:
    return w.node("Flatten", op.x, axis=w.axis(op.axis, op.x) if op.axis < 0 else op.axis)


@rules.exports(ge.Reshape)
def _export_reshape(w: Writer, op: ge.Reshape) -> str:
    if (op.axis, op.num_axes) != (0, -1):
        w.rank(op.y)
        sizes = [dim if isinstance(dim, int) else -1 for dim in w.spec(op.y).shape or ()]
        fits = sizes.count(-1) <= 1 and 0 not in sizes
        require(fits, "a result with no empty axis and at most one of unknown size", op.y.type)
        return w.reshape(op.x, sizes)
    ints = w.spec(op.shape).ints
    allowzero = op.allowzero and (w.opset >= 14 or ints is None or 0 in ints)
    w.needs(14 * allowzero, "'allowzero'")
    return w.node("Reshape", op.x, w.vector(op.shape), allowzero=allowzero or None)


@rules.imports("Squeeze")
def _import_squeeze(node: OnnxNode, x: SSAValue, axes: SSAValue | None = None) -> SSAValue:
    if node.opset >= 13:
        known = (axes and node.spec(axes).ints) or ()
        distinct = _distinct(node, x, known)
        axes = node.ints(distinct) if distinct != known else axes and _vector(node, axes)
        return node.build(ge.SqueezeV3, x, axes)
    return node.build(ge.Squeeze, x, axis=_distinct(node, x, node.attr("axes", ())))


def _distinct(node: OnnxNode, x: SSAValue, axes: tuple[int, ...]) -> tuple[int, ...]:
    """The axes without repeats, which runtimes allow."""
    rank = node.spec(x).rank or 0
    return tuple({axis + rank * (axis < 0): axis for axis in axes}.values())


@rules.imports("Expand")
def _import_expand(node: OnnxNode, x: SSAValue, shape: SSAValue) -> SSAValue:
    return node.build(ge.Expand, x, _vector(node, shape))


@rules.imports("Unsqueeze")
def _import_unsqueeze(node: OnnxNode, x: SSAValue, axes: SSAValue | None = None) -> SSAValue:
    if node.opset >= 13:
        return node.build(ge.UnsqueezeV3, x, axes and _vector(node, axes))
    return node.build(ge.Unsqueeze, x, axes=node.attr("axes", tuple))


def _vector(node: OnnxNode, axes: SSAValue) -> SSAValue:
    """The axes as a vector. A scalar, which runtimes allow, must be known, to save a node."""
    return node.ints(node.known(axes)) if node.spec(axes).rank == 0 else axes


@rules.exports(ge.Squeeze, ge.SqueezeV3, ge.Unsqueeze, ge.UnsqueezeV3, ge.ExpandDims)
def _export_unit_axes(w: Writer, op: ge.View) -> NodeInput:
    removes = isinstance(op, ge.Squeeze | ge.SqueezeV3)
    type = "Squeeze" if removes else "Unsqueeze"
    if len(op.operands) == 1:
        axes = next((field.read(op) for field in op.prototype.attrs.values()), ())
    elif w.opset >= 13 and not w.constant_of(op.operands[1]):
        return w.node(type, op.x, w.vector(op.operands[1]))
    else:
        axes = w.known(op.operands[1], "axes")
    axes = [w.axis(axis, op.x if removes else op.y) for axis in axes]
    return w.with_axes(type, op.x, axes) if axes or removes else op.x


@rules.imports("Shape")
def _import_shape(node: OnnxNode, x: SSAValue) -> SSAValue:
    start, end = node.attr("start", 0), node.optional_attr("end", int)
    return node.build(ge.Shape, x, dtype=DType.I64, start=start, end=end)


@rules.imports("Size")
def _import_size(node: OnnxNode, x: SSAValue) -> SSAValue:
    return node.build(ge.Size, x, dtype=DType.I64)


@rules.exports(ge.Shape, ge.Size)
def _export_measure(w: Writer, op: ge.Shape | ge.Size) -> str:
    if isinstance(op, ge.Size):
        y = w.node("Size", op.x)
    else:
        w.needs(0 if (op.start, op.end) == (0, None) else 15, "a part of a shape")
        y = w.node("Shape", op.x, start=op.start or None, end=op.end)
    return y if op.target is DType.I64 else w.node("Cast", y, to=CODES[op.target])


@rules.imports("ConstantOfShape")
def _import_fill(node: OnnxNode, dims: SSAValue) -> SSAValue:
    given = node.tensor_attr("value") if "value" in node.unread else ge.Const(0, DType.F32)
    require(given.spec.size == 1, "'value' to hold one element", given.spec)
    return node.build(ge.Fill, dims, node.constant(given.array().reshape(()), given.spec.dtype))


def _filled(w: Writer, shape: NodeInput, value: ge.Const) -> str:
    if w.opset < (20 if value.spec.dtype is DType.BF16 else 9):
        return w.node("Expand", w.scalar(value.y), shape)
    data, code = value.array().tobytes(), CODES[value.spec.dtype]
    return w.node(
        "ConstantOfShape", shape, value=pb.TensorProto(dims=[1], data_type=code, raw_data=data)
    )


@rules.exports(ge.Fill)
def _export_fill(w: Writer, op: ge.Fill) -> str:
    if constant := w.constant_of(op.value):
        return _filled(w, w.vector(op.dims), constant)
    return w.node("Expand", w.scalar(op.value), w.vector(op.dims))


@rules.exports(ge.FillLike)
def _export_fill_like(w: Writer, op: ge.FillLike) -> str:
    spec = w.spec(op.x)
    shape = w.ints(spec.static_shape) if spec.is_static else w.node("Shape", op.x)
    return _filled(w, shape, ge.Const(op.fill, spec.dtype))


@rules.exports(ge.Expand, ge.Tile)
def _export_repeat(w: Writer, op: ge.Expand | ge.Tile) -> str:
    return w.node("Tile" if isinstance(op, ge.Tile) else "Expand", op.x, w.vector(op.operands[1]))


@rules.imports("Range")
def _import_range(node: OnnxNode, start: SSAValue, limit: SSAValue, delta: SSAValue) -> SSAValue:
    modelled(node.attr("stash_type", 1) == 1)
    return node.build(ge.Range, start, limit, delta)


@rules.exports(ge.Range)
def _export_range(w: Writer, op: ge.Range) -> str:
    w.needs(27 if w.spec(op.y).dtype in HALVES else 0, "a Range of 16-bit floats")
    # Runtimes take a computed vector of one element, and reshaping it would add a node.
    start, limit, delta = (w.scalar(v) if w.constant_of(v) else v for v in op.operands)
    if not op.is_closed:
        return w.node("Range", start, limit, delta)
    if not (dtype := w.spec(op.y).dtype).is_float:
        # One past the limit may be more than a narrow type holds.
        start, limit, delta = (w.cast(v, DType.I64) for v in (start, limit, delta))
        beyond = w.node("Add", limit, w.node("Sign", delta))
        return w.name(w.cast(w.node("Range", start, beyond, delta), dtype))
    steps = w.node("Floor", w.node("Div", w.node("Sub", limit, start), delta))
    beyond = w.node("Mul", w.node("Add", steps, w.number(0.5, op.y)), delta)
    return w.node("Range", start, w.node("Add", start, beyond), delta)


def random_op(node: OnnxNode, given: DType | None) -> tuple[type[ge.GeOp], dict[str, Any]]:
    """The op for a random node whose input has this type, and that op's attributes."""
    cls = ge.OnnxRandomUniform if node.type == "RandomUniform" else getattr(ge, node.type)
    dtype = DTYPES.get(node.attr("dtype", CODES[given or DType.F32]))
    modelled(dtype in DTypes.FLOAT.members)
    return cls, {"dtype": dtype} | {
        name: node.attr(name, tuple if name == "shape" else field.default)
        for name, field in cls.prototype.attrs.items()
        if name != "dtype"
    }


@rules.imports("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike")
def _import_random(node: OnnxNode, x: SSAValue | None = None) -> SSAValue:
    cls, attributes = random_op(node, node.spec(x).dtype if x else None)
    return node.build(cls, *filter(None, [x]), **attributes)


@rules.exports(ge.Random)
def _export_random(w: Writer, op: ge.Random) -> str:
    attrs = {name: field.read(op) for name, field in op.prototype.attrs.items()}
    attrs["dtype"] = CODES[w.spec(op.y).dtype]
    return w.node(op.name.removeprefix("ge.").removeprefix("Onnx"), *op.operands, **attrs)


@rules.exports(ge.RandomUniform, ge.RandomStandardNormal)
def _export_standard_random(w: Writer, op: ge.RandomUniform | ge.RandomStandardNormal) -> str:
    type = "RandomUniformLike" if isinstance(op, ge.RandomUniform) else "RandomNormalLike"
    like = w.node("ConstantOfShape", w.vector(op.shape))
    return w.node(type, like, dtype=CODES[w.spec(op.y).dtype])

"""Nodes that quantise and compute at once, such as QLinearConv. Each becomes a `ge.Composite`.

A definition rounds where onnxruntime's kernel does, so that the two give the same integers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from math import prod
from typing import NamedTuple, TypeVar

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.integer_products import check_table
from ge_mlir.dialects.ge.matmul import check_bias
from ge_mlir.dialects.ge.quantization import check_scale, is_single
from ge_mlir.formats.onnx.definitions import rank_of
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.passthrough import composite
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.windows import convolution_attributes, pool_of, unshifted
from ge_mlir.support.errors import require
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import broadcast, normal_axis
from ge_mlir.transforms.rewrite.shaping import ints, with_trailing_axes

Definition = TypeVar("Definition", bound=Callable[..., SSAValue])

rules = OnnxRules()


def _defines(*types: str, domain: str = f"{VENDOR_DOMAIN}.") -> Callable[[Definition], Definition]:
    """Import these nodes by a definition, which takes the node and stand-ins for its inputs.

    Its parameters name the inputs in messages, and tell which are scales.
    """

    def register(define: Definition) -> Definition:
        def rule(node: OnnxNode, *inputs: SSAValue | None) -> Sequence[SSAValue | None]:
            named = signature(define).bind(node, *inputs).arguments
            repeated = [("x_scale", scale) for scale in named.get("parts", ())[1::3]]
            for name, value in (*named.items(), *repeated):
                if name.endswith("_scale") and value is not None:
                    spec = node.spec(value)
                    require(spec.dtype in DTypes.SCALE.members, f"'{name}' to hold floats", spec)
                    check_scale(value, name, divides=name == "y_scale")
            return composite(node, inputs, partial(define, node))

        rule.__signature__ = signature(define)  # type: ignore[attr-defined]
        rules.imports(*(domain + type for type in types))(rule)
        return define

    return register


def _float(x: SSAValue) -> SSAValue:
    return x if ge.spec_of(x).dtype is DType.F32 else ge.Cast(x, dst_type=DType.F32).y


def _constant(number: float) -> SSAValue:
    return ge.Const(number, DType.F32).y


def _single(x: SSAValue, name: str) -> SSAValue:
    """A scale or a zero point that must be one number, with rank 0."""
    spec = ge.spec_of(x)
    require(not differ(spec.size, 1), f"'{name}' to be one number", spec)
    return x if spec.rank == 0 else ge.Reshape(x, ints(())).y


def _each(scale: SSAValue, name: str, codes: SSAValue, axis: int, trailing: int) -> SSAValue:
    """The scale of an operand of a product, to broadcast against its result."""
    spec = ge.spec_of(scale)
    if is_single(spec):
        return _float(_single(scale, name))
    modelled(spec.rank is not None)
    check_table(spec, name, ge.spec_of(codes), axis)
    return with_trailing_axes(_float(scale), trailing * (spec.rank == 1))


def _within(x: SSAValue, name: str, result: SSAValue) -> SSAValue:
    """x, which must broadcast against the result without making it larger."""
    spec, whole = ge.spec_of(x), ge.spec_of(result)
    fits = whole.agrees_with(whole.with_shape(broadcast(whole.shape, spec.shape)))
    require(fits, f"'{name}' to broadcast to the result, {whole}", spec)
    return x


class _Grid(NamedTuple):
    """The values that a tensor's 8-bit codes stand for."""

    scale: SSAValue
    zero: SSAValue | None
    dtype: DType

    @staticmethod
    def of(
        name: str, scale: SSAValue, zero: SSAValue | None, like: SSAValue | None = None
    ) -> _Grid:
        """`like` has the type of the codes, where the zero point need not tell it."""
        dtype = ge.spec_of(like or zero or scale).dtype
        modelled(dtype in DTypes.BYTE.members)
        if zero is not None:
            found = ge.spec_of(zero)
            require(found.dtype is dtype, f"'{name}_zero_point' to hold {dtype}", found)
            zero = _single(zero, f"{name}_zero_point")
        return _Grid(_float(_single(scale, f"{name}_scale")), zero, dtype)

    @property
    def offset(self) -> SSAValue:
        return _constant(0) if self.zero is None else _float(self.zero)

    def centred(self, codes: SSAValue) -> SSAValue:
        return ge.Sub(_float(codes), self.offset).y

    def dequantized(self, codes: SSAValue) -> SSAValue:
        return ge.DequantizeLinear(codes, self.scale, self.zero).y

    def quantized(self, x: SSAValue) -> SSAValue:
        return ge.QuantizeLinear(x, self.scale, self.zero, output_dtype=str(self.dtype)).y

    def rounded(self, steps: SSAValue, *, has_offset: bool = False) -> SSAValue:
        """The codes for values that are divided by the scale already."""
        zero = None if has_offset else self.zero
        return ge.QuantizeLinear(steps, None, zero, output_dtype=str(self.dtype)).y

    def requantized(self, sums: SSAValue, unit: SSAValue) -> SSAValue:
        """The codes for integers that count in steps of `unit`."""
        return self.rounded(ge.Mul(_float(sums), ge.Div(unit, self.scale)).y)


# Products


@_defines("QLinearConv", domain="")
def _convolution(
    node: OnnxNode,
    x: SSAValue,
    x_scale: SSAValue,
    x_zero_point: SSAValue | None,
    w: SSAValue,
    w_scale: SSAValue,
    w_zero_point: SSAValue | None,
    y_scale: SSAValue,
    y_zero_point: SSAValue,
    bias: SSAValue | None = None,
) -> SSAValue:
    attrs = convolution_attributes(node, ge.spec_of(x), ge.spec_of(w))
    spatial = len(attrs["data_format"]) - 2
    sums = unshifted(ge.ConvInteger(x, w, x_zero_point, w_zero_point, **attrs).y)
    if bias is not None:
        check_bias(ge.spec_of(bias), ge.spec_of(w).dims(spatial + 2, "w")[0])
        sums = ge.Add(sums, with_trailing_axes(bias, spatial)).y
    unit = ge.Mul(_float(_single(x_scale, "x_scale")), _each(w_scale, "w_scale", w, 0, spatial)).y
    return _Grid.of("y", y_scale, y_zero_point).requantized(sums, unit)


def _unit(a: SSAValue, a_scale: SSAValue, b: SSAValue, b_scale: SSAValue) -> SSAValue:
    """What one step of the integer product of two matrices stands for."""
    return ge.Mul(_each(a_scale, "a_scale", a, -2, 1), _each(b_scale, "b_scale", b, -1, 0)).y


@_defines("QLinearMatMul", domain="")
def _matmul(
    node: OnnxNode,
    a: SSAValue,
    a_scale: SSAValue,
    a_zero_point: SSAValue | None,
    b: SSAValue,
    b_scale: SSAValue,
    b_zero_point: SSAValue | None,
    y_scale: SSAValue,
    y_zero_point: SSAValue,
) -> SSAValue:
    sums = ge.MatMulInteger(a, b, a_zero_point, b_zero_point).y
    return _Grid.of("y", y_scale, y_zero_point).requantized(sums, _unit(a, a_scale, b, b_scale))


@_defines("MatMulIntegerToFloat")
def _matmul_to_float(
    node: OnnxNode,
    a: SSAValue,
    b: SSAValue,
    a_scale: SSAValue,
    b_scale: SSAValue,
    a_zero_point: SSAValue | None = None,
    b_zero_point: SSAValue | None = None,
    bias: SSAValue | None = None,
) -> SSAValue:
    modelled(ge.spec_of(a_scale).dtype is DType.F32)
    sums = ge.MatMulInteger(a, b, a_zero_point, b_zero_point).y
    # onnxruntime broadcasts both scales against the result, so a vector runs along the columns.
    a_scale, b_scale = (
        _single(scale, name) if is_single(ge.spec_of(scale)) else _within(scale, name, sums)
        for name, scale in (("a_scale", a_scale), ("b_scale", b_scale))
    )
    y = ge.Mul(_float(sums), ge.Mul(a_scale, _float(b_scale))).y
    return y if bias is None else ge.Add(y, _within(bias, "bias", y)).y


@_defines("DynamicQuantizeMatMul")
def _dynamic_matmul(
    node: OnnxNode,
    a: SSAValue,
    b: SSAValue,
    b_scale: SSAValue,
    b_zero_point: SSAValue | None = None,
    bias: SSAValue | None = None,
) -> SSAValue:
    codes, scale, zero = ge.DynamicQuantizeLinear(a).results
    return _matmul_to_float(node, codes, b, scale, b_scale, zero, b_zero_point, bias)


@_defines("QGemm")
def _gemm(
    node: OnnxNode,
    a: SSAValue,
    a_scale: SSAValue,
    a_zero_point: SSAValue | None,
    b: SSAValue,
    b_scale: SSAValue,
    b_zero_point: SSAValue | None,
    c: SSAValue | None = None,
    y_scale: SSAValue | None = None,
    y_zero_point: SSAValue | None = None,
) -> SSAValue:
    for name, x in (("a", a), ("b", b)):
        ge.spec_of(x).dims(2, name)
    a, b = (
        ge.Transpose(x, ints((1, 0))).y if node.attr(flag, 0) else x
        for x, flag in ((a, "transA"), (b, "transB"))
    )
    sums = ge.MatMulInteger(a, b, a_zero_point, b_zero_point).y
    sums = sums if c is None else ge.Add(sums, _within(c, "c", sums)).y
    scaled = ge.Mul(_constant(node.attr("alpha", 1.0)), _single(a_scale, "a_scale")).y
    unit = _unit(a, scaled, b, b_scale)
    if y_scale is None:
        return ge.Mul(_float(sums), unit).y
    modelled(y_zero_point is not None)  # the schema and the kernel disagree on its type
    return _Grid.of("y", y_scale, y_zero_point).requantized(sums, unit)


# Element-wise ops


@_defines("QLinearAdd", "QLinearMul")
def _binary(
    node: OnnxNode,
    a: SSAValue,
    a_scale: SSAValue,
    a_zero_point: SSAValue | None,
    b: SSAValue,
    b_scale: SSAValue,
    b_zero_point: SSAValue | None,
    y_scale: SSAValue,
    y_zero_point: SSAValue | None = None,
) -> SSAValue:
    left, right = _Grid.of("a", a_scale, a_zero_point, a), _Grid.of("b", b_scale, b_zero_point, b)
    grid = _Grid.of("y", y_scale, y_zero_point, a)
    if node.type == "QLinearMul":
        ratio = ge.Div(ge.Mul(left.scale, right.scale), grid.scale)
        steps = ge.Add(ge.Mul(ge.Mul(left.centred(a), right.centred(b)), ratio), grid.offset).y
    else:
        first, second = (ge.Div(each.scale, grid.scale) for each in (left, right))
        offsets = ge.FusedMulAdd(first, left.offset, ge.Mul(second, right.offset))
        steps = ge.FusedMulAdd(_float(b), second, ge.Sub(grid.offset, offsets)).y
        steps = ge.FusedMulAdd(_float(a), first, steps).y
    return grid.rounded(steps, has_offset=True)


@_defines("QLinearWhere")
def _where(
    node: OnnxNode,
    condition: SSAValue,
    a: SSAValue,
    a_scale: SSAValue,
    a_zero_point: SSAValue | None,
    b: SSAValue,
    b_scale: SSAValue,
    b_zero_point: SSAValue | None,
    y_scale: SSAValue,
    y_zero_point: SSAValue | None = None,
) -> SSAValue:
    left = _Grid.of("a", a_scale, a_zero_point, a).dequantized(a)
    right = _Grid.of("b", b_scale, b_zero_point, b).dequantized(b)
    chosen = ge.SelectV2(condition, left, right).results[0]
    return _Grid.of("y", y_scale, y_zero_point, a).quantized(chosen)


@_defines("QLinearConcat")
def _concat(
    node: OnnxNode, y_scale: SSAValue, y_zero_point: SSAValue, *parts: SSAValue | None
) -> SSAValue:
    given = node.present(*parts)
    require(given and not len(given) % 3, "3 inputs for each tensor to join", len(given))
    grid = _Grid.of("y", y_scale, y_zero_point)
    codes = [
        grid.quantized(_Grid.of("x", scale, zero, x).dequantized(x))
        for x, scale, zero in zip(given[::3], given[1::3], given[2::3], strict=True)
    ]
    return ge.ConcatD(codes, concat_dim=node.attr("axis", int)).y


# Ops with one operand


def _sigmoid(node: OnnxNode, x: SSAValue, source: _Grid, grid: _Grid) -> SSAValue:
    return grid.quantized(ge.Sigmoid(source.dequantized(x)).y)


def _leaky_relu(node: OnnxNode, x: SSAValue, source: _Grid, grid: _Grid) -> SSAValue:
    slope = node.attr("alpha", 0.01)
    return grid.quantized(ge.LeakyRelu(source.dequantized(x), negative_slope=slope).y)


def _softmax(node: OnnxNode, x: SSAValue, source: _Grid, grid: _Grid) -> SSAValue:
    axis, is_flat = node.attr("axis", -1), node.attr("opset", int) < 13
    axes = range(normal_axis(axis, rank_of(x)), rank_of(x)) if is_flat else [axis]
    shares = ge.SoftmaxV2(source.dequantized(x), axes=list(axes)).y
    return grid.rounded(ge.Mul(shares, ge.Floor(ge.Reciprocal(grid.scale))).y)


def _global_average(node: OnnxNode, x: SSAValue, source: _Grid, grid: _Grid) -> SSAValue:
    rank, first = rank_of(x), 1 if node.attr("channels_last", 0) else 2
    require(rank > 2, "'x' to have rank 3 or more", ge.spec_of(x))
    steps = ge.Cast(x, dst_type=DType.I32).y
    if source.zero is not None:
        steps = ge.Sub(steps, ge.Cast(source.zero, dst_type=DType.I32)).y
    sums = ge.ReduceSum(steps, ints(range(first, first + rank - 2)), keep_dims=True).y
    sizes = ge.Shape(x, start=first, end=first + rank - 2, dtype=DType.I64)
    count = _float(ge.ReduceProd(sizes, ints([0])).y)
    return grid.rounded(ge.Mul(_float(sums), ge.Div(source.scale, ge.Mul(grid.scale, count))).y)


def _average(node: OnnxNode, x: SSAValue, source: _Grid, grid: _Grid) -> SSAValue:
    cls, attrs = pool_of(node, "AveragePool")
    if not attrs["exclusive"]:  # unlike AveragePool, it counts what overhangs in `ceil_mode`
        attrs["divisor_override"] = prod(attrs["ksize"]) * attrs["ceil_mode"]
    spatial, is_last = range(1, len(attrs["ksize"]) - 1), node.attr("channels_last", 0)
    x = ge.Transpose(x, ints((0, len(spatial) + 1, *spatial))).y if is_last else x
    means = unshifted(cls(source.dequantized(x), **attrs).y)
    y = grid.rounded(ge.Add(ge.Div(means, grid.scale), grid.offset).y, has_offset=True)
    return ge.Transpose(y, ints((0, *(axis + 1 for axis in spatial), 1))).y if is_last else y


_UNARY = {
    "QLinearAveragePool": _average,
    "QLinearGlobalAveragePool": _global_average,
    "QLinearLeakyRelu": _leaky_relu,
    "QLinearSigmoid": _sigmoid,
    "QLinearSoftmax": _softmax,
}


@_defines(*_UNARY)
def _unary(
    node: OnnxNode,
    x: SSAValue,
    x_scale: SSAValue,
    x_zero_point: SSAValue | None,
    y_scale: SSAValue,
    y_zero_point: SSAValue | None = None,
) -> SSAValue:
    grids = _Grid.of("x", x_scale, x_zero_point, x), _Grid.of("y", y_scale, y_zero_point, x)
    return _UNARY[node.type](node, x, *grids)

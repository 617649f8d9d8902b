"""Arithmetic, functions, logic and activations."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from math import pi, sqrt

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import FLOAT
from ge_mlir.formats.onnx.metadata import came_from_onnx
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.tensors import CODES, DTYPES
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType

rules = OnnxRules()


for _type in (
    *("Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "BitwiseAnd", "BitwiseOr"),
    *("BitwiseXor", "Ceil", "Cos", "Cosh", "Div", "Equal", "Erf", "Exp", "Expm1", "Floor"),
    *("Greater", "HardSwish", "Less", "Log", "Log1p", "Mish", "Mul", "Neg", "Pow", "Reciprocal"),
    *("Relu", "Round", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Sub"),
    *("Tan", "Tanh"),
):
    rules.same(_type, getattr(ge, _type))
rules.same("And", ge.LogicalAnd)
rules.same("BitwiseNot", ge.Invert)
rules.same("Elu", ge.Elu, alpha=("alpha", 1.0))
rules.same("Gelu", ge.GeluV2, approximate=("approximate", "none"))
rules.same("GreaterOrEqual", ge.GreaterEqual)
rules.same("HardSigmoid", ge.HardSigmoid, alpha=("alpha", 0.2), beta=("beta", 0.5))
rules.same(
    "IsInf",
    ge.IsInf,
    detect_negative=("detect_negative", 1),
    detect_positive=("detect_positive", 1),
)
rules.same("IsNaN", ge.IsNan)
rules.same("LeakyRelu", ge.LeakyRelu, alpha=("negative_slope", 0.01))
rules.same("LessOrEqual", ge.LessEqual)
rules.same("Not", ge.LogicalNot)
rules.same("Or", ge.LogicalOr)
rules.same("Swish", ge.Swish, alpha=("scale", 1.0))
rules.same("ThresholdedRelu", ge.ThresholdedRelu, alpha=("alpha", 1.0))
rules.same("Where", ge.SelectV2)
rules.same("Xor", ge.LogicalXor)


def scaled(w: Writer, x: NodeInput, factor: float, like: SSAValue) -> NodeInput:
    return x if factor == 1 else w.node("Mul", x, w.number(factor, like))


def _shifted(w: Writer, x: NodeInput, amount: float, like: SSAValue) -> NodeInput:
    return x if amount == 0 else w.node("Add", x, w.number(amount, like))


# Arithmetic


@rules.imports("Sum", "Mean")
def _import_sum(node: OnnxNode, first: SSAValue, *others: SSAValue) -> SSAValue:
    cls = ge.AccumulateNV2 if node.type == "Sum" else ge.MeanN
    return node.build(cls, node.present(first, *others), N=1 + len(others))


@rules.exports(ge.Variadic)
def _export_sum(w: Writer, op: ge.Variadic) -> NodeInput:
    if not w.spec(op.y).dtype.is_float:
        return reduce(lambda a, b: w.node("Add", a, b), list[NodeInput](op.x))
    return w.node("Mean" if isinstance(op, ge.MeanN) else "Sum", *op.x)


@rules.imports("Max", "Min")
def _import_extreme(node: OnnxNode, first: SSAValue, *others: SSAValue) -> SSAValue:
    cls = ge.Maximum if node.type == "Max" else ge.Minimum
    if not others:
        return node.build(ge.Identity, first)
    return reduce(lambda a, b: node.build(cls, a, b), others, first)


@rules.exports(ge.Maximum, ge.Minimum)
def _export_extreme(w: Writer, op: ge.Maximum | ge.Minimum) -> str:
    is_max = isinstance(op, ge.Maximum)
    if w.opset < 8 and (bound := w.constant_of(op.x2)) and bound.spec.rank == 0:  # no broadcast yet
        return w.node("Clip", op.x1, **{"min" if is_max else "max": float(bound.array())})
    later = [op.x2]
    while (inner := w.sole(op.x1, type(op))) and w.opset >= 8:
        op = inner
        later.append(op.x2)
    return w.node("Max" if is_max else "Min", op.x1, *reversed(later))


@rules.imports("Mod")
def _import_mod(node: OnnxNode, x1: SSAValue, x2: SSAValue) -> SSAValue:
    return node.build(ge.Mod if node.attr("fmod", 0) else ge.FloorMod, x1, x2)


@rules.exports(ge.Pow)
def _export_pow(w: Writer, op: ge.Pow) -> str:
    base, exponent = w.spec(op.x1).dtype, w.spec(op.x2).dtype
    # If the base must be widened, so is the exponent: onnxruntime has no kernel for a narrow one.
    is_widened = w.opset >= 12 and base.is_integer and base.size < 8 and base is not DType.I32
    is_narrow = exponent.is_integer and exponent.size < 8
    return w.node("Pow", op.x1, w.cast(op.x2, DType.I64) if is_widened and is_narrow else op.x2)


@rules.exports(ge.Mod)
def _export_mod(w: Writer, op: ge.Mod) -> str:
    return w.node("Mod", op.x1, op.x2, fmod=1)


@rules.exports(ge.FloorMod)
def _export_floor_mod(w: Writer, op: ge.FloorMod) -> str:
    if not w.spec(op.y).dtype.is_float or w.opset >= 28:
        return w.node("Mod", op.x1, op.x2)
    # The sign of x2 comes last, so that a zero gets it too.
    sign = w.node("Sign", op.x2)
    rest = w.node("Mul", w.node("Mod", op.x1, op.x2, fmod=1), sign)
    is_opposite = w.node("Less", rest, w.number(0, op.y))
    size = w.node("Where", is_opposite, w.node("Add", rest, w.node("Abs", op.x2)), rest)
    return w.node("Mul", w.node("Abs", size), sign)


@rules.exports(ge.FloorDiv)
def _export_floor_div(w: Writer, op: ge.FloorDiv) -> str:
    dtype, quotient = w.spec(op.y).dtype, w.node("Div", op.x1, op.x2)
    if dtype.is_float or dtype.is_unsigned:
        return w.node("Floor", quotient) if dtype.is_float else quotient
    # The two remainders differ where Div rounded up. Subtracting one from x first could overflow.
    rest = w.node("Sub", op.x1, w.node("Mul", quotient, op.x2))
    excess = w.node("Div", w.node("Sub", w.node("Mod", op.x1, op.x2), rest), op.x2)
    return w.node("Sub", quotient, excess)


@rules.exports(ge.Adds, ge.Muls)
def export_with_number(w: Writer, op: ge.Adds | ge.Muls) -> str:
    type, dtype = "Add" if isinstance(op, ge.Adds) else "Mul", w.spec(op.x).dtype
    if dtype.is_float:
        return w.node(type, op.x, w.number(op.value, op.x))
    exact = w.node(type, w.cast(op.x, DType.F64), w.constant(op.value, DType.F64))
    return w.node("Cast", exact, to=CODES[dtype])


_LARGEST = {
    DType.F16: (2 - 2**-10) * 2**15,
    DType.BF16: (2 - 2**-7) * 2**127,
    DType.F32: (2 - 2**-23) * 2**127,
    DType.F64: (2 - 2**-52) * 2**1023,
}


_KEPT_NARROW: tuple[str, ...] = ("Cast", "Concat", "Expand", "Flatten", "Gather")
_KEPT_NARROW += ("Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


def _is_inside_a_chain(node: OnnxNode) -> bool:
    """Whether onnxruntime runs a float16 Clip in float32, since all its neighbours compute so."""
    if "neighbours" not in (memo := node.scope.memo):
        memo["neighbours"] = {}, defaultdict(set)
        for other in node.scope.nodes:
            memo["neighbours"][0].update(dict.fromkeys(filter(None, other.output), other.op_type))
            for name in other.input:
                memo["neighbours"][1][name].add(other.op_type)
    (producers, readers), proto = memo["neighbours"], node.proto
    after = readers[proto.output[0]]
    is_between = producers.get(proto.input[0], "Constant") != "Constant" and bool(after)
    return is_between and {*map(producers.get, proto.input), *after}.isdisjoint(_KEPT_NARROW)


@rules.imports("Clip")
def _import_clip(
    node: OnnxNode, x: SSAValue, low: SSAValue | None = None, high: SSAValue | None = None
) -> SSAValue:
    if node.opset < 11:
        bounds = node.attr("min", -_LARGEST[DType.F32]), node.attr("max", _LARGEST[DType.F32])
        low, high = (node.constant(bound, node.spec(x).dtype) for bound in bounds)
    dtype = node.spec(x).dtype
    if largest := _LARGEST.get(dtype):  # an absent bound is finite, so it clips an infinity
        if dtype is DType.F16 and None in (low, high):
            # In these cases onnxruntime clips at the bounds of float32, so 65504 would be wrong.
            modelled(node.opset > 11)
            if _is_inside_a_chain(node):
                modelled(node.opset == 12)  # a later one is kept as it came, with ONNX's definition
                largest = float("inf")
        low = node.constant(-largest, dtype) if low is None else low
        high = node.constant(largest, dtype) if high is None else high
    if low is not None and high is not None:
        is_plain = node.spec(low).rank == node.spec(high).rank == 0
        modelled(is_plain or (node.rank(x) and node.spec(low).size == node.spec(high).size == 1))
        return node.build(ge.ClipByValue, x, low, high)
    if low is None and high is None:
        return node.build(ge.Identity, x)
    return node.build(ge.Minimum, x, high) if low is None else node.build(ge.Maximum, x, low)


@rules.exports(ge.ClipByValue)
def _export_clip(w: Writer, op: ge.ClipByValue) -> str:
    x, low, high = op.operands
    scalars = [(), (1,)] if w.spec(x).rank else [()]
    if w.spec(low).shape in scalars and w.spec(high).shape in scalars:
        if w.opset >= 11:
            return w.node("Clip", x, *(w.scalar(v) if w.constant_of(v) else v for v in (low, high)))
        if (a := w.constant_of(low)) and (b := w.constant_of(high)):
            bounds = float(a.array().item()), float(b.array().item())
            is_exact = all(FLOAT.decode(FLOAT.encode(bound)) == bound for bound in bounds)
            if is_exact and bounds[0] <= bounds[1]:  # runtimes refuse crossed bounds here
                return w.node("Clip", x, min=bounds[0], max=bounds[1])
    return w.node("Min", w.node("Max", x, low), high)


@rules.exports(ge.Relu)
def _export_relu(w: Writer, op: ge.Relu) -> NodeInput:
    dtype = w.spec(op.x).dtype
    if dtype.is_unsigned:
        return op.x
    if dtype.is_integer and 12 <= w.opset < 14:  # Max took integers first
        return w.node("Max", op.x, w.number(0, op.x))
    return w.node("Relu", op.x)


@rules.exports(ge.Relu6)
def _export_relu6(w: Writer, op: ge.Relu6) -> str:
    if w.opset < 11:
        return w.node("Clip", op.x, min=0.0, max=6.0)
    return w.node("Clip", op.x, w.number(0.0, op.x), w.number(6.0, op.x))


@rules.exports(ge.BiasAdd)
def _export_bias_add(w: Writer, op: ge.BiasAdd) -> str:
    ones = 0 if op.axis == -1 else w.rank(op.x) - 2
    return w.node("Add", op.x, w.reshape(op.bias, [-1, *[1] * ones]) if ones else op.bias)


# Functions


@rules.exports(ge.Exp)
def _export_exp(w: Writer, op: ge.Exp) -> str:
    argument = _shifted(w, scaled(w, op.x, op.scale, op.x), op.shift, op.x)
    return w.node("Exp", scaled(w, argument, op.log_of_base, op.x))


@rules.exports(ge.Log)
def _export_log(w: Writer, op: ge.Log) -> NodeInput:
    y = w.node("Log", _shifted(w, scaled(w, op.x, op.scale, op.x), op.shift, op.x))
    return y if op.base == -1 else w.node("Div", y, w.number(op.log_of_base, op.x))


@rules.exports(ge.Square)
def _export_square(w: Writer, op: ge.Square) -> str:
    return w.node("Mul", op.x, op.x)


@rules.exports(ge.Rsqrt)
def _export_rsqrt(w: Writer, op: ge.Rsqrt) -> str:
    return w.node("Reciprocal", w.node("Sqrt", op.x))


@rules.exports(ge.Expm1)
def _export_expm1(w: Writer, op: ge.Expm1) -> NodeInput:
    if w.opset >= 29:
        return w.node("Expm1", op.x)
    # tanh(x / 2) * (exp(x) + 1) keeps the accuracy near 0 that exp(x) - 1 would lose.
    half = w.node("Tanh", scaled(w, op.x, 0.5, op.x))
    return w.node("Mul", half, _shifted(w, w.node("Exp", op.x), 1, op.x))


@rules.exports(ge.Log1p)
def _export_log1p(w: Writer, op: ge.Log1p) -> str:
    if w.opset >= 29:
        return w.node("Log1p", op.x)
    near = w.node("Atanh", w.node("Div", op.x, _shifted(w, op.x, 2, op.x)))
    is_large = w.node("Greater", w.node("Abs", op.x), w.number(0.5, op.x))
    far = w.node("Log", _shifted(w, op.x, 1, op.x))
    # onnxruntime's Where keeps the sign of a zero only in its last operand.
    return w.node("Where", is_large, far, scaled(w, near, 2, op.x))


# Logic


@rules.exports(ge.NotEqual)
def _export_not_equal(w: Writer, op: ge.NotEqual) -> str:
    return w.node("Not", w.node("Equal", op.x1, op.x2))


@rules.exports(ge.GreaterEqual, ge.LessEqual)
def _export_or_equal(w: Writer, op: ge.Comparison) -> str:
    strict = "Greater" if isinstance(op, ge.GreaterEqual) else "Less"
    if w.opset >= 12:
        return w.node(f"{strict}OrEqual", op.x1, op.x2)
    w.needs(11 if w.spec(op.x1).dtype.is_float else 9, f"{strict}OrEqual")
    return w.node("Or", w.node(strict, op.x1, op.x2), w.node("Equal", op.x1, op.x2))


@rules.imports("BitShift")
def _import_shift(node: OnnxNode, x1: SSAValue, x2: SSAValue) -> SSAValue:
    direction = node.attr("direction", str)
    require(direction in ("LEFT", "RIGHT"), "the direction LEFT or RIGHT", direction)
    return node.build(ge.LeftShift if direction == "LEFT" else ge.RightShift, x1, x2)


@rules.exports(ge.LeftShift, ge.RightShift)
def _export_shift(w: Writer, op: ge.Binary) -> str:
    w.needs(11 if w.spec(op.y).dtype.is_unsigned else 28, "shifting signed integers")
    direction = "LEFT" if isinstance(op, ge.LeftShift) else "RIGHT"
    return w.node("BitShift", op.x1, op.x2, direction=direction)


@rules.exports(ge.Select)
def _export_select(w: Writer, op: ge.Select) -> str:
    given = w.rank(op.condition)
    axes = range(given, w.rank(op.y) if given else 0)
    condition = w.with_axes("Unsqueeze", op.condition, axes) if axes else op.condition
    return w.node("Where", condition, op.x1, op.x2)


@rules.exports(ge.MaskedFill)
def _export_masked_fill(w: Writer, op: ge.MaskedFill) -> str:
    return w.node("Where", op.mask, op.value, op.x)


@rules.imports("Cast")
def _import_cast(node: OnnxNode, x: SSAValue) -> SSAValue:
    code = node.attr("to", int)
    modelled(code in DTYPES and not DTYPES[code].is_storage)
    node.ignore("saturate", "round_mode")
    return node.build(ge.Cast, x, dst_type=DTYPES[code])


@rules.imports("CastLike")
def _import_cast_like(node: OnnxNode, x: SSAValue, like: SSAValue) -> SSAValue:
    node.ignore("saturate", "round_mode")
    modelled(not node.spec(like).dtype.is_storage)
    return node.build(ge.Cast, x, dst_type=node.spec(like).dtype)


@rules.exports(ge.FusedMulAdd)
def _export_fused_mul_add(w: Writer, op: ge.FusedMulAdd) -> str:
    return w.node("Add", w.node("Mul", op.x1, op.x2), op.x3)


@rules.exports(ge.Cast)
def _export_cast(w: Writer, op: ge.Cast) -> str:
    return w.node("Cast", op.x, to=CODES[op.target])


# Activations


@rules.exports(ge.Elu)
def _export_elu(w: Writer, op: ge.Elu) -> NodeInput:
    y = w.node("Elu", scaled(w, op.x, op.input_scale, op.x), alpha=op.alpha)
    if op.input_scale != 1:
        y = w.node("Where", w.node("Greater", op.x, w.number(0, op.x)), op.x, y)
    require(op.input_scale >= 0, "an 'input_scale' of 0 or more", op.input_scale)
    return scaled(w, y, op.scale, op.x)


@rules.imports("Celu")
def _import_celu(node: OnnxNode, x: SSAValue) -> SSAValue:
    alpha = node.attr("alpha", 1.0)
    return node.build(ge.Celu, x, alpha1=alpha, alpha2=alpha)


@rules.exports(ge.Celu)
def _export_celu(w: Writer, op: ge.Celu) -> NodeInput:
    x, alpha, is_plain = op.x, op.alpha1, (op.alpha2, op.alpha3) == (op.alpha1, 1)
    if is_plain and w.opset >= (12 if w.spec(x).dtype is DType.F32 else 28):
        return w.node("Celu", x, alpha=alpha)
    require(op.alpha2, "an 'alpha2' other than 0", op.alpha2)
    inner = scaled(w, x, 1 / op.alpha2, x)
    if op.alpha2 > 0:
        curve = scaled(w, w.node("Elu", inner), alpha, x)
    else:
        curve = scaled(w, w.node("Sub", w.node("Exp", inner), w.number(1, x)), alpha, x)
    if is_plain and op.alpha2 > 0:
        return curve
    return w.node("Where", w.node("Less", x, w.number(0, x)), curve, scaled(w, x, op.alpha3, x))


@rules.exports(ge.HardSwish)
def _export_hard_swish(w: Writer, op: ge.HardSwish) -> str:
    if w.opset >= 14:
        return w.node("HardSwish", op.x)
    return w.node("Mul", op.x, w.node("HardSigmoid", op.x, alpha=1 / 6))


@rules.exports(ge.Mish)
def _export_mish(w: Writer, op: ge.Mish) -> str:
    if w.opset >= 18:
        return w.node("Mish", op.x)
    return w.node("Mul", op.x, w.node("Tanh", w.node("Softplus", op.x)))


@rules.exports(ge.Swish, ge.FastGelu)
def _export_swish(w: Writer, op: ge.Swish | ge.FastGelu) -> str:
    scale = op.scale if isinstance(op, ge.Swish) else 1.702
    if w.opset >= 24:
        return w.node("Swish", op.x, alpha=scale)
    return w.node("Mul", op.x, w.node("Sigmoid", scaled(w, op.x, scale, op.x)))


@rules.exports(ge.GeluV2, ge.Gelu)
def _export_gelu(w: Writer, op: ge.GeluLike) -> NodeInput:
    x = op.x
    if w.opset >= 20:
        return w.node("Gelu", x, approximate="tanh" if op.uses_tanh else None)
    if op.uses_tanh:
        cubic = w.node("Add", x, scaled(w, w.node("Pow", x, w.number(3, x)), 0.044715, x))
        curve = w.node("Tanh", scaled(w, cubic, sqrt(2 / pi), x))
    else:
        curve = w.node("Erf", w.node("Div", x, w.number(sqrt(2), x)))
    return w.node("Mul", scaled(w, x, 0.5, x), _shifted(w, curve, 1, x))


@rules.imports("PRelu")
def _import_prelu(node: OnnxNode, x: SSAValue, weight: SSAValue) -> SSAValue:
    return node.build(ge.PRelu, x, weight, per_channel=False)


@rules.exports(ge.PRelu)
def _export_prelu(w: Writer, op: ge.PRelu) -> str:
    ranks = w.spec(op.x).rank, w.spec(op.weight).rank
    may_be_per_channel = ranks[0] not in (0, 1, 2) and ranks[1] in (1, None)
    if None in ranks and may_be_per_channel and (op.per_channel or not came_from_onnx(op)):
        return w.node("PRelu", op.x, _weight_at_any_rank(w, op))
    x, weight = w.spec(op.x).shape or (), w.spec(op.weight).shape or ()
    is_open = len(x) > 2 and len(weight) == 1 and weight != (1,) and not differ(weight[0], x[1])
    is_open = is_open and not (isinstance(x[-1], int) and isinstance(weight[0], int))
    if op.is_aligned and (not is_open or came_from_onnx(op)):
        return w.node("PRelu", op.x, op.weight)
    ones = [1] * (len(x) - 2)
    if not op.is_aligned:
        return w.node("PRelu", op.x, w.reshape(op.weight, [-1, *ones]))
    # Only the sizes at run time tell whether the vector lies along the last axis or the channels.
    last = w.node("Gather", w.node("Shape", op.x), w.ints([len(x) - 1]))
    is_last = w.node("Equal", last, w.node("Shape", op.weight))
    shape = w.node("Where", is_last, w.ints([*ones, -1]), w.ints([-1, *ones]))
    return w.node("PRelu", op.x, w.node("Reshape", op.weight, shape))


def _weight_at_any_rank(w: Writer, op: ge.PRelu) -> str:
    """`PRelu.aligned`, as nodes: a vector that lies along the channels gets axes of size 1."""
    x, weight, one = w.node("Shape", op.x), w.node("Shape", op.weight), w.ints([1])
    rank = w.node("Shape", x)
    last = w.node("Gather", w.node("Concat", one, x, axis=0), rank)
    is_vector = w.node("Equal", w.node("Shape", weight), one)
    differs = w.node("Not", w.node("Equal", last, w.node("Size", op.weight)))
    spatial = w.node("Sub", rank, w.ints([2]))
    is_upright = is_vector if op.per_channel else w.node("And", is_vector, differs)
    applies = w.node("And", is_upright, w.node("Less", w.ints([0]), spatial))
    ones = w.node("Expand", one, w.node("Mul", spatial, w.cast(applies, DType.I64)))
    return w.node("Reshape", op.weight, w.node("Concat", weight, ones, axis=0))

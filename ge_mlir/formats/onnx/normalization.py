"""Normalisations: one node where the opset has it, and their formulas where it does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_definition, rank_of
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.tensors import CODES
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import normal_axis, sizes_of_shape
from ge_mlir.transforms.rewrite.shaping import ints

rules = OnnxRules()

rules.same("LpNormalization", ge.LpNormalization, axis=("axis", -1), p=("p", 2))


def _channels_second(
    w: Writer, x: SSAValue, layout: str, write: Callable[[NodeInput], NodeInput]
) -> NodeInput:
    """Apply `write` to x with its channels on axis 1."""
    if not layout.endswith("C"):
        return write(x)
    last = w.rank(x) - 1
    return w.transpose(
        write(w.transpose(x, [0, last, *range(1, last)])), [0, *range(2, last + 1), 1]
    )


def _moments(w: Writer, x: NodeInput, axes: Sequence[int], keepdims: int = 1) -> tuple[str, str]:
    deviation = w.node("Sub", x, mean := w.with_axes("ReduceMean", x, axes))
    variance = w.with_axes(
        "ReduceMean", w.node("Mul", deviation, deviation), axes, keepdims=keepdims
    )
    return mean if keepdims else w.with_axes("Squeeze", mean, axes), variance


@rules.imports("BatchNormalization")
def _import_batch_norm(
    node: OnnxNode,
    x: SSAValue,
    scale: SSAValue,
    offset: SSAValue,
    mean: SSAValue,
    variance: SSAValue,
) -> SSAValue:
    trains = node.attr("training_mode", 0) or any(node.proto.output[1:])
    modelled(not trains and node.attr("spatial", 1) and node.spec(x).rank != 1)
    node.ignore("momentum")
    attrs = {"epsilon": node.attr("epsilon", 1e-5), "data_format": "NCHW", "is_training": False}
    return node.build(ge.BatchNorm, x, scale, offset, mean, variance, **attrs)


@rules.exports(ge.BatchNormLike)
def _export_batch_norm(w: Writer, op: ge.BatchNormLike) -> list[NodeInput | None]:
    dtype = w.spec(op.x).dtype
    keeps_types = w.opset >= 15 and not op.trains
    given = [v if keeps_types else w.cast(v, dtype) for v in op.operands[1 : 3 if op.trains else 5]]
    statistics = list[NodeInput](op.operands[3:5])
    if op.trains:
        rank, wide = w.rank(op.x), DType.F32 if dtype.size == 2 else dtype
        channel = 1 if op.data_format == "NCHW" else rank - 1
        others = [axis for axis in range(rank) if axis != channel]
        statistics = [*_moments(w, w.cast(op.x, wide), others, keepdims=0)]
        given += [s if wide is dtype else w.node("Cast", s, to=CODES[dtype]) for s in statistics]

    def normalise(x: NodeInput) -> str:
        if not op.trains:
            return w.node("BatchNormalization", x, *given, epsilon=op.epsilon)
        # Runtimes scale x and the mean apart, which cancel if the variance is small beside them.
        scale, offset, mean, variance = given
        x = w.node("Sub", x, w.reshape(mean, [-1, *[1] * (w.rank(op.x) - 2)]))
        zeros = w.node("Sub", mean, mean)
        return w.node("BatchNormalization", x, scale, offset, zeros, variance, epsilon=op.epsilon)

    results: list[NodeInput | None] = [_channels_second(w, op.x, op.data_format, normalise)]
    for index, result in enumerate(op.results[1:]):
        statistic = statistics[index % 2] if w.wants(result) else None
        if statistic is not None and index == 4:
            statistic = w.node("Sub", op.scale, op.scale)
        results.append(statistic and w.node("Cast", statistic, to=CODES[w.spec(result).dtype]))
    return results


@rules.imports("LRN")
def _import_lrn(node: OnnxNode, x: SSAValue) -> SSAValue:
    size = node.attr("size", int)
    modelled(size > 0 and size % 2)
    alpha, beta, bias = node.attr("alpha", 1e-4), node.attr("beta", 0.75), node.attr("bias", 1.0)
    return node.build(ge.LRN, x, depth_radius=size // 2, alpha=alpha / size, beta=beta, bias=bias)


@rules.exports(ge.LRN)
def _export_lrn(w: Writer, op: ge.LRN) -> NodeInput:
    size = 2 * op.depth_radius + 1
    attrs = {"size": size, "alpha": op.alpha * size, "beta": op.beta, "bias": op.bias}
    return _channels_second(w, op.x, op.data_format, lambda x: w.node("LRN", x, **attrs))


@rules.imports("InstanceNormalization")
def _import_instance_norm(node: OnnxNode, x: SSAValue, gamma: SSAValue, beta: SSAValue) -> SSAValue:
    epsilon = node.attr("epsilon", 1e-5)
    return node.build(ge.InstanceNorm, x, gamma, beta, epsilon=epsilon, data_format="NCHW")


@rules.imports("GroupNormalization")
def _import_group_norm(node: OnnxNode, x: SSAValue, gamma: SSAValue, beta: SSAValue) -> SSAValue:
    modelled(node.opset >= 21)  # before, there is one gamma for each group
    stash, own = node.attr("stash_type", 1), CODES[node.spec(x).dtype]
    modelled(stash == 1 or stash == own == CODES[DType.F64])
    groups, epsilon = node.attr("num_groups", int), node.attr("epsilon", 1e-5)
    return node.build(
        ge.GroupNorm, x, gamma, beta, num_groups=groups, eps=epsilon, is_training=False
    )


def _reshaped(w: Writer, x: NodeInput, shape: str, like: SSAValue) -> str:
    """Reshape to sizes that may hold a 0, which by default would copy a size of `x`."""
    if w.opset < 14 and not (w.spec(like).is_static and w.spec(like).size):
        is_zero = w.node("Not", w.node("Cast", shape, to=CODES[DType.BOOL]))
        shape = w.node("Sub", shape, w.node("Cast", is_zero, to=CODES[DType.I64]))
    return w.node("Reshape", x, shape, allowzero=int(w.opset >= 14) or None)


def _by_group(w: Writer, op: ge.GroupNorm, x: NodeInput) -> str:
    """Reshape channels-first `x` to [batch, groups, the rest]. A -1 fails in an empty batch."""
    if max(sizes_of_shape(w.spec(op.x).shape or ())[:1], default=0) > 0:
        return w.reshape(x, [0, op.num_groups, -1])
    sizes, groups = w.node("Shape", w.node("Flatten", x)), w.ints([op.num_groups])
    batch, rest = (w.node("Gather", sizes, w.ints([axis])) for axis in (0, 1))
    shape = w.node("Concat", batch, groups, w.node("Div", rest, groups), axis=0)
    return _reshaped(w, x, shape, op.x)


@rules.exports(ge.GroupNorm, ge.InstanceNorm)
def _export_group_norm(w: Writer, op: ge.GroupNorm | ge.InstanceNorm) -> list[NodeInput]:
    dtype = w.spec(op.x).dtype
    gamma, beta = w.cast(op.gamma, dtype), w.cast(op.beta, dtype)
    statistics: list[NodeInput] = []
    has_statistics = any(map(w.wants, op.results[1:]))

    def normalise(x: NodeInput) -> str:
        if isinstance(op, ge.InstanceNorm):
            return w.node("InstanceNormalization", x, gamma, beta, epsilon=op.epsilon)
        groups = op.num_groups
        if has_statistics:
            statistics.extend(_moments(w, _by_group(w, op, x), [2], keepdims=0))
        if w.opset >= 21:
            stash = CODES[dtype] if dtype is DType.F64 else None  # the default is float32
            attrs = {"num_groups": groups, "epsilon": op.eps, "stash_type": stash}
            return w.node("GroupNormalization", x, gamma, beta, **attrs)
        neutral = w.constant([1] * groups, dtype), w.constant([0] * groups, dtype)
        rows = w.node("InstanceNormalization", _by_group(w, op, x), *neutral, epsilon=op.eps)
        unit, shape = _reshaped(w, rows, w.node("Shape", x), op.x), [-1, *[1] * (w.rank(op.x) - 2)]
        return w.node("Add", w.node("Mul", unit, w.reshape(gamma, shape)), w.reshape(beta, shape))

    y = _channels_second(w, op.x, op.layout, normalise)
    if isinstance(op, ge.InstanceNorm) and has_statistics:
        first = 1 if op.layout.endswith("C") else 2
        statistics.extend(_moments(w, op.x, range(first, first + w.rank(op.x) - 2)))
    return [y, *statistics]


@rules.imports("LayerNormalization")
def _import_layer_norm(
    node: OnnxNode, x: SSAValue, gamma: SSAValue, beta: SSAValue | None = None
) -> Sequence[SSAValue]:
    count, axis, scale = node.needed_outputs, node.attr("axis", -1), node.spec(gamma)
    modelled(node.attr("stash_type", 1) == 1 and (count == 1 or scale.dtype is DType.F32))
    if beta is None:
        beta = node.constant(np.zeros(scale.static_shape if scale.is_static else 1), scale.dtype)
    attrs = {
        "begin_norm_axis": axis,
        "begin_params_axis": axis,
        "epsilon": node.attr("epsilon", 1e-5),
    }
    return node.build_all(
        ge.LayerNormV3 if count > 1 else ge.LayerNorm, count, x, gamma, beta, **attrs
    )


@rules.imports("RMSNormalization")
def _import_rms_norm(node: OnnxNode, x: SSAValue, gamma: SSAValue) -> SSAValue:
    axis = node.attr("axis", -1)
    trailing = -axis if axis < 0 else node.rank(x) - axis
    modelled(node.attr("stash_type", 1) == 1 and node.rank(gamma) == trailing > 0)
    modelled(node.spec(x).dtype is node.spec(gamma).dtype)
    return node.build(ge.RmsNorm, x, gamma, epsilon=node.attr("epsilon", 1e-5))


@rules.imports("SimplifiedLayerNormalization")
@by_definition
def _simplified_norm(node: OnnxNode, x: SSAValue, scale: SSAValue) -> Sequence[SSAValue]:
    """It is onnxruntime's, although it is in ONNX's domain."""
    trailing = rank_of(x) - normal_axis(node.attr("axis", -1), rank_of(x))
    modelled(node.attr("stash_type", 1) == 1 and rank_of(scale) == trailing)
    modelled(ge.spec_of(x).dtype is ge.spec_of(scale).dtype)
    epsilon = node.attr("epsilon", 1e-5)
    squares = ge.Square(ge.Cast(x, dst_type=DType.F32))
    mean = ge.ReduceMean(squares, ints(range(-trailing, 0)), keep_dims=True)
    return ge.RmsNorm(x, scale, epsilon=epsilon).y, ge.Rsqrt(ge.Adds(mean, value=epsilon)).y


@rules.imports(
    f"{VENDOR_DOMAIN}.SkipLayerNormalization", f"{VENDOR_DOMAIN}.SkipSimplifiedLayerNormalization"
)
@by_definition
def _skip_norm(
    node: OnnxNode, x: SSAValue, skip: SSAValue, gamma: SSAValue, *others: SSAValue | None
) -> Sequence[SSAValue | None]:
    centres, epsilon = node.type == "SkipLayerNormalization", node.attr("epsilon", 1e-12)
    require(len(others) <= 1 + centres, f"at most {4 + centres} inputs", 3 + len(others))
    beta, bias = (*others, None, None)[:2] if centres else (None, (*others, None)[0])
    modelled(node.attr("stash_type", 1) == 1 and rank_of(gamma) == 1)
    total = ge.Add(x, skip).y
    total = total if bias is None else ge.Add(total, bias).y
    if centres:
        axes = {"begin_norm_axis": -1, "begin_params_axis": -1}
        y = ge.LayerNorm(total, gamma, beta or ge.ZerosLike(gamma), epsilon=epsilon, **axes).y
    else:
        y = ge.RmsNorm(total, gamma, epsilon=epsilon).y
    return y, None, None, total


@rules.exports(ge.LayerNormLike)
def _export_layer_norm(w: Writer, op: ge.LayerNormLike) -> list[NodeInput | None]:
    (addends, gamma, beta), dtype = op.ports, w.spec(op.y).dtype
    x = reduce(lambda a, b: w.node("Add", a, b), addends)
    axis = -w.rank(gamma) if op.first_axis is None else op.first_axis
    if (constant := w.constant_of(beta)) and not constant.array().any():
        beta = None
    pairs = zip(op.prototype.outputs, op.results, strict=False)
    wanted = {port.name: w.spec(result).dtype for port, result in pairs if w.wants(result)}
    statistics = {name: kind for name, kind in wanted.items() if name not in ("x", "y")}
    offered = {"mean": DType.F32, "rstd": DType.F32} if op.centres else {}
    is_offered = statistics.items() <= offered.items() and w.opset >= (17 if op.centres else 23)
    if gamma is not None and is_offered:
        type = "LayerNormalization" if op.centres else "RMSNormalization"
        operands = x, w.cast(gamma, dtype), beta and w.cast(beta, dtype)
        outputs = w.nodes(
            type, 3 if statistics else 1, *operands, axis=axis, epsilon=op.variance_epsilon
        )
        named: dict[str, NodeInput] = dict(zip(("y", "mean", "rstd"), outputs, strict=False))
    else:
        wide = DType.F32 if dtype.size == 2 else dtype
        widened = x if wide is dtype else w.node("Cast", x, to=CODES[wide])
        named = _formula(w, op, widened, axis, wide, beta, "rstd" in wanted)
        for name, kind in wanted.items():
            if kind is not wide and name in named:
                named[name] = w.node("Cast", named[name], to=CODES[kind])
    return [x if port.name == "x" else named.get(port.name) for port in op.prototype.outputs]


def _formula(
    w: Writer,
    op: ge.LayerNormLike,
    x: NodeInput,
    axis: int,
    dtype: DType,
    beta: SSAValue | None,
    has_rstd: bool,
) -> dict[str, NodeInput]:
    rank = w.spec(op.y).rank
    axes = (
        range(axis, 0)
        if rank is None and axis < 0
        else range(normal_axis(axis, w.rank(op.y)), w.rank(op.y))
    )
    named: dict[str, NodeInput] = {}
    if op.centres:
        named["mean"] = w.with_axes("ReduceMean", x, axes)
        x = w.node("Sub", x, named["mean"])
    named["variance"] = w.with_axes("ReduceMean", w.node("Mul", x, x), axes)
    deviation = w.node(
        "Sqrt", w.node("Add", named["variance"], w.constant(op.variance_epsilon, dtype))
    )
    if has_rstd:
        named["rstd"] = w.node("Reciprocal", deviation)
    y = w.node("Div", x, deviation)
    for type, parameter in (("Mul", op.ports.gamma), ("Add", beta)):
        y = y if parameter is None else w.node(type, y, w.cast(parameter, dtype))
    return named | {"y": y}

"""Every schedule, on seeded random shapes and for every target, against onnxruntime."""

import math
import os

import numpy as np
import pytest
from onnx import TensorProto

import ge_mlir

from helpers.native import EMULATED, TARGETS, Net, titles

ROUNDS = int(os.environ.get("GE_MLIR_TEST_ROUNDS", "1"))


def seeded(count, *, on_gpu=True):
    """Each seed on one of the CPU's targets, and as GPU kernels under emulation."""
    seeds = range(count * ROUNDS)
    cases = [pytest.param(n, TARGETS[n % len(TARGETS)], id=str(n)) for n in seeds]
    cases += [pytest.param(n, EMULATED, id=f"ptx-{n}") for n in seeds if on_gpu]
    return pytest.mark.parametrize(("seed", "target"), cases)


on_both = pytest.mark.parametrize("target", ["cpu", EMULATED])


def window(net, rank, *, dilated=True):
    """Attributes of a sliding window, and input lengths that it fits."""
    sizes = [net.pick(1, 1, 2, 3, 3, 5) for _ in range(rank)]
    dilations = [net.pick(1, 1, 1, 2) if dilated else 1 for _ in range(rank)]
    longest = (60, 19, 6)[rank - 1]
    lengths = [(k - 1) * d + net.number(1, longest) for k, d in zip(sizes, dilations, strict=True)]
    pads = [net.number(0, size - 1) for size in sizes * 2]
    strides = [net.pick(1, 1, 2, 3) for _ in range(rank)]
    return {
        "kernel_shape": sizes,
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
    }, lengths


def activated(net, x):
    return net.op(net.pick("Relu", "Sigmoid", "Tanh", "Identity", "HardSwish"), x)


@seeded(48)
def test_convolution(seed, target):
    net = Net(seed)
    attributes, lengths = window(net, net.pick(1, 2, 2, 2, 3))
    groups, inputs, outputs = net.pick(1, 1, 2, 5), net.number(1, 20), net.number(1, 40)
    if seed % 3 == 0:
        groups, inputs, outputs = net.number(2, 40), 1, net.pick(1, 1, 1, 2)
    x = activated(net, net.input([net.pick(1, 1, 3), groups * inputs, *lengths]))
    filter = net.pick(net.weight, net.weight, net.input)(
        [groups * outputs, inputs, *attributes["kernel_shape"]]
    )
    bias = [net.weight([groups * outputs])] * net.pick(0, 1)
    net.check(
        activated(net, net.op("Conv", x, filter, *bias, group=groups, **attributes)), target=target
    )


@seeded(12, on_gpu=False)
def test_winograd(seed, target):
    net = Net(seed)
    inputs, outputs = net.number(40, 70), net.number(40, 70)
    x = activated(net, net.input([net.pick(1, 2), inputs, net.number(9, 30), net.number(9, 30)]))
    pads = [net.number(0, 2) for _ in range(4)]
    y = net.op("Conv", x, net.weight([outputs, inputs, 3, 3]), net.weight([outputs]), pads=pads)
    result = net.check(net.op("Relu", y), target=target)
    assert any("winograd" in group.lowered_function for group in result.groups)


@pytest.mark.parametrize("target", [*TARGETS, "cpu:no-winograd", EMULATED])
def test_nans_and_infinities_stay_in_their_windows(target):
    net = Net()
    x = net.random([1, 48, 18, 21])
    x[0, 3, 5, 5], x[0, 9, 17, 20], x[0, 0, 0, 12] = np.inf, -np.inf, np.nan
    y = net.op("Conv", net.input(value=x), net.weight([43, 48, 3, 3]), pads=[1] * 4)
    kernels = [group.lowered_function for group in net.check(y, target=target).groups]
    assert any("winograd" in kernel for kernel in kernels) == (target in TARGETS)


@seeded(12)
def test_transposed_convolution(seed, target):
    net = Net(seed)
    attributes, lengths = window(net, net.pick(1, 2, 2, 3))
    groups, inputs, outputs = net.pick(1, 1, 3), net.number(1, 9), net.number(1, 9)
    extra = [net.number(0, stride - 1) for stride in attributes["strides"]]
    x = net.input([net.pick(1, 2), groups * inputs, *lengths])
    shape = [groups * inputs, outputs, *attributes["kernel_shape"]]
    bias = net.weight([groups * outputs])
    attributes |= {"group": groups, "output_padding": extra}
    filter = net.weight(shape) if seed % 3 else net.input(shape)
    net.check(net.op("ConvTranspose", x, filter, bias, **attributes), target=target)


@on_both
@pytest.mark.parametrize(
    ("size", "stride", "dilation"),
    [(3, 2, 1), (4, 2, 1), (2, 3, 1), (3, 1, 2), (3, 3, 2), (2, 2, 4)],
)
def test_a_transposed_convolution_spreads_no_nan(size, stride, dilation, target):
    net = Net()
    x = net.random([1, 2, 5, 6])
    x[0, 0, 1, 1], x[0, 1, 4, 5] = np.nan, np.inf
    steps = {"strides": [stride, 2], "dilations": [dilation, 1]}
    y = net.op("ConvTranspose", net.input(value=x), net.weight([2, 3, size, 3]), **steps)
    net.check(y, target=target)


@on_both
def test_an_infinite_filter_of_a_transposed_convolution_meets_no_padding(target):
    net, filter = Net(), np.float32([[[1, np.inf, 2, -np.inf], [np.nan, 1, 1, 1]]])
    x = net.input(value=np.float32([[[1, 2, -1, 0, 3, np.inf, -1, np.nan, 1]]]))
    filters = filter, net.input(value=filter)
    net.check(*(net.op("ConvTranspose", x, w, strides=[2]) for w in filters), target=target)


@on_both
@pytest.mark.parametrize(("dtype", "low"), [("f2", -10), ("f4", -18), ("f8", -40)])
def test_the_logarithm_of_a_sum_near_one_keeps_its_digits(dtype, low, target):
    net, inf, nan = Net(), np.inf, np.nan
    rows = [[0, low, low], [0, 0, low], [-inf, 0, -inf], [-inf] * 3, [inf, 0, 0], [nan, 0, 0]]
    x, axes = net.input(value=np.array(rows, dtype)), np.array([1])
    total = net.op("Log", net.op("ReduceSum", net.op("Exp", x), axes))
    model = net.model(net.op("LogSoftmax", x), net.op("ReduceLogSumExp", x, axes), total)
    result = ge_mlir.compile(ge_mlir.load(model), target=target, jobs=1, cache=False)
    softmax, *sums = result.require_program().run(net.feed)
    expected = np.array([np.log1p(2 * np.exp(low)), np.log(2 + np.exp(low)), 0, -inf, inf, nan])
    for found in sums:
        np.testing.assert_allclose(found.ravel(), expected, rtol=1e-3)
    np.testing.assert_allclose(softmax[:3], rows[:3] - expected[:3, None], rtol=1e-3)
    assert np.isnan(softmax[3:]).all() and result.fallbacks == []


@seeded(24)
def test_pooling(seed, target):
    net = Net(seed)
    attributes, lengths = window(net, net.pick(1, 2, 2, 3), dilated=seed % 2 == 0)
    x = activated(net, net.input([net.pick(1, 2), net.number(1, 40), *lengths]))
    attributes["ceil_mode"] = net.pick(0, 1)
    if set(attributes["dilations"]) != {1}:
        attributes["pads"] = [0] * len(attributes["pads"])  # or a window may hold only padding
        attributes["ceil_mode"] = 0
    if net.pick(True, False):
        net.check(net.op("MaxPool", x, **attributes), target=target)
    else:
        net.check(
            net.op("AveragePool", x, count_include_pad=net.pick(0, 1), **attributes), target=target
        )


@seeded(32)
def test_matmul(seed, target):
    net = Net(seed, dtype=np.float64 if seed % 7 == 0 else np.float32)
    rows, depth, columns = (net.pick(1, net.number(2, 70), net.number(100, 300)) for _ in range(3))
    left, right = net.pick(([], []), ([3], []), ([2, 3], [2, 3]), ([2, 1], [3]), ([], [2]))

    def operand(make, batch, height, width):
        if net.pick(True, False):
            return make([*batch, height, width])
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        return net.op("Transpose", make([*batch, width, height]), perm=order)

    a = net.input([depth]) if seed % 11 == 3 else operand(net.input, left, rows, depth)
    b = (
        net.weight([depth])
        if seed % 11 == 5
        else operand(net.pick(net.weight, net.input), right, depth, columns)
    )
    net.check(net.op("Relu", net.op("Add", net.op("MatMul", a, b), net.weight([]))), target=target)


@seeded(12)
def test_attention_is_one_kernel(seed, target):
    net = Net(seed)
    batch, heads, queries, keys, depth = (
        net.pick(1, 2),
        net.number(1, 3),
        net.number(2, 80),
        net.number(2, 80),
        net.number(2, 40),
    )
    q = net.op("Transpose", net.input([batch, queries, heads, depth]), perm=[0, 2, 1, 3])
    k = net.op("Transpose", net.input([batch, keys, heads, depth]), perm=[0, 2, 3, 1])
    v = net.input([batch, net.pick(1, heads), keys, net.number(2, 40)])
    is_hidden = net.rng.random([batch, 1, 1, keys]) < 0.3
    is_hidden[..., 0] = False
    mask = net.input(value=np.where(is_hidden, -np.inf, 0).astype(np.float32))
    scores = net.op("Add", net.op("MatMul", net.op("Mul", q, np.float32(depth**-0.5)), k), mask)
    result = net.check(net.op("MatMul", net.op("Softmax", scores), v), target=target)
    assert len(result.groups) == 1


@seeded(40)
def test_reduction(seed, target):
    net = Net(seed)
    shape = [net.pick(1, net.number(2, 9), net.number(10, 45)) for _ in range(net.number(1, 4))]
    x, axis = activated(net, net.input(shape)), net.number(0, len(shape) - 1)
    axes = np.array(sorted({axis, net.number(0, len(shape) - 1)}))
    keepdims = net.pick(0, 1)
    y = net.pick(
        lambda: net.op(
            net.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"),
            x,
            axes,
            keepdims=keepdims,
        ),
        lambda: net.op(net.pick("Softmax", "LogSoftmax"), x, axis=axis),
        lambda: net.op(
            "LayerNormalization", x, net.weight(shape[axis:]), net.weight(shape[axis:]), axis=axis
        ),
        lambda: net.op(
            net.pick("ArgMax", "ArgMin"),
            net.op("Round", x),
            axis=axis,
            keepdims=keepdims,
            select_last_index=net.pick(0, 1),
        ),
        lambda: net.op(
            "CumSum", x, np.int64(axis), exclusive=net.pick(0, 1), reverse=net.pick(0, 1)
        ),
    )()
    net.check(net.op("Neg", y), target=target)


@on_both
def test_a_long_sum_keeps_its_precision(target):
    net = Net()
    x = net.input(value=np.full([3_000_000], 0.1, np.float32))
    program = net.check(net.op("ReduceMean", x), tolerance=1e-1, target=target).program
    np.testing.assert_allclose(program.run(net.feed)[0], 0.1, rtol=1e-6)


@seeded(40)
def test_chains_of_movements(seed, target):
    net = Net(seed)
    shape = [net.pick(1, 2, 3, 4, 6, 17, 24) for _ in range(4)]
    x = (
        net.op("Conv", net.input(shape), net.weight([shape[1], shape[1], 1, 1]))
        if seed % 2
        else net.input(shape)
    )
    for _ in range(5):
        x, shape = move(net, x, shape, net.number(0, len(shape) - 1))
    net.check(net.op("Add", x, net.weight(shape[-1:])), target=target)


def move(net, x, shape, axis):
    def resized(size):
        return [*shape[:axis], size, *shape[axis + 1 :]]

    size = shape[axis]
    match net.pick("transpose", "reshape", "slice", "pad", "gather", "concat", "tile", "split"):
        case "transpose":
            order = net.rng.permutation(len(shape)).tolist()
            return net.op("Transpose", x, perm=order), [shape[i] for i in order]
        case "reshape":
            sizes = net.rng.permutation(shape).tolist()
            sizes = [int(np.prod(sizes[:2])), *sizes[2:]] if net.pick(0, 1) else [1, *sizes]
            return net.op("Reshape", x, np.array(sizes)), sizes
        case "slice":
            start, step = net.number(0, size - 1), net.pick(1, 2, -1, -3)
            bounds = [np.array([n]) for n in (start, 10**6 * step, axis, step)]
            return net.op("Slice", x, *bounds), resized(len(range(size)[start::step]))
        case "pad":
            amounts = [net.number(0, min(size - 1, 3)) for _ in range(2)]
            mode = net.pick("constant", "reflect", "edge", "wrap")
            return net.op(
                "Pad", x, np.array(amounts), np.float32(2), np.array([axis]), mode=mode
            ), resized(size + sum(amounts))
        case "gather":
            indices = net.rng.integers(-size, size, net.number(1, 11))
            return net.op("Gather", x, net.input(value=indices), axis=axis), resized(len(indices))
        case "concat":
            return net.op("Concat", net.op("Abs", x), net.input(resized(3)), x, axis=axis), resized(
                2 * size + 3
            )
        case "split" if size > 1:
            return net.op("Split", x, np.array([1, size - 1]), axis=axis, outputs=2)[1], resized(
                size - 1
            )
    return net.op("Tile", x, np.array([1 + (i == axis) for i in range(len(shape))])), resized(
        2 * size
    )


@seeded(8)
def test_resize_norms_and_lrn_between_convolutions(seed, target):
    net = Net(seed)
    x = net.op(
        "Conv",
        net.input([2, 3, net.number(3, 9), net.number(3, 9)]),
        net.weight([12, 3, 3, 3]),
        pads=[1] * 4,
    )
    scales = np.float32([1, 1, net.pick(2, 0.7, 1.5), net.pick(2, 3)])
    x = net.op("Resize", x, "", scales, mode=net.pick("nearest", "linear"))
    parameters = net.weight([12]), net.weight([12])
    x = net.pick(
        lambda: net.op("GroupNormalization", x, *parameters, num_groups=3),
        lambda: net.op("InstanceNormalization", x, *parameters),
        lambda: net.op("LRN", x, size=net.pick(3, 5), beta=net.pick(0.75, 0.6)),
        lambda: net.op("Mul", x, net.op("Sigmoid", net.op("GlobalAveragePool", x))),
    )()
    result = net.check(net.op("Conv", x, net.weight([5, 12, 1, 1])), target=target)
    assert sum("Transpose" in title for title in titles(result)) <= 2


@pytest.mark.parametrize(
    "equation",
    ["bhqd,bhkd->bhqk", "ij,jk,kl->li", "...ij,...j->...i", "ijk->ki", "i,j->ij", "ij,ij->"],
)
@on_both
def test_einsum(equation, target):
    net = Net()
    sizes = dict(zip("bhqdkijl.", (2, 3, 5, 4, 7, 6, 9, 2, 3), strict=True))
    terms = equation.replace("...", ".").split("->")[0].split(",")
    net.check(
        net.op(
            "Einsum",
            *(net.input([sizes[label] for label in term]) for term in terms),
            equation=equation,
        ),
        target=target,
    )


SPECIAL = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    1e-30,
    -1e-30,
    88.5,
    90,
    -87,
    -110,
    3e38,
    -3e38,
    1,
    -1,
]


@pytest.mark.parametrize("target", [*TARGETS[:2], EMULATED])
@pytest.mark.parametrize(
    ("type", "reference"),
    [
        ("Exp", np.exp),
        ("Log", np.log),
        ("Tanh", np.tanh),
        ("Erf", np.vectorize(math.erf)),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Elu", lambda x: np.where(x > 0, x, np.expm1(x))),
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Sin", np.sin),
    ],
)
def test_elementary_functions_are_good_to_rounding(type, reference, target):
    net = Net()
    ladder = np.geomspace(1e-20, 1e4, 4000)
    x = np.concatenate([SPECIAL, np.linspace(-12, 12, 4001), ladder, -ladder]).astype(np.float32)
    module = ge_mlir.load(net.model(net.op(type, net.input(value=x))))
    (found,) = ge_mlir.compile(module, target=target).program.run([x])
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=2e-38)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
@on_both
def test_integer_arithmetic_wraps_and_rounds_as_onnxruntime_does(dtype, target):
    net = Net()
    limits = np.iinfo(dtype)
    a = net.rng.integers(limits.min, limits.max, 37, dtype, endpoint=True)
    b = net.rng.integers(max(limits.min, -9), 10, 37, dtype)
    a, b = net.input(value=a), net.input(value=np.where(b == 0, 3, b).astype(dtype))
    types = ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Less", "Equal", "BitwiseXor"]
    net.check(
        *(net.op(type, a, b) for type in types),
        net.op("Cast", a, to=TensorProto.FLOAT),
        target=target,
    )


@on_both
def test_an_exponent_beyond_the_signed_integers(target):
    net, bases, exponent = Net(), [8, 3, 2**64 - 1], 2**64 - 7
    x, y = (net.input(value=np.uint64(values)) for values in (bases, [exponent] * 3))
    module = ge_mlir.load(net.model(net.op("Pow", x, y)))
    program = ge_mlir.compile(module, target=target, jobs=1).require_program()
    for (found,) in (ge_mlir.evaluate(module, net.feed), program.run(net.feed)):
        assert found.tolist() == [pow(base, exponent, 2**64) for base in bases]


@pytest.mark.filterwarnings("ignore:invalid value")
@on_both
def test_every_float16_converts_exactly(target):
    net = Net()
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    singles = halves.astype(np.float32)
    with np.errstate(all="ignore"):
        between = np.concatenate([singles, (singles + np.roll(singles, 1)) / 2, singles * 1.0003])
    widened = net.op("Cast", net.input(value=halves), to=TensorProto.FLOAT)
    net.check(
        widened,
        net.op("Cast", net.input(value=between), to=TensorProto.FLOAT16),
        tolerance=0,
        target=target,
    )


@on_both
def test_a_float16_network(target):
    net = Net(dtype=np.float16)
    x = net.op(
        "Relu", net.op("Conv", net.input([1, 5, 9, 9]), net.weight([19, 5, 3, 3]), pads=[1] * 4)
    )
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[3, 3])
    net.check(
        net.op("MatMul", net.op("Flatten", x), net.weight([171, 10])), tolerance=1e-2, target=target
    )


@on_both
def test_nan_wins_in_max_pool_and_maximum(target):
    net = Net()
    x = net.random([1, 9, 4, 4])
    x[0, :, 1, 2] = np.nan
    name = net.input(value=x)
    outputs = (
        net.op("MaxPool", name, kernel_shape=[2, 2], strides=[2, 2]),
        net.op("ReduceMax", name, np.array([2])),
    )
    pooled, reduced = ge_mlir.compile(ge_mlir.load(net.model(*outputs)), target=target).program.run(
        [x]
    )
    np.testing.assert_array_equal(pooled, x.reshape(1, 9, 2, 2, 2, 2).max((3, 5)))
    np.testing.assert_array_equal(reduced, x.max(2, keepdims=True))


@pytest.mark.parametrize("depth", [25_088, 300_001])
@on_both
def test_a_long_product_keeps_its_precision(depth, target):
    net = Net()
    a, b = (net.input(value=np.full(shape, 0.1, np.float32)) for shape in ([3, depth], [depth, 9]))
    pooled = net.op("AveragePool", net.op("Unsqueeze", a, np.array([0])), kernel_shape=[depth - 1])
    module = ge_mlir.load(net.model(net.op("MatMul", a, b), pooled))
    product, mean = ge_mlir.compile(module, target=target).require_program().run(net.feed)
    np.testing.assert_allclose(product, 0.01 * depth, rtol=3e-5)
    np.testing.assert_allclose(mean, 0.1, rtol=1e-6)


@on_both
def test_a_long_chain_of_movements_is_cut_into_groups(target):
    net = Net()
    x = net.input([6, 35])
    for _ in range(20):
        x = net.op("Reshape", net.op("Transpose", x), np.array([6, 35]))
    assert len(net.check(x, target=target).groups) > 3

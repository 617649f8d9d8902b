"""Random quantised ONNX models of one op or a few, and their check beside onnxruntime."""

import ml_dtypes
import numpy as np

import ge_mlir

from helpers import oracle
from helpers.guard_pages import compile_apart, run_guarded
from helpers.native import Net
from tools.checks.saturation import without_saturation

VENDOR = "com.microsoft."
KINDS = {}
"""By name, a function that adds to a `QuantizedNet` and gives an output."""


def kind(function):
    KINDS[function.__name__] = function
    return function


class QuantizedNet(Net):
    is_exact = True
    """False once a product has been spelt with floats, whose ties may then fall either way."""

    def chance(self, probability):
        return self.rng.random() < probability

    def byte_type(self):
        return self.pick(np.uint8, np.int8)

    def codes(self, shape, dtype):
        """Anywhere in the range, at its ends, or near one value with a few outliers."""
        least, greatest = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
        anywhere, style = self.rng.integers(least, greatest + 1, shape), self.number(0, 3)
        if style == 0:
            anywhere = self.rng.choice([least, greatest, greatest, least + 1], shape)
        elif style == 1:
            near = self.number(least, greatest) + self.rng.integers(-30, 30, shape)
            anywhere = np.where(self.rng.random(shape) < 0.01, anywhere, near.clip(least, greatest))
        return np.asarray(anywhere).astype(dtype)

    def scale(self, shape=(), size=0.02):
        return np.asarray(size * self.rng.uniform(0.5, 2, shape), np.float32)

    def grid(self, dtype, size=0.02):
        return self.scale((), size), self.codes((), dtype)

    def operand(self, array, constant=0.7):
        return self.constant(array) if self.chance(constant) else self.input(value=array)

    def dequantized(self, shape, dtype):
        return self.op(
            "DequantizeLinear", self.input(value=self.codes(shape, dtype)), *self.grid(dtype)
        )

    def requantized(self, x, dtype, size):
        grid = [self.constant(each) for each in self.grid(dtype, size)]
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def channel_weights(self, shape, axis, dtype):
        """Codes with their scales and zero points: for each channel or for all, and often of 0."""
        each = shape[axis : axis + 1 or None] if self.chance(0.6) else ()
        zero = np.zeros(each, dtype) if self.chance(0.5) else self.codes(each, dtype)
        return self.codes(shape, dtype), self.scale(each), zero

    def convolution(self):
        """The shapes of an input and a filter, and the attributes."""
        rank = self.pick(1, 2, 2, 2, 3)
        groups = self.pick(1, 1, 1, 2, 19)
        inputs = 1 if groups == 19 else self.pick(1, 3, 4, 6, 16, 37)
        outputs = self.pick(1, 1, 2) if groups == 19 else self.pick(1, 8, 21, 70)
        window = [self.pick(1, 3, 2)] * rank if self.chance(0.7) else self.rng.integers(1, 4, rank)
        attributes = {
            "group": groups,
            "strides": [self.pick(1, 1, 2)] * rank,
            "dilations": [self.pick(1, 1, 1, 2)] * rank,
            "pads": self.rng.integers(0, self.pick(1, 2, 3), 2 * rank).tolist(),
        }
        lengths = [self.number(5, 9 if rank == 3 else 19) for _ in range(rank)]
        x = [self.number(1, 2), inputs * groups, *lengths]
        return x, [outputs * groups, inputs, *map(int, window)], attributes

    def matrices(self):
        depth, columns = self.pick(1, 3, 16, 35, 64, 130), self.pick(1, 7, 16, 40, 75)
        batch = self.pick([], [], [2], [2, 3])
        rows = self.pick(1, 2, 5, 13, 33)
        return [*batch, rows, depth], [*batch * self.chance(0.3), depth, columns]


@kind
def quantize_and_dequantize(net):
    dtype = net.pick(np.uint8, np.int8, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint4)
    shape, axis = [net.number(1, 4), net.number(2, 21), net.number(2, 40)], net.number(-3, 2)
    tables, attributes = net.pick((), shape[axis : axis + 1 or None], shape.copy()), {"axis": axis}
    if len(tables) == 3:
        attributes["block_size"] = block = net.pick(2, 3, 16)
        tables[axis] = -(-shape[axis] // block)
    scale = (
        np.float32(net.pick(0.25, -0.5)) * np.ones(tables, "f")
        if net.chance(0.5)
        else net.scale(tables)
    )
    x = np.round(net.random(shape) * 64) / 8  # many are ties
    x.flat[:4] = np.inf, -np.inf, 3e9, -3e9
    if ml_dtypes.iinfo(dtype).bits != 8 or len(tables) == 3:
        x = x.clip(-1e4, 1e4)  # onnxruntime converts these before it saturates
    grid = net.constant(scale), net.constant(net.codes(tables, dtype))
    domain = VENDOR * (len(tables) < 3 and net.chance(0.3))
    codes = net.op(f"{domain}QuantizeLinear", net.input(value=x), *grid, **attributes)
    return net.op(f"{domain}DequantizeLinear", codes, *grid, **attributes)


@kind
def dynamic_matmul(net):
    left, right = net.matrices()
    x = net.input(value=net.pick(net.random(left), abs(net.random(left)), np.zeros(left, "f")))
    codes, scale, zero = net.channel_weights(right[-2:], -1, net.byte_type())
    if net.chance(0.4):
        return net.op(
            f"{VENDOR}DynamicQuantizeMatMul", x, codes, scale, zero, net.weight(right[-1:])
        )
    q, step, offset = net.op("DynamicQuantizeLinear", x, outputs=3)
    if net.chance(0.3):
        return net.op(f"{VENDOR}MatMulIntegerToFloat", q, codes, step, scale, offset, zero)
    sums = net.op("Cast", net.op("MatMulInteger", q, codes, offset, zero), to=1)
    return net.op("Mul", sums, net.op("Mul", step, scale))


@kind
def integer_matmul(net):
    (left, right), types = net.matrices(), (net.byte_type(), net.byte_type())
    codes, _, zero = net.channel_weights(right, -1, types[1])
    zero = np.broadcast_to(zero, [*right[:-2], 1, right[-1]]) if zero.ndim and right[2:] else zero
    zeros = [net.operand(net.codes((), types[0])), net.operand(zero)][: net.pick(0, 1, 2, 2)]
    return net.op(
        "MatMulInteger", net.input(value=net.codes(left, types[0])), net.operand(codes), *zeros
    )


@kind
def integer_convolution(net):
    (x, filter, attributes), types = net.convolution(), (net.byte_type(), net.byte_type())
    zeros = [net.operand(net.codes((), dtype)) for dtype in types][: net.pick(0, 1, 1, 2)]
    operands = (
        net.input(value=net.codes(x, types[0])),
        net.operand(net.codes(filter, types[1]), 0.8),
    )
    return net.op("ConvInteger", *operands, *zeros, **attributes)


@kind
def qlinear_product(net):
    dtype, form = net.byte_type(), net.pick("QLinearConv", "QLinearConv", "QLinearMatMul", "QGemm")
    left, right, attributes = net.convolution() if form == "QLinearConv" else (*net.matrices(), {})
    axis, others = 0 if form == "QLinearConv" else -1, [*net.grid(dtype, 0.5)]
    if form != "QLinearConv":
        right = right[-2:]
    bias = net.rng.integers(-9999, 9999, right[axis]).astype(np.int32)
    if form == "QGemm":
        form, attributes = VENDOR + form, {"alpha": 0.75, "transB": net.number(0, 1)}
        left, others = left[-2:], [bias, *others[: net.pick(0, 2)]]
        right, axis = (right[::-1], 0) if attributes["transB"] else (right, -1)
    codes, scale, zero = net.channel_weights(right, axis, net.byte_type())
    if form == "QLinearConv":
        others, zero = [*others, bias], np.full_like(zero, zero.flat[0])  # onnxruntime insists
    x = net.input(value=net.codes(left, dtype))
    return net.op(form, x, *net.grid(dtype), codes, scale, zero, *others, **attributes)


@kind
def qlinear_op(net):
    dtype, shape = net.byte_type(), [2, net.number(1, 20), net.number(3, 9), net.number(3, 9)]

    def operand(shape=shape):
        return net.input(value=net.codes(shape, dtype)), *net.grid(dtype)

    forms = {
        "Add": lambda: ([*operand(), *operand(), *net.grid(dtype, 0.04)], {}),
        "Mul": lambda: ([*operand(), *operand([*shape[:2], 1, 1]), *net.grid(dtype, 0.1)], {}),
        "Concat": lambda: ([*net.grid(dtype), *operand(), *operand()], {"axis": net.number(-1, 3)}),
        "Where": lambda: (
            [net.input(value=net.random(shape) > 0), *operand(), *operand(), *net.grid(dtype)],
            {},
        ),
        "Sigmoid": lambda: ([*operand(), *net.grid(dtype, 0.004)], {}),
        "LeakyRelu": lambda: ([*operand(), *net.grid(dtype)], {"alpha": 0.1}),
        "Softmax": lambda: (
            [*operand(), *net.grid(dtype, 0.004)],
            {"axis": net.number(-1, 3), "opset": net.pick(11, 13)},
        ),
        "GlobalAveragePool": lambda: (
            [*operand(), *net.grid(dtype)],
            {"channels_last": net.number(0, 1)},
        ),
        "AveragePool": lambda: (
            [*operand(), *net.grid(dtype)],
            {
                "kernel_shape": [2, 3],
                "pads": [1, 1, 0, 1],
                "count_include_pad": net.number(0, 1),
                "channels_last": net.number(0, 1),
            },
        ),
    }
    name = net.pick(*forms)
    inputs, attributes = forms[name]()
    return net.op(f"{VENDOR}QLinear{name}", *inputs, **attributes)


@kind
def qdq_product(net):
    net.is_exact, dtype = False, net.byte_type()
    form = net.pick("Conv", "Conv", "MatMul", "Gemm")
    left, right, attributes = net.convolution() if form == "Conv" else (*net.matrices(), {})
    if form == "Gemm":
        left, right, attributes = left[-2:], right[:-3:-1], {"transB": 1}
    axis = -1 if form == "MatMul" else 0
    codes, scale, zero = net.channel_weights(right, axis, net.byte_type())
    operands = [
        net.dequantized(left, dtype),
        net.op("DequantizeLinear", net.operand(codes, 0.8), scale, zero, axis=axis),
    ]
    if form != "MatMul":
        bias = net.rng.integers(-9999, 9999, right[0]).astype(np.int32)
        operands.append(net.op("DequantizeLinear", bias, net.scale(right[:1], 1e-3), axis=0))
    y = net.op(form, *operands, **attributes)
    y = net.op("Relu", y) if net.chance(0.3) else y
    return net.op("QuantizeLinear", y, *net.grid(dtype, 0.5)) if net.chance(0.8) else y


@kind
def qdq_op(net):
    dtype, shape = net.byte_type(), [2, net.number(1, 20), net.number(3, 9), net.number(3, 9)]
    grid = net.scale() * net.pick(1, 1, -1), net.codes((), dtype)
    x = net.op("DequantizeLinear", net.input(value=net.codes(shape, dtype)), *grid)
    y = net.pick(
        lambda: net.op("Add", x, net.dequantized(shape, dtype)),
        lambda: net.op("Concat", x, net.dequantized(shape, dtype), x, axis=net.number(0, 3)),
        lambda: net.op("MaxPool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 1]),
        lambda: net.op("Flatten", net.op("Transpose", x, perm=[0, 3, 1, 2])),
    )()
    return net.op("QuantizeLinear", y, *(grid if net.chance(0.5) else net.grid(dtype)))


@kind
def weights_only(net):
    dtype = net.pick(np.int8, np.uint8, np.int16, ml_dtypes.int4, ml_dtypes.uint4, np.float16)
    is_convolution = net.chance(0.3)
    left, right, attributes = net.convolution() if is_convolution else (*net.matrices(), {})
    if dtype is np.float16:
        right[-1] *= 1 if is_convolution else 40  # a small one is folded
        weights = net.op("Cast", net.random(right).astype(dtype), to=1)
    else:
        axis = (
            net.number(0, len(right) - 1)
            if net.chance(0.3)
            else 0
            if is_convolution
            else len(right) - 2
        )
        tables, options = net.pick((), [right[axis]], right.copy(), right.copy()), {"axis": axis}
        if len(tables) > 1:
            options["block_size"] = block = net.pick(2, 16, 32)
            tables[axis] = -(-right[axis] // block)
        zero = [net.codes(tables, dtype)] * net.chance(0.6)
        weights = net.op(
            "DequantizeLinear", net.codes(right, dtype), net.scale(tables), *zero, **options
        )
    return net.op("Conv" if is_convolution else "MatMul", net.input(left), weights, **attributes)


@kind
def matmul_nbits(net):
    (left, (*_, depth, columns)), bits = net.matrices(), net.pick(2, 4, 4, 8)
    block = net.pick(16, 32, 32, 64, 128)
    blocks = -(-depth // block)
    codes = net.codes([columns, blocks, block * bits // 8], np.uint8)
    zeros = [np.zeros(0), net.codes([columns, -(-blocks * bits // 8)], np.uint8)]
    zeros += [net.scale([columns, blocks], 2)] * (bits == 4)
    zero = net.pick(*zeros)
    level = net.pick(0, 4) if bits > 2 else 0
    operands = [
        net.input(left),
        net.operand(codes, 1 if level else 0.8),
        net.scale([columns, blocks]) - np.float32(0.015),
    ]
    operands += [zero if zero.size else "", "", net.weight([columns]) if net.chance(0.5) else ""]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return net.op(f"{VENDOR}MatMulNBits", *operands, accuracy_level=level, **attributes)


@kind
def gather_blocks(net):
    dtype, rows = net.pick(np.uint8, ml_dtypes.int4, ml_dtypes.uint4), net.number(2, 40)
    bits, width = net.pick(2, 4, 8) if dtype is np.uint8 else 4, net.pick(16, 40, 96)
    count, axis = (
        8 // bits if dtype is np.uint8 else 1,
        1 if dtype is np.uint8 else net.pick(0, 1, 1),
    )
    width += dtype is not np.uint8 and net.chance(0.5)
    tables = [rows, width]
    tables[axis] = -(-tables[axis] // 16)
    zero = [net.codes([tables[0], -(-tables[1] // count)], dtype)] * net.chance(0.5)
    indices = net.input(value=net.rng.integers(-rows - 1, rows + 2, [2, net.number(1, 9)]))
    operands = net.codes([rows, width // count], dtype), indices, net.scale(tables), *zero
    return net.op(
        f"{VENDOR}GatherBlockQuantized", *operands, block_size=16, bits=bits, quantize_axis=axis
    )


def draw(name, seed):
    """A net of this kind, and its model."""
    net = QuantizedNet([seed, *name.encode()])
    return net, net.model(KINDS[name](net))


def covering_cases():
    """The first seeds of each kind that between them hold every type of node that it can draw."""
    for name in KINDS:
        seen = set()
        for seed in range(40):
            if types := {(n.domain, n.op_type) for n in draw(name, seed)[1].graph.node} - seen:
                seen |= types
                yield name, seed


def assert_like_onnxruntime(net, found, expected):
    """The same integers, or if the net is not exact, a few that are one step away."""
    for ours, theirs in zip(found, expected, strict=True):
        if net.is_exact or theirs.dtype.kind == "f":
            oracle.assert_agree([ours], [theirs], 1e-5)
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        gaps = abs(ours.astype(int) - theirs)
        assert gaps.max() <= 1 and gaps.sum() <= 1 + gaps.size // 1000


def opened(net, model):
    """A copy in which the sizes of the inputs are dynamic, but for those of constants."""
    copy = type(model).FromString(model.SerializeToString())
    for value in copy.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if net.chance(0.7) and dim.dim_value > 1:
                dim.dim_param = f"{value.name}_{axis}"
    return copy


def check(name, seed, routes):
    """`routes` are targets, and the words evaluate, optimize and dynamic."""
    net, model = draw(name, seed)
    expected, arrays = oracle.run(without_saturation(model), net.feed), [*net.feed.values()]
    for route in routes:
        module = ge_mlir.load(opened(net, model) if isinstance(route, tuple) else model)
        if route == "evaluate":
            found = ge_mlir.evaluate(module, net.feed)
        elif route == "optimize":
            ge_mlir.optimize(module)
            exported = ge_mlir.to_onnx(module)
            assert len(exported.graph.node) <= len(model.graph.node)
            found = oracle.run(without_saturation(exported), net.feed)
        elif isinstance(route, tuple):
            program = compile_apart(module, target=route[0])
            found = run_guarded(program, arrays, 3)
            assert not program.compiles_when_run and not program._by_shapes
        else:
            result = ge_mlir.compile(module, target=route, jobs=1, cache=False)
            found = result.require_program().run(net.feed, threads=3)
            assert result.fallbacks == []
        assert_like_onnxruntime(net, found, expected)

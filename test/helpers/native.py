"""Small ONNX models, and the check that their native code agrees with onnxruntime."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ge_mlir
from ge_mlir.backends.cpu.target import find_target

from helpers import oracle
from helpers.byte_instructions import StandInTarget

HOST = find_target("cpu")


def runnable_as(level):
    """That level's own code if this processor can run it, and otherwise its schedule."""
    target = find_target(f"cpu:{level}")
    if target.triple == HOST.triple and {*target.features} <= {*HOST.features}:
        return target
    return as_for(target)


def as_for(target):
    """The target's schedule for this processor. LLVM splits the vectors that are too wide."""
    widths = {"vector_bytes": target.vector_bytes, "registers": target.registers}
    fields = vars(HOST.without_vnni()) | widths | {"name": f"as for {target.name}"}
    return StandInTarget(**fields, model=target)


LEVELS = {
    "avx2": runnable_as("avx2"),
    "avx512": runnable_as("avx512"),
    # So small a cache cuts even a test's tensors into bands.
    "neon": replace(runnable_as("neon"), name="as for neon", cache_bytes=32 << 10),
}
VNNI_LEVELS = {level: runnable_as(level) for level in ("avx2-vnni", "avx512-vnni")}
TARGETS = ["cpu", "cpu:generic", *(other for other in LEVELS.values() if other.name != HOST.name)]
EMULATED = "ptx:emulate"


class Net:
    def __init__(self, seed=0, opset=21, dtype=np.float32):
        self.rng = np.random.default_rng(seed)
        self.opset, self.dtype = opset, dtype
        self.nodes, self.weights, self.feed = [], [], {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def random(self, shape):
        return np.asarray(self.rng.standard_normal(shape)).astype(self.dtype)

    def input(self, shape=None, value=None):
        name = f"x{len(self.feed)}"
        self.feed[name] = self.random(shape) if value is None else np.asarray(value)
        return name

    def weight(self, shape):
        return self.constant(self.random(shape))

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, type, *inputs, outputs=1, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        domain, _, type = type.rpartition(".")
        self.nodes.append(
            helper.make_node(type, inputs, names, domain=domain or None, **attributes)
        )
        return names[0] if outputs == 1 else names

    def by_numpy(self, x):
        """An op that has no kernel, since its axis is an input. That has the default 0."""
        self.weights.append(numpy_helper.from_array(np.array(0), "axis"))
        return self.op("CumSum", x, "axis")

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        if any(weight.name == "axis" for weight in self.weights):
            inputs.append(helper.make_tensor_value_info("axis", TensorProto.INT64, []))
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(name, 1) for name in {n.domain for n in self.nodes} - {""}]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, *outputs, target="cpu", tolerance=1e-4, is_native=True):
        model = self.model(*outputs)
        result = ge_mlir.compile(ge_mlir.load(model), target=target, jobs=1, cache=False)
        found = result.require_program().run(self.feed, threads=1)
        oracle.assert_agree(found, oracle.run(model, self.feed), tolerance)
        for shared, alone in zip(result.program.run(self.feed, threads=3), found, strict=True):
            assert shared.tobytes() == alone.tobytes()
        assert (result.fallbacks == []) == is_native
        return result


def titles(result):
    return [group.title for group in result.groups]


def residual_network(net):
    def convolution(x, inputs, outputs, size, stride=1):
        weights = net.constant(net.random([outputs, inputs, size, size]) / (size * inputs**0.5))
        return net.op(
            "Conv", x, weights, net.weight([outputs]), pads=[size // 2] * 4, strides=[stride] * 2
        )

    x = net.op("Relu", convolution(net.input([2, 3, 37, 41]), 3, 24, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    inner = net.op("Relu", convolution(net.op("Relu", convolution(x, 24, 16, 1)), 16, 16, 3, 2))
    x = net.op("Relu", net.op("Add", convolution(inner, 16, 70, 1), convolution(x, 24, 70, 1, 2)))
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.op("Gemm", pooled, net.weight([10, 70]), net.weight([10]), transB=1)


def encoder(net, tokens=45, heads=3, width=72):
    def heads_of(x, order):
        projected = net.op("MatMul", x, net.random([width, width]) / width**0.5)
        split = net.op("Reshape", projected, np.array([2, tokens, heads, -1]))
        return net.op("Transpose", split, perm=order)

    def norm(x):
        return net.op("LayerNormalization", x, net.weight([width]), net.weight([width]))

    ids = net.input(value=net.rng.integers(0, 50, [2, tokens]))
    x = norm(net.op("Gather", net.weight([50, width]), ids))
    scores = net.op("MatMul", heads_of(x, [0, 2, 1, 3]), heads_of(x, [0, 2, 3, 1]))
    mixed = net.op("MatMul", net.op("Softmax", scores), heads_of(x, [0, 2, 1, 3]))
    joined = net.op("Transpose", mixed, perm=[0, 2, 1, 3])
    x = norm(net.op("Add", x, net.op("Reshape", joined, np.array([2, tokens, width]))))
    return net.op("Gelu", net.op("MatMul", x, net.weight([width, 100])))

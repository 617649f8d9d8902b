"""Small ONNX models, and the check that their native code agrees with onnxruntime."""

from dataclasses import replace

import judge
import numpy as np
from onnx import helper, numpy_helper

import ge_mlir
from ge_mlir.backends.cpu.target import find_target

HOST = find_target("cpu")


def runnable_as(level):
    """That level's own code if this processor can run it, and otherwise its schedule."""
    target = find_target(f"cpu:{level}")
    if target.triple == HOST.triple and {*target.features} <= {*HOST.features}:
        return target
    # LLVM splits the vectors that are too wide.
    widths = {"vector_bytes": target.vector_bytes, "registers": target.registers}
    return replace(HOST, name=f"as for {level}", **widths)


LEVELS = {
    "avx2": runnable_as("avx2"),
    "avx512": runnable_as("avx512"),
    # So small a cache cuts even a test's tensors into bands.
    "neon": replace(runnable_as("neon"), name="as for neon", cache_bytes=32 << 10),
}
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
        self.nodes.append(helper.make_node(type, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, *outputs, target="cpu", tolerance=1e-4, is_native=True):
        model = self.model(*outputs)
        result = ge_mlir.compile(ge_mlir.load(model), target=target, jobs=1, cache=False)
        found = result.require_program().run(self.feed, threads=1)
        judge.assert_agree(found, judge.run(model, self.feed), tolerance)
        for shared, alone in zip(result.program.run(self.feed, threads=3), found, strict=True):
            assert shared.tobytes() == alone.tobytes()
        assert (result.fallbacks == []) == is_native
        return result


def titles(result):
    return [group.title for group in result.groups]

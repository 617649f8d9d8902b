"""ONNX models with named dimensions, and the check of one compile at many sizes."""

import numpy as np
from onnx import helper

import ge_mlir

from helpers import oracle
from helpers.guard_pages import compile_apart, run_guarded
from helpers.native import Net


class OpenNet(Net):
    """A `Net` whose inputs may have names for sizes."""

    def __init__(self, **options):
        super().__init__(**options)
        self.dims = {}

    def input(self, dims, dtype=np.float32):
        name = super().input(value=np.zeros([0] * len(dims), dtype))
        self.dims[name] = dims
        return name

    def model(self, *outputs):
        model = super().model(*outputs)
        for value in model.graph.input:
            kind = value.type.tensor_type.elem_type
            value.CopyFrom(helper.make_tensor_value_info(value.name, kind, self.dims[value.name]))
        return model

    def inputs_at(self, **sizes):
        """Floats are normally distributed, and integers are 0, 1 or 2."""

        def array(dims, dtype):
            shape = [sizes.get(dim, dim) for dim in dims]
            values = self.random(shape) if dtype.kind == "f" else self.rng.integers(0, 3, shape)
            return np.asarray(values, dtype)

        return {name: array(dims, self.feed[name].dtype) for name, dims in self.dims.items()}

    def check(self, outputs, requests, target="cpu", **options):
        """Each request is the sizes by name, or the inputs. One native compile must serve all."""
        model = self.model(*([outputs] if isinstance(outputs, str) else outputs))
        program = compile_apart(ge_mlir.load(model), target=target, **options)
        peer = oracle.session(model)
        for turn, request in enumerate(requests):
            feed = request if request.keys() == self.feed.keys() else self.inputs_at(**request)
            found = run_guarded(program, [*feed.values()], at_end=turn % 2 == 0)
            oracle.assert_agree(found, peer.run(None, feed))
            for shared, alone in zip(program.run(feed, threads=3), found, strict=True):
                assert shared.tobytes() == alone.tobytes()
        assert_compiled_once(program)
        return program


def assert_compiled_once(program):
    assert (program.compiles_when_run, program.fallbacks, program._by_shapes) == (False, [], {})


def convolution(net, x, inputs, outputs, size, stride=1, group=1):
    shape = [outputs, inputs // group, size, size]
    weights = net.random(shape) / np.float32(size * shape[1] ** 0.5)
    window = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": group}
    return net.op("Conv", x, weights, net.weight([outputs]), **window)


def classifier(net):
    x = net.op("Relu", convolution(net, net.input(["n", 3, "h", "w"]), 3, 32, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.op("Relu", net.op("Add", convolution(net, x, 32, 32, 3), x))
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.op("Gemm", pooled, net.weight([10, 32]), net.weight([10]), transB=1)


def encoder(net, heads=3, width=48):
    def heads_of(x, order):
        projected = net.op("MatMul", x, net.random([width, width]) / np.float32(width**0.5))
        split = net.op("Reshape", projected, np.array([0, 0, heads, width // heads]))
        return net.op("Transpose", split, perm=order)

    ids, mask = net.input(["n", "t"], np.int64), net.input(["n", "t"])
    x = net.op("Gather", net.weight([3, width]), ids)
    positions = net.op("Slice", net.weight([80, width]), [0], net.op("Shape", ids, start=1))
    x = net.op("LayerNormalization", net.op("Add", x, positions), net.weight([width]))
    scores = net.op("MatMul", heads_of(x, [0, 2, 1, 3]), heads_of(x, [0, 2, 3, 1]))
    scores = net.op("Add", scores, net.op("Unsqueeze", mask, [1, 2]))
    mixed = net.op("MatMul", net.op("Softmax", scores), heads_of(x, [0, 2, 1, 3]))
    joined = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), net.op("Shape", x))
    return net.op("Gelu", net.op("MatMul", net.op("Add", x, joined), net.weight([width, 20])))

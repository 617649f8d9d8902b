"""Seeded random ONNX models, built from what an optimiser rewrites, and near misses."""

from math import prod
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INT_MAX = 2**63 - 1


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]


class GraphMaker:
    """Each `motif_*` method takes a float32 tensor, and gives a new one or None."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick([13, 17, 20, 23])
        self.nodes, self.constants = [], []
        shape = self.pick([(2, 4, 5, 6), (1, 4, 4, 4), (3, 2, 4), (4, 4), (2, 3, 1, 4)])
        self.input = Tensor("x", shape)
        self.pool = [self.input]

    def model(self, length=14):
        motifs = [getattr(self, name) for name in dir(self) if name.startswith("motif_")]
        favourites = [self.pick(motifs) for _ in range(5)]
        for _ in range(length):
            x = self.pool[-1] if self.chance(0.8) else self.pick(self.pool)
            y = self.pick(favourites if self.chance(0.6) else motifs)(x)
            if y is not None and prod(y.shape) < 5000:
                self.pool.append(y)
        last = self.op("Identity", [self.pool[-1]], self.pool[-1].shape)
        outputs = [last, *(y for y in self.pool[1:] if self.chance(0.1))]
        is_dynamic = self.chance(0.5)
        dims = [
            f"d{axis}" if is_dynamic and self.chance(0.9 if axis == 0 else 0.3) else size
            for axis, size in enumerate(self.input.shape)
        ]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, dims)],
            [
                helper.make_tensor_value_info(y.name, TensorProto.FLOAT, [None] * len(y.shape))
                for y in dict.fromkeys(outputs)
            ],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def axis(self, x):
        return int(self.rng.integers(-len(x.shape), len(x.shape)))

    def const(self, value, dtype=np.float32):
        array = np.asarray(value, dtype)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Tensor(self.constants[-1].name, array.shape)

    def ints(self, values):
        return self.const(values, np.int64)

    def weights(self, *shape):
        return self.const(self.rng.uniform(0.3, 1, shape) * self.rng.choice([-1, 1], shape))

    def op(self, type, inputs, shape=None, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(type, [x.name for x in inputs], [name], **attributes))
        return Tensor(name, inputs[0].shape if shape is None else tuple(map(int, shape)))

    def binary(self, type, a, b):
        a, b = (b, a) if type in ("Add", "Mul") and self.chance(0.5) else (a, b)
        return self.op(type, [a, b], np.broadcast_shapes(a.shape, b.shape))

    def mean(self, x, axes):
        shape = np.zeros(x.shape).mean(tuple(axes), keepdims=True).shape
        if self.opset < 18:
            return self.op("ReduceMean", [x], shape, axes=axes)
        return self.op("ReduceMean", [x, self.ints(axes)], shape)

    def motif_activation(self, x):
        return self.op(
            self.pick(["Relu", "Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Identity"]), [x]
        )

    def motif_clip(self, x):
        low, high = self.pick([(0, 6), (-0.5, 0.5), (0.25, 0.75), (-1, -0.5), (0.5, 0.25)])
        return self.op("Clip", [x, self.const(low), self.const(high)])

    def motif_scale(self, x):
        rank = int(self.rng.integers(len(x.shape) + 1))
        shape = [size if self.chance(0.35) else 1 for size in x.shape[rank:]]
        type = self.pick(["Add", "Mul", "Sub", "Div"])
        if type == "Sub" and self.chance(0.5):
            return self.binary(type, self.weights(*shape), x)
        return self.binary(type, x, self.weights(*shape))

    def motif_neutral(self, x):
        type, value = self.pick([("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Pow", 1)])
        shape = self.pick([(), x.shape[-1:], (1, *x.shape)[-4:], [max(n, 2) for n in x.shape]])
        return self.binary(type, x, self.const(np.full(shape, value)))

    def motif_batch_norm(self, x):
        if len(x.shape) >= 2:
            vectors = [self.weights(x.shape[1]) for _ in range(3)]
            variance = self.const(self.rng.uniform(0.5, 2, x.shape[1]))
            return self.op("BatchNormalization", [x, *vectors, variance])

    def motif_conv(self, x):
        rank = len(x.shape) - 2
        if rank < 1:
            return None
        if self.chance(0.4):
            pads = self.rng.integers(0, 2, (2, len(x.shape)))
            pads[:, : self.pick([1, 2, 2])] = 0
            inputs = [x, self.ints(pads.ravel()), self.const(self.pick([0, 0, 1]))]
            x = self.op(
                "Pad", inputs, pads.sum(0) + x.shape, mode=self.pick(["constant"] * 2 + ["edge"])
            )
        groups, size = self.pick([1, 2]) if x.shape[1] % 2 == 0 else 1, self.pick([1, 3])
        bias = [self.weights(4)] * self.chance(0.5)
        padding = self.pick([{"auto_pad": "SAME_UPPER"}, *[{"pads": [size // 2] * 2 * rank}] * 2])
        type, channels = self.pick(
            [
                ("ConvTranspose", (x.shape[1], 4 // groups)),
                *[("Conv", (4, x.shape[1] // groups))] * 3,
            ]
        )
        inputs = [x, self.weights(*channels, *[size] * rank), *bias]
        y = self.op(type, inputs, (x.shape[0], 4, *x.shape[2:]), group=groups, **padding)
        return self.pick([self.motif_batch_norm, self.motif_scale, self.motif_activation])(y)

    def motif_matmul(self, x):
        depth, shape = x.shape[-1], (*x.shape[:-1], 4)
        if len(x.shape) == 2 and self.chance(0.5):
            inputs = [x, self.weights(4, depth), self.weights(*self.pick([(4,), (1, 4), ()]))]
            y = self.op("Gemm", inputs, shape, transB=1, alpha=self.pick([1.0, 0.5]), beta=2.0)
        else:
            weights = self.op("Transpose", [self.weights(4, depth)], (depth, 4))
            y = self.op("MatMul", [x, weights], shape)
        return self.pick([self.motif_scale, self.motif_batch_norm])(y)

    def motif_transpose(self, x):
        perm = self.rng.permutation(len(x.shape)).tolist()
        return self.op("Transpose", [x], [x.shape[axis] for axis in perm], perm=perm)

    def motif_reshape(self, x):
        split = int(self.rng.integers(len(x.shape) + 1))
        shape = self.pick([(*x.shape[:split], prod(x.shape[split:])), x.shape[::-1], x.shape])
        if len(shape) > 4:
            return None
        entries = [
            0 if x.shape[i : i + 1] == (n,) and self.chance(0.5) else n for i, n in enumerate(shape)
        ]
        entries[self.rng.integers(len(shape))] = -1
        return self.op("Reshape", [x, self.ints(entries)], shape)

    def motif_shape_chain(self, x):
        order = self.rng.permutation(len(x.shape)) if self.chance(0.5) else range(len(x.shape))
        sizes = [self.op("Gather", [self.op("Shape", [x]), self.ints(axis)]) for axis in order]
        shape = [x.shape[axis] for axis in order]
        if len(sizes) > 1 and self.chance(0.5):
            sizes[-2:], shape[-2:] = [self.op("Mul", sizes[-2:])], [prod(shape[-2:])]
        vectors = [self.op("Unsqueeze", [size, self.ints([0])]) for size in sizes]
        return self.op("Reshape", [x, self.op("Concat", vectors, axis=0)], shape)

    def motif_merged_transpose(self, x):
        if len(x.shape) == 4:
            a, b, c, d = x.shape
            y = self.motif_transpose(self.op("Reshape", [x, self.ints([-1, c, d])], (a * b, c, d)))
            shape = self.pick([(a, b, d, c), (d, a, b, c), (b, a, c, d)])
            return self.op("Reshape", [y, self.ints(shape)], shape)

    def motif_unit_axis(self, x):
        if 1 in x.shape and len(x.shape) > 1:
            axis = x.shape.index(1)
            return self.op("Squeeze", [x, self.ints([axis])], np.delete(x.shape, axis))
        if len(x.shape) < 4:
            axis = self.axis(x)
            shape = np.expand_dims(np.zeros(x.shape), axis).shape
            return self.op("Unsqueeze", [x, self.ints([axis])], shape)

    def motif_slice(self, x):
        axis = self.axis(x)
        bounds = self.pick(
            [
                (0, INT_MAX, 1),
                (1, INT_MAX, 1),
                (0, -1, 1),
                (0, 9, 2),
                (-1, -INT_MAX, -1),
                (-3, 4, 1),
            ]
        )
        shape = np.zeros(x.shape).take(range(x.shape[axis])[slice(*bounds)], axis).shape
        operands = [self.ints([value]) for value in (*bounds[:2], axis, bounds[2])]
        return self.op("Slice", [x, *operands], shape) if prod(shape) else None

    def motif_concat(self, x):
        axis = self.axis(x)
        makers = [self.motif_activation, self.motif_conv, self.motif_scale, self.motif_slice]
        others = [*(self.pick(makers)(x) for _ in range(2)), self.pick(self.pool)]
        rest = np.delete(x.shape, axis).tolist()
        inputs = [x] * self.chance(0.5) + [
            y
            for y in others
            if y and len(y.shape) == len(x.shape) and np.delete(y.shape, axis).tolist() == rest
        ]
        if inputs:
            shape = np.concatenate([np.zeros(y.shape) for y in inputs], axis).shape
            y = self.op("Concat", inputs, shape, axis=axis)
            after = [
                self.motif_activation,
                self.motif_batch_norm,
                self.motif_scale,
                self.motif_slice,
            ]
            return self.pick(after)(y) if self.chance(0.7) else y

    def motif_casts(self, x):
        # Whole numbers from the input itself, so that no rounding upstream can flip one.
        y = self.binary("Mul", self.input, self.const(self.pick([3, 40])))
        types = [TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL]
        for to in (self.pick(types), self.pick([*types, TensorProto.FLOAT16]), TensorProto.FLOAT):
            y = self.op("Cast", [y], to=to)
        return self.binary("Mul", y, self.const(0.05))

    def motif_norm(self, x):
        axes = self.pick([[-1], [-1], [0], [-2, -1][-len(x.shape) :]])
        d = self.binary("Sub", x, self.mean(x, axes)) if self.chance(0.6) else x
        square = (
            self.binary("Pow", d, self.const(2)) if self.chance(0.5) else self.op("Mul", [d, d])
        )
        root = self.op("Sqrt", [self.binary("Add", self.mean(square, axes), self.const(0.1))])
        if self.chance(0.5):
            y = self.binary("Div", d, root)
        else:
            y = self.binary("Mul", d, self.op("Reciprocal", [root]))
        for type in ("Mul", "Add"):
            if self.chance(0.7):
                y = self.binary(type, y, self.weights(*x.shape[-self.pick([1, 1, 2]) :]))
        return y

    def motif_gelu(self, x):
        if self.chance(0.5):
            curve = self.op(
                "Erf", [self.binary("Div", x, self.const(self.pick([2**0.5] * 3 + [1.5])))]
            )
        else:
            cube = self.binary("Mul", self.binary("Pow", x, self.const(3)), self.const(0.044715))
            inner = self.binary("Mul", self.binary("Add", x, cube), self.const((2 / np.pi) ** 0.5))
            curve = self.op("Tanh", [inner])
        half = self.const(self.pick([0.5, 0.5, 0.5, 0.6]))
        factors = [x, half, self.binary("Add", curve, self.const(1))]
        a, b, c = (factors[index] for index in self.rng.permutation(3))
        return self.binary("Mul", self.binary("Mul", a, b), c)

    def motif_residual(self, x):
        twins = [y for y in self.pool if y.shape == x.shape]
        return self.binary("Add", x, self.pick(twins))

    def motif_constant_if(self, x):
        branches = {}
        for name, type in (("then_branch", "Relu"), ("else_branch", "Neg")):
            result = f"{name}{len(self.nodes)}"
            output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
            node = helper.make_node(type, [x.name], [result])
            branches[name] = helper.make_graph([node], name, [], [output])
        return self.op("If", [self.const(self.chance(0.5), bool)], x.shape, **branches)

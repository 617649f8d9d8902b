"""Ops with many attributes, on seeded random ones, against onnxruntime."""

import random

import numpy as np
import pytest
from onnx import helper, numpy_helper

from helpers import oracle
from helpers.onnx_models import check, ops

AUTO_PADS = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
BOUNDS = [*range(-7, 8), 2**31 - 1, 2**63 - 1, -(2**63)]


def window(r, count):
    kernel, mode = r.choices([1, 2, 3], k=count), r.choice(AUTO_PADS)
    attrs = {"kernel_shape": kernel, "strides": r.choices([1, 2, 3], k=count), "auto_pad": mode}
    if mode == "NOTSET":
        attrs["pads"] = [r.randrange(size) for size in kernel * 2]
        attrs["dilations"] = r.choices([1, 2], k=count)
    return r.choices([5, 6, 7], k=count), attrs


def floats(r, *shape):
    return np.random.default_rng(r.randrange(100)).standard_normal(shape, "f")


def conv(r):
    sizes, attrs = window(r, r.randint(1, 3))
    groups = r.choice([1, 2, 4])
    weight = floats(r, 8, 4 // groups, *attrs["kernel_shape"])
    return "Conv", [2, 4, *sizes], [weight, floats(r, 8)], attrs | {"group": groups}


def conv_transpose(r):
    sizes, attrs = window(r, r.randint(1, 3))
    attrs["strides"] = list(map(min, attrs["strides"], attrs["kernel_shape"]))
    attrs["output_padding"] = [r.randrange(stride) for stride in attrs["strides"]]
    weight = floats(r, 4, 3, *attrs["kernel_shape"])
    return "ConvTranspose", [2, 4, *sizes], [weight], attrs | {"group": r.choice([1, 2])}


def pool(r):
    sizes, attrs = window(r, r.randint(1, 3))
    attrs["strides"] = list(map(min, attrs["strides"], attrs["kernel_shape"]))
    attrs["ceil_mode"] = r.randrange(2)
    if r.randrange(2):
        return "MaxPool", [1, 2, *sizes], [], attrs
    attrs.pop("dilations", None)
    return "AveragePool", [1, 2, *sizes], [], attrs | {"count_include_pad": r.randrange(2)}


def slice_(r):
    axes = r.sample([0, -2, 2], r.randint(1, 3))
    starts, ends, steps = (r.choices(v, k=len(axes)) for v in (BOUNDS, BOUNDS, [1, 1, 2, -1, -3]))
    return "Slice", [3, 4, 5], list(map(np.array, (starts, ends, axes, steps))), {}


def pad(r):
    mode = r.choice(["constant", "reflect", "edge", "wrap"])
    amounts = np.array(r.choices([-1, 0, 1, 2] if mode != "wrap" else [0, 1, 2], k=4))
    return "Pad", [5, 6], [amounts, np.array(3, "f")], {"mode": mode}


def resize(r):
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attrs = {
        "mode": r.choice(["nearest", "nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": r.choice(modes),
        "nearest_mode": r.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    scales = np.array([1, 1, *r.choices([0.5, 0.7, 1.5, 2, 3], k=2)], "f")
    sizes = np.array([1, 2, r.randint(1, 14), r.randint(1, 14)])
    return "Resize", [1, 2, 5, 6], r.choice([[None, scales], [None, None, sizes]]), attrs


@pytest.mark.parametrize("make", [conv, conv_transpose, pool, slice_, pad, resize])
def test_agrees_with_onnxruntime(make):
    for seed in range(120):
        r = random.Random(seed)
        type, shape, constants, attrs = make(r)
        names = ["" if value is None else f"k{index}" for index, value in enumerate(constants)]
        declared = shape if seed % 3 else [f"d{axis}" for axis in range(len(shape))]
        graph = helper.make_graph(
            [helper.make_node(type, ["x", *names], ["y"], **attrs)],
            "g",
            [helper.make_tensor_value_info("x", 1, declared)],
            [helper.make_tensor_value_info("y", 1, [f"e{axis}" for axis in range(len(shape))])],
            [numpy_helper.from_array(v, n) for v, n in zip(constants, names, strict=True) if n],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        inputs = {"x": floats(r, *shape)}
        print(seed, type, shape, attrs, [c for c in constants if c is not None and c.size < 5])
        module, _ = check(model, inputs)
        assert "Opaque" not in ops(module)
        found = module.body.block.first_op.function_type.outputs.data[0].get_shape()
        (expected,) = oracle.run(model, inputs)
        assert all(
            size < 0 or size == true for size, true in zip(found, expected.shape, strict=True)
        )

"""One compile serves every size: each schedule, between guard pages, against onnxruntime."""

import numpy as np
import pytest

import ge_mlir

from helpers import oracle
from helpers.native import LEVELS, titles
from helpers.open_nets import OpenNet, classifier, convolution, encoder

IMAGES = [
    {"n": n, "h": h, "w": w}
    for n, h, w in [(1, 1, 1), (2, 5, 3), (1, 16, 16), (3, 9, 30), (1, 45, 2), (2, 33, 27)]
]
TEXTS = [{"n": n, "t": t} for n, t in [(1, 1), (2, 5), (1, 16), (3, 17), (1, 80), (2, 47)]]
MATRICES = [{"a": a, "b": b} for a, b in [(1, 1), (3, 40), (17, 1), (16, 16), (70, 9), (2, 300)]]


@pytest.fixture
def net():
    return OpenNet()


@pytest.mark.parametrize("target", LEVELS.values(), ids=LEVELS)
@pytest.mark.parametrize(("model", "requests"), [(classifier, IMAGES), (encoder, TEXTS)])
def test_whole_networks(net, model, requests, target):
    net.check(model(net), requests, target)


@pytest.mark.parametrize(
    ("size", "stride", "group"), [(1, 1, 1), (1, 2, 1), (3, 2, 1), (5, 1, 2), (3, 1, 20)]
)
def test_convolution(net, size, stride, group):
    x = net.input(["n", 20, "h", "w"])
    y = convolution(net, x, 20, 20, size, stride, group)
    net.check(net.op("Relu", y), [*IMAGES, {"n": 0, "h": 3, "w": 3}])


def test_winograd_is_used_and_its_weights_are_packed_once(net):
    y = convolution(net, net.input(["n", 32, "h", "w"]), 32, 40, 3)
    net.check(y, IMAGES)
    result = ge_mlir.compile(ge_mlir.load(net.model(y)), stage="lowering")
    assert sum(group.lowered_function.count('"winograd ') for group in result.groups) == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("MaxPool", {"ceil_mode": 1}),
        ("AveragePool", {"count_include_pad": 0}),
        ("AveragePool", {"count_include_pad": 1}),
    ],
)
def test_pooling(net, kind, options):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    net.check(net.op(kind, net.input(["n", 10, "h", "w"]), **window, **options), IMAGES)


@pytest.mark.parametrize("target", LEVELS.values(), ids=LEVELS)
def test_a_row_below_one_vector_loads_no_vector(net, target):
    y = net.op("Add", net.op("MatMul", net.input(["a", 5]), net.input([5, "b"])), net.input(["b"]))
    narrowest = lambda tiles, *_: min(tiles, key=lambda tile: tile.columns)  # noqa: E731
    net.check(y, [{"a": 20, "b": b} for b in (1, 1, 3, 3, 16, 20)], target, tile=narrowest)


def test_upsampling(net):
    x = net.input(["n", 4, "h", "w"])
    transposed = net.op("ConvTranspose", x, net.weight([4, 4, 2, 2]), strides=[2, 2])
    resized = net.op("Resize", x, "", np.float32([1, 1, 2, 2]), mode="linear")
    net.check(net.op("Add", transposed, resized), IMAGES)


def test_attention_is_one_kernel(net):
    result = ge_mlir.compile(ge_mlir.load(net.model(encoder(net))), stage="fusion")
    assert [title.count("MatMul") for title in titles(result) if "Softmax" in title] == [2]


def test_product_with_every_size_dynamic(net):
    y = net.op("MatMul", net.input(["m", "k"]), net.input(["k", "n"]))
    sizes = [(1, 1, 1), (7, 33, 18), (40, 3, 70), (0, 4, 4), (4, 0, 4), (4, 4, 0), (13, 600, 5)]
    net.check(y, [dict(zip("mkn", each, strict=True)) for each in sizes])


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(net, axis):
    x = net.input(["a", "b"])
    outputs = [net.op(kind, x, [axis]) for kind in ("ReduceSum", "ReduceMax", "ReduceMean")]
    outputs += [net.op(kind, x, axis=axis) for kind in ("Softmax", "ArgMax")]
    net.check([*outputs, net.op("CumSum", x, np.array(axis))], MATRICES)


def test_sizes_of_zero(net):
    x = net.input(["a", "b"])
    outputs = [net.op("ReduceSum", x, [1]), net.op("Transpose", net.op("Exp", x))]
    outputs.append(net.op("Concat", x, net.input(["c", "b"]), axis=0))
    sizes = [(0, 3, 2), (3, 0, 2), (0, 0, 0), (2, 3, 0)]
    net.check(outputs, [dict(zip("abc", each, strict=True)) for each in sizes])


def test_sums_products_and_quotients_of_sizes(net):
    x = net.op("Pad", net.input(["a", "b"]), [1, 0, 2, 3])
    x = net.op("Concat", x, net.op("Neg", x), axis=1)
    pairs = net.op("Reshape", x, [-1, 2])
    net.check(net.op("Softmax", net.op("Slice", pairs, [1], [-1], [0], [3]), axis=0), MATRICES)


def test_a_concat_copies_nothing(net):
    x = net.input(["n", 8, "h", "w"])
    branches = [convolution(net, x, 8, channels, 1 + 2 * (channels > 8)) for channels in (8, 12)]
    y = convolution(net, net.op("Relu", net.op("Concat", *branches, axis=1)), 20, 4, 1)
    net.check(y, IMAGES)
    result = ge_mlir.compile(ge_mlir.load(net.model(y)), stage="fusion")
    assert not any("Concat" in title or title == "Relu" for title in titles(result))


def test_dynamic_dimensions_that_turn_out_to_broadcast(net):
    y = net.op("Sub", net.input(["a", "b"]), net.input(["c", "d"]))
    sizes = [(3, 20, 3, 20), (1, 20, 3, 20), (3, 1, 1, 20), (3, 20, 3, 1), (1, 1, 0, 5)]
    net.check(y, [dict(zip("abcd", each, strict=True)) for each in sizes])


def test_batches_of_a_product_that_turn_out_to_broadcast(net):
    y = net.op("MatMul", net.input(["a", 3, 4]), net.input(["b", 4, 5]))
    net.check(y, [{"a": a, "b": b} for a, b in [(2, 2), (1, 3), (3, 1)]])


@pytest.mark.parametrize("length", [50, "n"])
def test_equal_pieces_of_a_split_share_a_kernel(net, length):
    pieces = net.op("Split", net.input([length, 60]), outputs=20, axis=1, num_outputs=20)
    outputs = [net.op("Softmax", piece) for piece in pieces]
    model, feed = net.model(*outputs), net.inputs_at(n=7)
    result = ge_mlir.compile(ge_mlir.load(model), cache=False)
    assert len({group.kernel for group in result.groups}) == 1
    oracle.assert_agree(result.program.run(feed), oracle.run(model, feed))

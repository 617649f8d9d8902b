"""Outliers, constant rows and tiny values, on every route and beside onnxruntime."""

import math

import numpy as np
import pytest

import ge_mlir
from ge_mlir.backends.cpu import lower, winograd

from helpers import oracle
from helpers.native import EMULATED, TARGETS, Net

ROUTES = ["evaluate", "optimize", "cpu", EMULATED]


def results(net, outputs, route):
    module = ge_mlir.load(net.model(*outputs))
    if route == "evaluate":
        return ge_mlir.evaluate(module, net.feed)
    if route == "optimize":
        ge_mlir.optimize(module)
        return oracle.run(ge_mlir.to_onnx(module), net.feed)
    compiled = ge_mlir.compile(module, target=route, jobs=1, cache=False)
    return compiled.require_program().run(net.feed)


def check_subnormals(net, outputs, route, expected):
    """onnxruntime keeps subnormals only on some processors, so it judges only what it runs."""
    if route == "optimize":
        expected = oracle.run(net.model(*outputs), net.feed)
    oracle.assert_agree(results(net, outputs, route), expected)


def check(net, outputs, route, tolerance=1e-4):
    expected = oracle.run(net.model(*outputs), net.feed)
    oracle.assert_agree(results(net, outputs, route), expected, tolerance)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("channels", "size", "tile"), [(35, 26, 4), (160, 6, 2)])
def test_a_huge_pixel_leaves_the_outputs_that_do_not_read_it(
    target, channels, size, tile, monkeypatch
):
    plan = lower.plan_winograd
    monkeypatch.setattr(winograd, "_TRANSFORMS", {tile: winograd._TRANSFORMS[tile]})
    monkeypatch.setattr(lower, "plan_winograd", lambda *a: plan(*a) or pytest.fail("not Winograd"))
    net = Net()
    weights = net.random([64, channels, 3, 3]) / (3 * channels**0.5)
    y = net.op("Conv", net.input([2, channels, size, size]), weights, pads=[1] * 4)
    model = net.model(y)
    program = ge_mlir.compile(ge_mlir.load(model), target=target, jobs=1, cache=False).program
    session = oracle.session(model)
    for pixel in 100, 150, -9999, 1e8, 1e30:
        for row, column in (0, 0), (3, 4), (2, 2), (size - 1, size - 2):
            x = net.feed["x0"].copy()
            x[1, -1 - row, row, column] = pixel
            (found,), (expected,) = program.run([x]), session.run(None, {"x0": x})
            oracle.assert_agree([found], [expected])
            for array in found, expected:
                array[1, :, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = 0
            oracle.assert_agree([found], [expected], 5e-5)


@pytest.mark.parametrize("route", ["evaluate", "cpu", "cpu:generic", EMULATED])
def test_a_constant_row_is_normalised_to_zero(route):
    net = Net()
    rows = np.repeat(np.float32([[[0.7], [3.3], [100.1], [-1e6 / 3]]]), 771, 2)
    x, ones, zeros = net.input(value=rows), np.ones(4, np.float32), np.zeros(4, np.float32)
    outputs = [
        net.op("LayerNormalization", x, np.ones(771, np.float32), epsilon=1e-12),
        net.op("InstanceNormalization", x, ones, zeros, epsilon=1e-12),
        net.op("GroupNormalization", x, ones, zeros, num_groups=4, epsilon=1e-12),
        net.op("Sub", x, net.op("ReduceMean", x, np.array([2]))),
    ]
    assert not oracle.run(net.model(outputs[0]), net.feed)[0].any()
    assert [y.any() for y in results(net, outputs, route)] == [False] * 4


@pytest.mark.parametrize("route", ROUTES)
def test_the_logarithm_of_a_subnormal_share_is_finite(route):
    net = Net()
    x = net.input(value=np.float32([[0, -87, -90, -95, -1, -110, -1e4]]))
    eye = np.eye(7, dtype=np.float32)
    logs = [net.op("Log", net.op(type, x)) for type in ("Softmax", "Softplus")]
    shares = net.op("Softmax", net.op("MatMul", x, net.input(value=eye)))
    floored = net.op("Max", net.op("Log", shares), np.float32(-200))
    outputs = [*logs, net.op("MatMul", floored, net.input(value=eye))]
    values = net.feed[x]
    with np.errstate(divide="ignore"):
        of_shares = np.log(np.exp(values) / np.exp(values).sum())
        expected = [of_shares, np.log(np.log1p(np.exp(values))), np.maximum(of_shares, -200)]
    check_subnormals(net, outputs, route, expected)


@pytest.mark.parametrize("route", ROUTES)
def test_a_resize_to_the_same_shape_copies(route):
    net = Net()
    table = net.random([1, 1, 2, 4])
    x, roi = net.input(value=table), np.float32([0, 0, 0, 0.25, 1, 1, 1, 0.75])
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    outputs = [
        output
        for scales in map(np.float32, ([1, 1, 1.2, 1.2], [1, 1, 2, 1.2], [1, 1, 2, 1]))
        for output in (
            net.op("Resize", x, "", scales, mode="linear"),
            net.op("Resize", table, "", scales, mode="cubic"),
            net.op("Resize", x, "", scales, nearest_mode="floor"),
            net.op("Resize", x, roi, scales, **crop),
        )
    ]
    check(net, outputs, route)


@pytest.mark.parametrize("route", ROUTES)
def test_a_constant_row_of_float64_is_normalised_to_zero(route):
    net = Net()
    x = net.input(value=np.repeat([[1e9 + 0.1], [1.7e12 + 0.1], [0.7]], 771, 1))
    y = net.op("LayerNormalization", x, np.ones(771), epsilon=1e-12)
    assert not results(net, [y], route)[0].any()


@pytest.mark.parametrize("route", ROUTES)
def test_attention_keeps_a_subnormal_share(route):
    net, keys = Net(), np.zeros((2, 16, 32), np.float32)
    keys[:, 0, 1:] = -92
    scores = net.op("MatMul", net.input(value=np.ones((2, 32, 16), "f")), net.input(value=keys))
    values = net.input(value=np.tile(np.eye(32, dtype="f"), (2, 1, 1)))
    logs = net.op("Log", net.op("MatMul", net.op("Softmax", scores), values))
    check_subnormals(net, [logs], route, [np.tile(keys[:, :1], (1, 32, 1))])


@pytest.mark.parametrize("route", ROUTES)
def test_a_nearest_resize_breaks_ties_as_onnxruntime_does(route):
    net = Net()
    outputs = [
        net.op(
            "Resize",
            net.input(value=np.arange(length, dtype="f")[None]),
            "",
            "",
            np.array([1, size]),
            coordinate_transformation_mode=mode,
            nearest_mode=rounding,
        )
        for length, size, mode, rounding in [
            (14, 19, "half_pixel", "round_prefer_floor"),
            (20, 6, "half_pixel", "round_prefer_ceil"),
            (7, 2, "asymmetric", "round_prefer_ceil"),
            (3, 11, "half_pixel_symmetric", "floor"),
        ]
    ]
    check(net, outputs, route, 0)


def test_winograd_is_accurate_enough_for_a_saturating_reader(monkeypatch):
    monkeypatch.setattr(winograd, "_TRANSFORMS", {4: winograd._TRANSFORMS[4]})
    net = Net()
    y = net.op("Conv", net.input([2, 32, 28, 28]), net.random([64, 32, 3, 3]), pads=[1] * 4)
    check(net, [net.op("Tanh", y)], "cpu")


@pytest.mark.parametrize("type", ["ReduceSum", "ReduceProd"])
def test_optimising_leaves_an_integer_overflow_to_the_runtime(type):
    net = Net()
    total = net.op(type, np.int32([2**31 - 1, 5]))
    check(net, [net.op("Add", net.input(value=np.int32([0])), total)], "optimize", 0)


def test_a_long_einsum_does_not_drift():
    net = Net()
    y = net.op("Einsum", net.input(value=np.full((1 << 21, 2), 0.1, "f")), equation="ij->j")
    np.testing.assert_allclose(results(net, [y], "evaluate")[0], 0.1 * (1 << 21), rtol=1e-6)


@pytest.mark.parametrize("route", ["evaluate", "cpu", "cpu:generic", EMULATED])
def test_the_tail_of_gelu_keeps_its_sign_and_its_digits(route):
    net, x = Net(), np.linspace(-6.9, 8, 3001, dtype=np.float32)
    (found,) = results(net, [net.op("Gelu", net.input(value=x))], route)
    exact = np.array([each * math.erfc(-each / 2**0.5) / 2 for each in x.tolist()])
    np.testing.assert_allclose(found, exact, rtol=2e-4)
    assert (abs(found - exact) <= 3e-7 * abs(x)).all()


@pytest.mark.parametrize("route", ["evaluate", "cpu", EMULATED])
def test_a_mean_of_float64_terms_that_cancel(route):
    net = Net()
    x = net.input(value=np.array([[1e17, -1e17, 3], [1e8, -1e8, 1e-8]]))
    (found,) = results(net, [net.op("ReduceMean", x, np.array([1]))], route)
    np.testing.assert_allclose(found.ravel(), [1, 1e-8 / 3], rtol=1e-12)


@pytest.mark.parametrize("tile", [2, 4])
def test_a_huge_pixel_in_a_corner_tile_leaves_an_output_that_weighs_it_by_zero(tile, monkeypatch):
    monkeypatch.setattr(winograd, "_TRANSFORMS", {tile: winograd._TRANSFORMS[tile]})
    net = Net()
    x, weights = net.random([1, 32, 29, 29]), net.random([64, 32, 3, 3])
    x[0, 5, -1, -2], weights[:, 5, 1, 0] = 1e6, 0
    y = net.op("Conv", net.input(value=x), weights, pads=[1] * 4)
    (found,), (expected,) = results(net, [y], "cpu"), oracle.run(net.model(y), net.feed)
    oracle.assert_agree([found[..., -1, -1]], [expected[..., -1, -1]])

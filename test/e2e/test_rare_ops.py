"""ONNX's rarer ops and onnxruntime's fused ones: each natively, at several sizes, and written back.

onnxruntime is the oracle. A named size takes two values in one compiled program.
"""

import numpy as np
import pytest

import ge_mlir
from ge_mlir import formats

from helpers import oracle
from helpers.onnx_models import feeds
from helpers.rare_ops import CASES, lengths, model_of

SIZES = ({"n": 3, "t": 5, "w": 7}, {"n": 1, "t": 19, "w": 34})


def agree(model, **draws):
    """`draws` make the inputs that have a range, from a generator, their shape and the sizes."""
    module = formats.read_model(model)
    program = ge_mlir.compile(module, jobs=1).require_program()
    ge_mlir.optimize(optimized := formats.read_model(model))
    theirs, written = oracle.session(model), oracle.session(formats.to_onnx(optimized))
    for seed, sizes in enumerate(SIZES):
        given, random = feeds(model, seed, **sizes), np.random.default_rng(seed)
        for name, draw in draws.items():
            given[name] = np.asarray(draw(random, given[name].shape, sizes), given[name].dtype)
        expected = theirs.run(None, given)
        for found in (
            program.run(given),
            ge_mlir.evaluate(module, given, random=True),
            written.run(None, given),
        ):
            oracle.assert_agree(found, expected)
    assert program.fallbacks == [] and not program.compiles_when_run


LAYERS = [
    ("LSTM", 'direction = "bidirectional"'),
    ("LSTM", 'direction = "reverse", input_forget = 1, clip = 0.7'),
    ("LSTM", 'activations = ["HardSigmoid", "Softsign", "Elu"], activation_alpha = [0.3, 0.9], '
     "activation_beta = [0.4]"),
    ("GRU", 'direction = "bidirectional", clip = 2.0'),
    ("GRU", "linear_before_reset = 1"),
    ("RNN", 'direction = "bidirectional", activations = ["Tanh", "Sigmoid"]'),
]  # fmt: skip


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize(("kind", "attributes"), LAYERS)
def test_recurrent_layers(kind, attributes, is_plain):
    count, rows = 1 + ("bidirectional" in attributes), 18 * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    ports = {"x": "float[t,n,3]", "w": f"float[{count},{rows},3]", "r": f"float[{count},{rows},18]"}
    if not is_plain:
        ports |= {"b": f"float[{count},{2 * rows}]", "l": "int32[n]", "h": f"float[{count},n,18]"}
        ports |= {"c": ports["h"], "p": f"float[{count},54]"} if kind == "LSTM" else {}
    outputs = "y, yh, yc" if kind == "LSTM" else "y, yh"
    node = f"{outputs} = {kind}<hidden_size = 18, {attributes}>({', '.join(ports)})"
    model = model_of(", ".join(f"{type} {name}" for name, type in ports.items()), node, outputs)
    draws = {"r": lambda random, shape, _: random.normal(size=shape) / 5}
    agree(model, **draws, **({} if is_plain else {"l": lengths}))


@pytest.mark.parametrize("name", CASES)
def test_ops(name):
    text, draws = CASES[name]
    agree(model_of(*text), **draws)


@pytest.mark.parametrize("name", ["roi align", "scan", "sequences", "a quantised LSTM", "unique"])
def test_the_optimiser_writes_a_node_back_as_it_came(name):
    model = model_of(*CASES[name][0])
    ge_mlir.optimize(module := formats.read_model(model))
    before, after = (
        sorted(node.op_type for node in each.graph.node if node.op_type != "Constant")
        for each in (model, formats.to_onnx(module))
    )
    assert after == before


def test_random_numbers_differ_by_op_turn_and_run_unless_seeded():
    body = "body = b (int64 i, bool go) => (bool on, float[n] o) { on = Identity(go) "
    text = (
        "u = RandomUniformLike<low = 1.0, high = 3.0>(x) "
        "v = RandomUniformLike<low = 1.0, high = 3.0>(x) "
        f'c = Constant<value_int = 2>() '
        f'y = Loop<{body} o = RandomNormalLike<scale = 2.0>(x) }}>(c, "")'
    )  # fmt: skip
    module = formats.read_model(model_of("float[n] x", text, "u, v, y", 18))
    program, x = ge_mlir.compile(module, jobs=1).require_program(), [np.zeros(40_000, np.float32)]
    u, v, y = first = program.run(x, seed=1)
    assert program.fallbacks == [] and [port.name for port in program.inputs] == ["x"]
    assert 1 <= u.min() < 1.001 and 2.999 < u.max() <= 3 and abs(u.mean() - 2) < 0.01
    assert abs(y.mean()) < 0.03 and abs(y.std() - 2) < 0.03 and abs((y > 4).mean() - 0.0228) < 0.003
    assert np.abs(np.corrcoef([u, v, *y]) - np.eye(4)).max() < 0.02
    oracle.assert_agree(program.run(x, 1, seed=1), first, 0)
    assert not np.array_equal(program.run(x)[0], program.run(x)[0])


def test_bernoulli_gives_1_with_the_probability_given():
    """onnxruntime gives the opposite, as ONNX's function does against its own description."""
    module = formats.read_model(model_of("float[n,3] p", "y = Bernoulli(p)", opset=18))
    (y,) = ge_mlir.compile(module, jobs=1).require_program().run([np.float32([[0, 1, 0.2]] * 9000)])
    assert y[:, :2].mean(0).tolist() == [0, 1] and abs(y[:, 2].mean() - 0.2) < 0.02


def test_sine_and_cosine_keep_their_digits_at_any_size():
    module = formats.read_model(model_of("float[n] x", "y = Sin(x) z = Cos(x)", "y, z"))
    turns = np.arange(-3000, 3000) * np.pi / 2
    x = np.float32([*turns, *np.geomspace(1e-30, 3e38, 4000), *np.linspace(-5000, 5000, 9001)])
    found = ge_mlir.compile(module, jobs=1).require_program().run([x])
    for ours, function in zip(found, (np.sin, np.cos), strict=True):
        np.testing.assert_allclose(ours, function(np.float64(x)), rtol=4e-7)
    assert found[1][3000] == 1


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "is_transposed"),
    [(1, 300, 70, 1), (3, 170, 100, 0), (13, 1027, 19, 1), ("t", 512, 48, 1), (1, 37, 1000, 0)],
)
def test_products_that_read_their_weights_in_place(rows, depth, columns, is_transposed):
    shape = f"{columns},{depth}" if is_transposed else f"{depth},{columns}"
    inputs = f"float[{rows},{depth}] a, float[{shape}] b, float[{columns}] c"
    agree(model_of(inputs, f"r = Relu(a) g = Gemm<transB = {is_transposed}>(r, b, c) y = Abs(g)"))

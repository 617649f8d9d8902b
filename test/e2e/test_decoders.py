"""Each form of decoder gives onnxruntime's results, step by step, with its cache in a session."""

import numpy as np
import pytest

import ge_mlir

from helpers import decoders, oracle
from helpers.decoders import VENDOR, Decoder, check_steps, step_inputs
from helpers.guard_pages import compile_apart, run_guarded
from helpers.native import EMULATED, LEVELS, Net, titles

CHAT = [(5, [5]), (1, [6]), (1, [7]), (9, [16]), (3, [19]), (1, [20])]
"""A prompt, some tokens, and a second prompt."""
PADDED = [(8, [8, 2, 4]), (1, [9, 3, 5]), (1, [10, 4, 6])]
LONG = [(170, [170]), (1, [171]), (45, [216])]


def assert_fast(program):
    """The caches are updated in place, and there is no slower way in use."""
    assert len(program._executable.leading_axes) == 2
    assert (program.fallbacks, program._by_shapes) == ([], {})
    steps = [step.title for step in program._executable.steps]
    assert any(title.count("MatMul") == 2 and "Softmax" in title for title in steps)


@pytest.mark.parametrize("target", LEVELS.values(), ids=LEVELS)
def test_spelt_out(target):
    net = Decoder()
    assert_fast(check_steps(net, decoders.spelt_out(net), [*LONG, (1, [200]), (4, [221])], target))


GROUPED = {
    "plain": {},
    "packed and rotated": {"is_packed": True, "do_rotary": 1, "scale": 0.2},
    "interleaved at given positions": {
        "extras": ["positions"],
        "do_rotary": 1,
        "rotary_interleaved": 1,
    },
    "window and cap": {"local_window_size": 3, "softcap": 1.5},
    "bias": {"extras": ["mask"], "causal": 0},
    "sink": {"extras": ["sink"], "local_window_size": 4},
    "smooth": {"smooth_softmax": 1},
}


@pytest.mark.parametrize("options", GROUPED.values(), ids=GROUPED)
def test_group_query_attention(options):
    net = Decoder()
    model = decoders.grouped(net, **options)
    for steps in (CHAT, PADDED):
        program = check_steps(net, model, steps)
    if "smooth_softmax" not in options and "sink" not in options.get("extras", ()):
        assert_fast(program)


@pytest.mark.parametrize("form", [decoders.spelt_out, decoders.grouped])
def test_a_cache_of_float16_stays_so(form):
    net = Decoder(dtype=np.float16)
    assert_fast(check_steps(net, form(net), CHAT[:3], tolerance=1e-2))


@pytest.mark.parametrize("count", [6, 200])
def test_a_row_that_the_bias_hides_whole_gives_zeros(count):
    net = Decoder()
    model = decoders.grouped(net, extras=["mask"])
    program = ge_mlir.compile(ge_mlir.load(model), jobs=1).program
    given, empty = step_inputs(net, 0, count, [count]), np.zeros((1, 2, 0, 16), np.float32)
    feed = {name: given.get(name, empty) for name, _ in program.inputs}
    for hidden in (-np.inf, np.finfo(np.float32).min):
        feed["mask"][..., :2] = hidden
        expected = oracle.session(model).run(None, feed)
        assert not expected[0][:, :2].any()
        oracle.assert_agree(program.run(feed), expected, 1e-4)


def test_a_long_sliding_window():
    net = Decoder()
    check_steps(net, decoders.grouped(net, local_window_size=20), LONG)


def test_a_roomy_cache_between_guard_pages_and_exported():
    net = Decoder()
    model = decoders.grouped(net, do_rotary=1)
    program = compile_apart(ge_mlir.load(model))
    for room, past, new, lengths in [(0, 0, 3, [3, 1]), (9, 0, 3, [3, 2]), (9, 4, 1, [2, 5])]:
        given = step_inputs(net, past, new, lengths)
        feed = {
            port.name: given.get(port.name, net.random([2, decoders.GROUPS, room, decoders.WIDTH]))
            for port in model.graph.input
        }
        expected = oracle.run(model, feed)
        oracle.assert_agree(run_guarded(program, list(feed.values()), 2), expected)
        oracle.assert_agree(ge_mlir.evaluate(ge_mlir.load(model), feed), expected)
    ge_mlir.optimize(module := ge_mlir.load(model), goal="compile")
    oracle.assert_agree(oracle.run(ge_mlir.to_onnx(module), feed), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"unidirectional": 1},
        {"padding": "lengths", "has_bias": True, "scale": 0.3},
        {"padding": "flags", "unidirectional": 1},
        {"padding": "grid", "mask_filter_value": -5.0},
    ],
    ids=str,
)
def test_multi_head_attention(options):
    net = Decoder()
    model = decoders.multi_head(net, **options)
    assert_fast(check_steps(net, model, [*PADDED, (6, [16, 9, 2])], tolerance=3e-4))


def test_cross_attention_reads_a_ready_cache():
    net = Net()
    inputs = net.input([2, 1, 24]), net.input([2, 3, 21, 8]), net.input([2, 3, 21, 8])
    net.check(net.op(f"{VENDOR}MultiHeadAttention", *inputs, net.weight([72]), num_heads=3))


def test_standard_attention():
    net = Decoder()
    assert_fast(check_steps(net, decoders.standard(net, softcap=2.0), CHAT))


@pytest.mark.parametrize(("mode", "room"), [("linear", 24), ("circular", 7)])
def test_static_cache(mode, room):
    net = Decoder()
    steps = [(5, [5, 2]), (1, [6, 3]), (3, [9, 4]), (1, [15, 16]), (2, [24, 2])]
    assert_fast(check_steps(net, decoders.static_cache(net, mode, room), steps))


@pytest.mark.parametrize("target", ["cpu", EMULATED])
@pytest.mark.parametrize(
    ("shape", "positions", "options"),
    [
        ([2, 5, 48], [[3]], {}),
        ([2, 5, 48], [2, 5], {"num_heads": 2, "rotary_embedding_dim": 16, "interleaved": 1}),
        ([2, 3, 5, 16], [2, 5], {}),
    ],
)
def test_rotary_embedding(shape, positions, options, target):
    net = Decoder()
    net.check(decoders.rotary(net, shape, positions, **options), target=target)


def test_norms():
    net = Net()
    outputs = decoders.norms(net)
    net.check(*outputs)
    exported = ge_mlir.to_onnx(ge_mlir.load(model := net.model(*outputs)))
    assert list(exported.graph.node) == list(model.graph.node)


def hidden_keys_net(length=200):
    net = Net()
    query, key, value = (net.input([2, length, 8]) for _ in range(3))
    is_seen = np.tri(length, dtype=bool) & ~np.tri(length, k=-50, dtype=bool)
    mask = net.input(value=np.where(is_seen, 0, np.finfo("f").min).astype("f"))
    scores = net.op("MatMul", query, net.op("Transpose", key, perm=[0, 2, 1]))
    return net, net.op("MatMul", net.op("Softmax", net.op("Add", scores, mask)), value)


def test_what_a_mask_hides_is_skipped_only_where_that_changes_nothing():
    net, y = hidden_keys_net()
    result, peer = net.check(y), oracle.session(net.model(y))
    assert len(titles(result)) == 1 and "1.000000e+27" in result.groups[0].lowered_function
    query, key, value, mask = net.feed.values()
    changes = [
        (value[0, 199], np.nan),  # hidden from every other row, and still spreads
        (key[1, 0], np.inf),
        (query[0, 5], 3e37),
        (mask[70], np.finfo("f").min),  # a row that is all hidden takes the mean
        (mask[100], -np.inf),
        (mask[3, 150:], -1e3),
    ]
    for part, number in changes:
        old, part[...] = part.copy(), number
        oracle.assert_agree(result.program.run(net.feed), peer.run(None, net.feed))
        part[...] = old


def bad_grouped(net, query=48, past=(), **options):
    inputs = net.input([1, 2, query]), "", "", *(*past, "", "")[:2], np.int32([1]), np.int32(2)
    return net.op(
        f"{VENDOR}GroupQueryAttention", *inputs, **{"num_heads": 4, "kv_num_heads": 1} | options
    )


def bad_rotary(net, shape, pairs=4, **options):
    tables = [net.weight([9, pairs])] * 2
    return net.op("RotaryEmbedding", net.input(shape), *tables, np.zeros([1, 2], int), **options)


def bad_multi_head(net, *others):
    return net.op(
        f"{VENDOR}MultiHeadAttention", *[net.input([1, 2, 8])] * 3, "", *others, num_heads=2
    )


BAD_NODES = {
    "'kv_num_heads' to divide 4": lambda net: bad_grouped(net, kv_num_heads=3),
    "the last axis of 'query' to divide into 6 heads": lambda net: bad_grouped(net, 50),
    "'past_key' and the next input, or neither": lambda net: bad_grouped(
        net, past=[net.input([1, 1, 0, 8])]
    ),
    "'cos_cache' and 'sin_cache' for 'do_rotary'": lambda net: bad_grouped(net, do_rotary=1),
    "'x' to have rank 3 or 4": lambda net: bad_rotary(net, [2, 8]),
    "'num_heads' to divide 8": lambda net: bad_rotary(net, [1, 2, 8], num_heads=3),
    "at most 2 columns in 'cos_cache'": lambda net: bad_rotary(
        net, [1, 1, 2, 4], rotary_embedding_dim=8
    ),
    "'key_padding_mask' of rank 1 to 3": lambda net: bad_multi_head(net, np.int32(1)),
    "both halves of the past": lambda net: bad_multi_head(net, "", "", net.input([1, 2, 0, 4])),
    "at most 4 inputs": lambda net: net.op(
        f"{VENDOR}SkipSimplifiedLayerNormalization", *[net.input([4])] * 5
    ),
}


@pytest.mark.parametrize("expected", BAD_NODES)
def test_a_bad_node_is_an_error(expected):
    net = Net(opset=24)
    with pytest.raises(ge_mlir.GeError, match=f"node '.*expected {expected}"):
        ge_mlir.load(net.model(BAD_NODES[expected](net)))

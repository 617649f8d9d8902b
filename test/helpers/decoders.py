"""Small decoders in the forms that exporters write, and their check beside onnxruntime."""

import numpy as np
import pytest
from onnx import helper

import ge_mlir

from helpers import oracle
from helpers.native import Net

VENDOR = "com.microsoft."
HEADS, GROUPS, WIDTH, POSITIONS = 6, 2, 16, 400


class Decoder(Net):
    """A net whose inputs have names, and sizes that may be names too."""

    def __init__(self, seed=0, opset=24, dtype=np.float32):
        super().__init__(seed, opset, dtype)
        self.ports, self.outputs = [], []

    def port(self, name, shape, dtype=None):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.ports.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def past(self, name, heads=GROUPS, width=WIDTH):
        return self.port(f"past_key_values.0.{name}", ["batch", heads, "past", width])

    def give(self, **outputs):
        for name, value in outputs.items():
            name = name if name == "y" else f"present.0.{name}"
            self.nodes.append(helper.make_node("Identity", [value], [name]))
            self.outputs.append(name)
        model = self.model(*self.outputs)
        model.graph.input.extend(self.ports)
        model.ir_version = 11
        return model

    def tables(self):
        angles = np.arange(POSITIONS)[:, None] * self.rng.uniform(0.01, 1, WIDTH // 2)
        return [self.constant(f(angles).astype("f")) for f in (np.cos, np.sin)]

    def projected(self, x, heads):
        return self.op("MatMul", x, self.random([32, heads * WIDTH]) / 4)

    def in_heads(self, x, heads):
        split = self.op("Reshape", self.projected(x, heads), np.array([0, 0, heads, WIDTH]))
        return self.op("Transpose", split, perm=[0, 2, 1, 3])


def spelt_out(net):
    """As torch exports a Llama: rotary positions, repeated heads and an additive mask."""
    x, mask = net.port("x", ["batch", "new", 32]), net.port("mask", ["batch", 1, "new", "total"])
    cos, sin = (net.port(name, ["batch", 1, "new", WIDTH]) for name in ("cos", "sin"))

    def rotated(x):
        halves = [net.op("Slice", x, [a], [b], [3]) for a, b in [(0, 8), (8, 2**63 - 1)]]
        turned = net.op("Concat", net.op("Neg", halves[1]), halves[0], axis=-1)
        return net.op("Add", net.op("Mul", x, cos), net.op("Mul", turned, sin))

    def repeated(x):
        each = net.op("Expand", net.op("Unsqueeze", x, [2]), [1, 1, HEADS // GROUPS, 1, 1])
        shape = net.op(
            "Concat", net.op("Shape", x, end=1), [HEADS], net.op("Shape", x, start=2), axis=0
        )
        return net.op("Reshape", each, shape)

    key = net.op("Concat", net.past("key"), rotated(net.in_heads(x, GROUPS)), axis=-2)
    value = net.op("Concat", net.past("value"), net.in_heads(x, GROUPS), axis=2)
    keys = net.op("Transpose", repeated(key), perm=[0, 1, 3, 2])
    scores = net.op("MatMul", rotated(net.in_heads(x, HEADS)), keys)
    shares = net.op("Softmax", net.op("Add", net.op("Mul", scores, net.dtype(0.25)), mask))
    return net.give(y=net.op("MatMul", shares, repeated(value)), key=key, value=value)


def grouped(net, extras=(), is_packed=False, **options):
    """GroupQueryAttention. `extras` are those of its last three inputs that it has."""
    x = net.port("x", ["batch", "new", 32])
    counts = [HEADS + 2 * GROUPS] if is_packed else [HEADS, GROUPS, GROUPS]
    inputs = [*(net.projected(x, count) for count in counts), *[""] * (3 - len(counts))]
    inputs += [net.past(name, width="width") for name in ("key", "value")]
    inputs += [net.port("last", ["batch"], np.int32), net.port("total", [], np.int32)]
    inputs += net.tables() if options.get("do_rotary") else ["", ""]
    inputs += [
        net.port("positions", ["batch", "new"], np.int64) if "positions" in extras else "",
        net.port("mask", ["batch", 1, "new", "length"]) if "mask" in extras else "",
        net.weight([HEADS]) if "sink" in extras else "",
    ]
    options |= {"num_heads": HEADS, "kv_num_heads": GROUPS}
    y, key, value = net.op(f"{VENDOR}GroupQueryAttention", *inputs, outputs=3, **options)
    return net.give(y=y, key=key, value=value)


def multi_head(net, padding=None, has_bias=False, **options):
    x = net.port("x", ["batch", "new", 32])
    inputs = [net.projected(x, GROUPS) for _ in range(3)]
    inputs.append(net.weight([3 * GROUPS * WIDTH]) if has_bias else "")
    shapes = {"lengths": ["batch"], "flags": ["batch", "total"], "grid": ["batch", "new", "total"]}
    inputs.append(net.port(padding, shapes[padding], np.int32) if padding else "")
    inputs.append(net.port("mask", ["batch", 1, "new", "total"]) if has_bias else "")
    inputs += map(net.past, ("key", "value"))
    y, key, value = net.op(
        f"{VENDOR}MultiHeadAttention", *inputs, outputs=3, num_heads=GROUPS, **options
    )
    return net.give(y=y, key=key, value=value)


def standard(net, **options):
    """ONNX's Attention and RotaryEmbedding, with a past."""
    x, positions = (
        net.port("x", ["batch", "new", 32]),
        net.port("positions", ["batch", "new"], np.int64),
    )
    tables = net.tables()
    query, key = (
        net.op("RotaryEmbedding", net.in_heads(x, heads), *tables, positions)
        for heads in (HEADS, GROUPS)
    )
    inputs = query, key, net.in_heads(x, GROUPS), "", net.past("key"), net.past("value")
    y, key, value = net.op("Attention", *inputs, outputs=3, is_causal=1, **options)
    return net.give(y=y, key=key, value=value)


def static_cache(net, mode="linear", room=24):
    x, starts = net.port("x", ["batch", "new", 32]), net.port("starts", ["batch"], np.int64)
    key, value = (
        net.op(
            "TensorScatter",
            net.port(f"past_key_values.0.{name}", ["batch", GROUPS, room, WIDTH]),
            net.in_heads(x, GROUPS),
            starts,
            mode=mode,
        )
        for name in ("key", "value")
    )
    return net.give(y=net.op("Attention", net.in_heads(x, HEADS), key, value), key=key, value=value)


def rotary(net, shape, positions, **options):
    """onnxruntime's RotaryEmbedding. `positions` is their shape, or [[3]] to start at 3."""
    ids = np.array([3]) if positions == [[3]] else net.rng.integers(0, 40, positions)
    inputs = net.input(shape), net.input(value=ids), *net.tables()
    return net.op(f"{VENDOR}RotaryEmbedding", *inputs, **options)


def norms(net):
    x, skip, (gamma, beta, bias) = (
        net.input([2, 3, 20]),
        net.input([3, 20]),
        map(net.weight, [[20]] * 3),
    )
    outputs = [*net.op("SimplifiedLayerNormalization", x, net.weight([3, 20]), axis=1, outputs=2)]
    for type, weights in [("Simplified", [gamma, bias]), ("", [gamma, beta, bias])]:
        y, _, _, total = net.op(
            f"{VENDOR}Skip{type}LayerNormalization", x, skip, *weights, outputs=4
        )
        net.nodes[-1].output[1:3] = "", ""
        outputs += y, total
    return outputs


def covering_models():
    """Models that together have every node that is particular to decoders."""
    models = [form(Decoder()) for form in (grouped, multi_head, standard, static_cache)]
    net = Decoder()
    return [*models, net.model(rotary(net, [2, 5, 48], [2, 5]), *norms(net))]


def step_inputs(net, past, new, lengths):
    """Whatever a decoder here may take, for `new` tokens. Each row has `lengths` with those."""
    batch, total, lengths = len(lengths), past + new, np.array(lengths)
    is_seen = np.arange(total) <= np.arange(past, total)[:, None]
    is_real = np.arange(total) < lengths[:, None]
    hidden = np.where(is_seen & is_real[:, None, None], 0, np.finfo(net.dtype).min / 2)
    return {
        "x": net.random([batch, new, 32]),
        "mask": (hidden + net.random(hidden.shape)).astype(net.dtype),
        **{name: net.random([batch, 1, new, WIDTH]) for name in ("cos", "sin")},
        "positions": np.arange(past, total) + np.arange(batch)[:, None] + 3,
        "last": (lengths - 1).astype("i"),
        "total": np.array(total, "i"),
        "starts": np.maximum(lengths - new, 0),
        "lengths": lengths.astype("i"),
        "flags": is_real.astype("i"),
        "grid": (is_real[:, None] & is_seen).astype("i"),
    }


def check_steps(net, model, steps, target="cpu", tolerance=1e-4):
    """Run a session through `steps`, each a count of new tokens and the rows' new lengths."""
    program = ge_mlir.compile(
        ge_mlir.load(model), state="auto", target=target, jobs=1
    ).require_program()
    session, peer, past = program.session(), oracle.session(model), 0
    state = None
    for new, lengths in steps:
        given = step_inputs(net, past, new, lengths)
        feed = {port.name: given[port.name] for port in session.inputs}
        found = session.run(feed, threads=3)
        if state is None:
            state = {
                name: x[:, :, : x.shape[2] * (x.shape[2] != new)] * 0
                for name, x in session.state.items()
            }
        expected = peer.run(None, feed | state)
        oracle.assert_agree([*found, *session.state.values()], expected, tolerance)
        assert program.run(feed | state, threads=1)[0] == pytest.approx(found[0], abs=1e-5)
        state, past = dict(zip(state, expected[1:], strict=True)), past + new
    return program

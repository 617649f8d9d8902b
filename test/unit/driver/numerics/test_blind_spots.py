"""Faults that made-up inputs would hide, beside changes that are right although values differ."""

from dataclasses import dataclass

import numpy as np
import pytest
from onnx import numpy_helper
from xdsl.passes import ModulePass

import ge_mlir
from ge_mlir import GeError
from ge_mlir.cli import opt

from helpers.commands import caller
from helpers.onnx_models import parse

X = "float[4,16] x"


@dataclass(frozen=True)
class Become(ModulePass):
    """Puts another model's graph in the place of the module's, so that no op survives."""

    name = "become"
    model: object = None

    def apply(self, ctx, op):
        op.detach_region(0)
        op.add_region(ge_mlir.load(self.model).detach_region(0))


def model(body, inputs=X, **weights):
    built = parse(f"g ({inputs}) => (float[] y) {{ {body} }}")
    built.opset_import.add(domain="my", version=1)
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        built.graph.initializer.append(numpy_helper.from_array(array, name))
    return built


def check(before, after):
    return ge_mlir.run_passes(ge_mlir.load(before), [Become(after)], verify_numerics=True)


TABLE = np.random.default_rng(0).standard_normal((3000, 8))
LOOKUP = "j = Cast<to = 6>(i) r = Flatten(j) e = Gather(k, r) y = Tanh(e)"
SQUASHED = "h = Tanh(x) a = Mul(h, k) c = Add(a, b)"
DETECTOR = """boxes = Mul(x, c) l = Add(x, o) s = Sigmoid(l) t = Mul(s, k)
    y = Concat<axis = 1>(boxes, t)"""


@pytest.mark.parametrize(
    ("body", "inputs", "right", "wrong", "others", "words"),
    [
        (LOOKUP, "int64[1,16] i", TABLE, TABLE * (np.arange(3000) < 2)[:, None], {}, "output"),
        (LOOKUP, "int64[1,4] i", TABLE, TABLE * (np.arange(3000) != 77)[:, None], {}, r"\[77, "),
        (f"{SQUASHED} y = Softmax(c)", X, 0.1, 0.0, {"b": np.eye(16)[0] * 400}, "hides on these"),
        (f"{SQUASHED} y = Relu(c)", X, 1.0, -2.0, {"b": -100.0}, "'ge.Relu' hides on these"),
        (
            f"{SQUASHED} y = Relu(c)",
            X,
            np.ones(16),
            1.0 + np.eye(16)[3],
            {"b": -9 * np.eye(16)[3]},
            "hides",
        ),
        (f"{SQUASHED} y = Sigmoid(c)", X, 1.0, 2.0, {"b": 50.0}, "times as large"),
        (DETECTOR, X, 1.0, 0.0, {"c": 640.0, "o": -9.0}, "output 'y': at"),
        ("a = Mul(x, k) b = Mul(x, c) y = Add(a, b)", X, 1e-3, 2e-3, {"c": 1e3}, "hides|output"),
    ],
    ids=["rows", "one row", "softmax", "relu", "one channel", "sigmoid", "scores", "branch"],
)
def test_a_hidden_fault_is_found(body, inputs, right, wrong, others, words):
    before = model(body, inputs, k=right, **others)
    with pytest.raises(GeError, match=f"the pass 'become' changed the result: .*({words})"):
        check(before, model(body, inputs, k=wrong, **others))
    assert check(before, before).checked


def test_a_fault_inside_a_fused_op_that_is_dead():
    before = model("a = Sub(x, k) y = Relu(a)", k=100.0)
    with pytest.raises(GeError, match="gives one value throughout"):
        check(before, model("a = Add(x, k) y = Max(a, z)", k=-200.0, z=0.0))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m = ReduceMax(x, last) a = Sub(x, m) y = Softmax(a)", "y = Softmax(x)"),
        ("a = Add(x, three) y = Softmax(a)", "y = Softmax(x)"),
        ("a = Relu(x) y = Relu(a)", "y = Relu(x)"),
        ("a = Neg(x) y = Abs(a)", "y = Abs(x)"),
        ("a = Exp(x) s = Shape(a) y = Expand(three, s)", "s = Shape(x) y = Expand(three, s)"),
        ("a = Mul(x, three) y = Sign(a)", "y = Sign(x)"),
        (
            "c = Greater(x, three) a = Relu(x) y = Where(c, a, three)",
            "c = Greater(x, three) y = Where(c, x, three)",
        ),
        ("a = Add(x, three) b = Sub(a, three) y = Mul(b, b)", "y = Mul(x, x)"),
        (
            "a = Sub(x, three) y = Mul(a, three)",
            "a = Mul(x, three) n = Mul(three, three) y = Sub(a, n)",
        ),
    ],
)
def test_a_difference_that_nothing_can_show_is_no_fault(before, after):
    report = check(*(model(body, three=3.0, last=[-1]) for body in (before, after)))
    assert report.checked and not report.unchecked


@pytest.mark.parametrize("inputs", ["float[N,3] x, float[M,3] z", "float[?,3] x, float[?,3] z"])
def test_a_dynamic_size_of_1_is_tried(inputs):
    wrong = "s = Shape(x) a = Add(x, z) y = Reshape(a, s)"
    with pytest.raises(GeError, match="output 'y' fails"):
        check(model("y = Add(x, z)", inputs), model(wrong, inputs))


def test_a_squeeze_of_every_axis_of_1_is_seen():
    before = model("y = Squeeze(x, one)", "float[N,1,3] x", one=[1])
    with pytest.raises(GeError, match="expected tensor<1x3xf32>, found tensor<3xf32>"):
        check(before, model("y = Squeeze(x)", "float[N,1,3] x"))


POOL = (
    'o = LpPool<kernel_shape = [2], auto_pad = "SAME_UPPER", dilations = [2]>(x) p = MatMul(o, v)'
)


@pytest.mark.parametrize(
    ("front", "inputs", "weights"),
    [
        (POOL, "float[T,2,5] x", {"v": TABLE[:5]}),
        ("o = my.Dense(x, w) p = MatMul(o, v)", X, {"w": np.ones((16, 5)), "v": TABLE[:5]}),
        ("n = RandomNormalLike(x) m = RandomNormalLike(x) p = Sub(n, m)", X, {}),
        ("s = SequenceConstruct(x, x) p = ConcatFromSequence<axis = 0>(s)", X, {}),
    ],
    ids=["inferred", "guessed", "random", "sequence"],
)
def test_the_check_goes_on_past_an_op_with_no_reference(front, inputs, weights):
    before, right, wrong = (
        model(f"{front} {end}", inputs, **weights)
        for end in ("y = Add(p, p)", "a = Neg(p) y = Sub(p, a)", "y = Mul(p, p)")
    )
    report = check(before, right)
    assert report.checked and report.made_up and not report.unchecked
    with pytest.raises(GeError, match="changed the result: output 'y'"):
        check(before, wrong)


def test_an_op_with_no_reference_that_comes_or_goes_is_no_mismatch():
    plain, vendor = model("a = Tanh(x) y = Neg(a)"), model("a = my.Tanh(x) y = Neg(a)")
    for pair in ((plain, vendor), (vendor, plain)):
        with pytest.warns(UserWarning) as said:
            assert check(*pair).unverified == ["become"]
        assert "output 'y' is unchecked: 'Tanh' has no NumPy reference" in str(said[0].message)


HIDE = """
from xdsl.pattern_rewriter import RewritePattern
from ge_mlir.dialects import ge

class Hide(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, ge.Tanh):
            rewriter.replace_op(op, ge.Opaque.typed([op.y.type], [op.x], type="Fused"))
"""


def test_the_command_fails_if_nothing_of_a_change_could_be_checked(tmp_path, capsys):
    from ge_mlir.cann import load_plugins

    (plugin := tmp_path / "hide.py").write_text(HIDE)
    ge_mlir.save(ge_mlir.load(model("a = Neg(x) y = Tanh(a)")), path := tmp_path / "m.mlir")
    flags = "--load-pass-plugin", plugin, "--hide", "--verify-numerics"
    status, output, errors = caller(capsys, opt)(path, *flags)
    load_plugins([])
    assert (status, output.strip()) == (1, "")
    assert "error: nothing that the pass 'hide' changed could be checked" in errors

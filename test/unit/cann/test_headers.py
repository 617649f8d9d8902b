"""Ops from `REG_OP` headers: reading, building, matching, checking and writing them."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann
from ge_mlir.cann.es import all as es
from ge_mlir.cann.es import custom
from ge_mlir.cann.graph import DataType
from ge_mlir.cann.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass
from ge_mlir.cli import opt

from helpers import air_rules, oracle
from helpers.commands import caller
from helpers.ge_passes import arrays, build, node_types, onnx_model, run

HEADER = Path(__file__).parents[2] / "data/protos/ops.h"
TINY = "REG_OP({0}).INPUT(x, TensorType::ALL()).OUTPUT(y, TensorType::ALL())\n"
TINY += ".ATTR(k, Int, {1}).OP_END_FACTORY_REG({0})\n"


@pytest.fixture(autouse=True)
def header(clean_slate):
    cann.load_op_protos(HEADER)


def defaults(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def written(graph, type):
    graph.save_to_air("out.air")
    assert air_rules.problems("out.air") == []
    nodes = air_rules.Message(Path("out.air").read_bytes()).message(7).messages(6)
    return next(node for node in map(air_rules.Node.of, nodes) if node.type == type)


# Reading


def test_defaults_are_converted_by_their_kind():
    found = defaults(es.Defaults)
    expected = {
        **{"hex": 16, "code": 2, "negative": -1, "quotient": 1 / 256, "small": 0.25},
        **{"whole": 1.0, "flag": False, "attr_lambda": 'a, "b" // c', "label": ""},
        **{"dtype": DataType.DT_BF16, "names": [], "rows": [[], [1, 2]], "shape": [-2]},
        **{"types": [DataType.DT_INT32], "unknowable": None},
    }
    assert repr({name: found[name] for name in expected}) == repr(expected)
    assert list(found)[:2] == ["in_in", "parts_num"]


def test_each_op_is_in_both_modules_and_a_stock_op_keeps_its_own_ports():
    assert {"Blend", "_Log", "Repeat"} <= set(es.__all__) & set(custom.__all__)
    assert not hasattr(es, "InAComment") and list(defaults(es.Relu)) == ["x"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_a_header_as_editors_save_it(encoding):
    expected = repr(defaults(es.Defaults).keys())
    Path("inc").mkdir()
    Path("inc/OPS.H").write_bytes(HEADER.read_text().replace("\n", "\r\n").encode(encoding))
    cann.load_op_protos("inc")
    assert "OPS.H:25" in es.Defaults.__doc__ and repr(defaults(es.Defaults).keys()) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (".INPUTS(x, T)", "has no macro 'INPUTS'; did you mean 'INPUT'"),
        (".INPUT(x)", "expected 2 arguments for INPUT, found 1"),
        (".INPUT(1x, T)", "expected a name as the first argument"),
        (".ATTR(k, Integer, 1)", "expected the kind of an attribute, found 'Integer'"),
        (".INPUT(x, T).INPUT(x, T)", "A has a second input called 'x'"),
        (".INPUT(x, TensorType({DT_FLOAT))", "the brackets or quotes of this INPUT do not match"),
        (".INPUT", "expected a macro and its arguments, found 'INPUT'"),
        (".INPUT(x, T);", "OP_END_FACTORY_REG"),
        ("/* open", "this comment is never closed"),
    ],
)
def test_a_bad_header_gives_its_file_and_line(text, words):
    Path("bad.h").write_text(f"// first\nREG_OP(A)\n{text}\n.OP_END_FACTORY_REG(A)\n")
    with pytest.raises(GeError, match=rf"bad\.h:3:\d+: error: .*{words}"):
        cann.load_op_protos("bad.h")
    assert es.Blend.__name__ == "Blend"  # what was loaded before stays


def test_paths_that_hold_no_prototype():
    with pytest.raises(GeError, match=r"absent\.h: error: there is no such header"):
        cann.load_op_protos("absent.h")
    Path("empty.h").write_text("#pragma once\n")
    with pytest.warns(UserWarning, match="it holds no REG_OP prototype"):
        cann.load_op_protos("empty.h")


def test_an_installed_cann_is_found_and_custom_packages_come_first(monkeypatch):
    files = {
        "home/opp/built-in/op_graph/inc/a.h": "REG_OP(Odd).WHAT()\n" + TINY.format("Stock", 1),
        "home/opp/built-in/op_proto/inc/b.h": TINY.format("Older", 2) + TINY.format("Twice", 3),
        "home/opp/vendors/mine/op_proto/inc/op_proto.h": TINY.format("Twice", 4),
        "package/op_proto/inc/op_proto.h": TINY.format("Packaged", 5),
        "listed.h": TINY.format("Listed", 6),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv("ASCEND_HOME_PATH", "home")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", "absent:package")
    monkeypatch.setenv("GE_MLIR_OP_PROTOS", "listed.h")
    with pytest.warns(UserWarning, match=r"a\.h:1:\d+: warning: a prototype is skipped"):
        ops = es.Stock, es.Older, es.Twice, es.Packaged, es.Listed
    assert [defaults(op)["k"] for op in ops] == [1, 2, 4, 5, 6]


# Building and writing


def test_a_node_is_written_with_its_ports_and_its_defaults():
    node = written(build(lambda x, g: es.GatedSilu(x, None, g), [2], [2]), "GatedSilu")
    assert node.edges == ["input_0:0", "", "input_1:0"]
    listed = {key: node.attrs[key].message(1).strings(2) for key in node.attrs if key[0] == "_"}
    assert listed["_input_name_key"] == ["x", "bias", "gate"] and listed["_opt_input"] == ["bias"]
    assert air_rules._value(node.attrs["scale"]) == 1.0 and 4 in node.attrs["scale"].fields


def test_dynamic_ports_and_the_kinds_of_attributes():
    def outputs(x):
        made = es.Defaults(es.Blend([x, x], N=2), 2, whole=3, dtype=DataType.DT_INT64)
        return [*made.parts, made.cast]

    node = written(graph := build(outputs, [2]), "Defaults")
    names = node.attrs["_output_name_key"].message(1).strings(2)
    assert names == ["parts0", "parts1", "count", "cast"]
    assert node.attrs["dtype"].number(15) == 9 and 4 in node.attrs["whole"].fields
    assert node.attrs["names"].message(1).number(20) == 1 and "unknowable" not in node.attrs
    assert "-> (tensor<" not in str(graph) and "tensor<*xi64>" in str(ge_mlir.load("out.air"))


def test_a_subgraph_of_an_unmodelled_op():
    node = written(build(lambda x: es.Repeat(x, build(es.Relu, [2])), [2]), "Repeat")
    assert len(node.subgraphs) == 1


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x, i: es.Blend([x]), TypeError, "missing a required .*argument: 'N'"),
        (lambda x, i: es.Blend([x], N="1"), TypeError, "'N' to be of the kind Int, found '1'"),
        (lambda x, i: es.GatedSilu(x, None, None), TypeError, "a tensor for 'gate'"),
        (lambda x, i: es.Blend([x], x, N=1), GeError, "'mask' to hold one of DT_UINT8, DT_BOOL"),
        (lambda x, i: es.Blend([x, i], N=2), GeError, "DT_FLOAT, like the other ports of T"),
    ],
)
def test_nodes_are_checked_against_the_prototype(function, error, words):
    with pytest.raises(error, match=words):
        cann.to_module(build(lambda x: function(x, es.Cast(x, dst_type=1)), [2]))


def test_a_node_in_a_file_that_does_not_fit_its_prototype():
    Path("other.h").write_text(TINY.format("Blend", 0))
    cann.load_op_protos("other.h")
    build(es.Blend, [2]).save_to_air("other.air")
    cann.load_op_protos(HEADER)
    with pytest.warns(UserWarning, match="does not fit its prototype: expected the attribute 'N'"):
        ge_mlir.load("other.air")


# Passes

SILU = onnx_model("""g (float[2,3] x, float[2,3] g) => (float[2,3] y) {
    s = Sigmoid(x) m = Mul(x, s) p = Mul(m, g) y = Relu(p)
}""")
FEED = dict(zip("xg", arrays((2, 3), (2, 3)), strict=True))


def fuse(**attributes):
    @register_fusion_pass(name="Fuse", stage=PassStage.BEFORE_INFER_SHAPE)
    class Fuse(PatternFusionPass):
        @pattern
        def gated(self, inputs):
            return inputs[0] * es.Sigmoid(inputs[0]) * inputs[1]

        def replacement(self, inputs):
            return es.GatedSilu(inputs[0], None, inputs[1], **attributes)


def by_numpy():
    @cann.custom_op
    def GatedSilu(x, bias, gate, *, scale):
        return scale * x / (1 + np.exp(-x)) * gate


def by_other_ops():
    @cann.decomposition
    def GatedSilu(x, bias, gate, *, scale):
        return es.Muls(x * es.Sigmoid(x) * gate, value=scale)


def test_a_pass_builds_a_vendor_op_and_another_matches_it():
    fuse()
    fused = run(ge_mlir.load(SILU))
    assert fused.types == ["Data", "Data", "GatedSilu", "Relu", "NetOutput"]
    ge_mlir.save(fused.module, "fused.air")
    cann.passes.clear_registered_passes()

    @register_fusion_pass(name="Part", stage=PassStage.AFTER_INFER_SHAPE)
    class Part(PatternFusionPass):
        @pattern
        def gated(self, inputs):
            return es.GatedSilu(inputs[0], None, inputs[1])

        def replacement(self, inputs):
            return es.Swish(inputs[0]) * inputs[1]

    parted = run(ge_mlir.load("fused.air"))
    oracle.assert_agree(ge_mlir.evaluate(parted.module, FEED), oracle.run(SILU, FEED))


@pytest.mark.parametrize("define", [by_numpy, by_other_ops])
def test_a_meaning_lets_the_pass_be_verified_and_compiled(define):
    define()
    fuse()
    module = run(ge_mlir.load(SILU), verify_numerics=True).module
    assert "GatedSilu" in node_types(module)
    assert written(cann.from_module(module), "GatedSilu").edges[1] == ""
    result = ge_mlir.compile(module, jobs=1)
    assert bool(result.fallbacks) == (define is by_numpy)
    oracle.assert_agree(result.require_program().run(FEED), oracle.run(SILU, FEED))


@pytest.mark.parametrize("define", [by_numpy, by_other_ops])
def test_a_meaning_shows_a_wrong_pass(define):
    define()
    fuse(scale=2.0)
    with pytest.raises(GeError, match="Fuse"):
        run(ge_mlir.load(SILU), verify_numerics=True)


def test_meanings_that_do_not_fit():
    @cann.custom_op
    def GatedSilu(x, bias, gate):
        return x

    with pytest.raises(GeError, match="the attribute 'scale', which its NumPy function does not"):
        cann.to_module(build(lambda x: GatedSilu(x, None, x, scale=2.0), [2]))

    @cann.decomposition
    def Constant_(x):
        return 1

    with pytest.raises(GeError, match="its decomposition to give tensors made from its inputs"):
        cann.to_module(build(Constant_, [2]))

    @cann.decomposition
    def Squared(x):
        return es.MatMul(x, x)

    with pytest.raises(GeError, match="has a decomposition that is not valid"):
        cann.to_module(build(Squared, [2, 3]))


def test_the_flag(capsys):
    cann.load_op_protos()
    Path("uses.py").write_text("from ge.es.custom import Blend\n")
    Path("in.mlir").write_text("builtin.module {}")
    call = caller(capsys, opt)
    assert call("in.mlir", "--load-pass-plugin=uses.py")[0] == 1
    assert call("in.mlir", "--load-pass-plugin=uses.py", "--op-protos", HEADER)[0] == 0

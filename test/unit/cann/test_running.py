"""Registering, loading and running passes."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann
from ge_mlir.cann.switches import Switches

from helpers.ge_passes import build, onnx_model, run

with cann.ge_alias():
    from ge import offline_compile, passes
    from ge.es import all as es
    from ge.graph import DataType, Graph, Tensor
    from ge.passes import FusionBasePass, PassStage, PatternFusionPass, register_fusion_pass
    from ge.passes.bootstrap import load_pass_plugins
    from ge.session import Session

FIRST = PassStage.BEFORE_INFER_SHAPE


def running(function, name="P", stage=FIRST):
    members = {"run": lambda self, graph, context: function(graph, context)}
    return register_fusion_pass(name=name, stage=stage)(type(name, (FusionBasePass,), members))


def plugin(path, name):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        "from ge.passes import *\n"
        f"@register_fusion_pass(name={name!r}, stage=PassStage.BEFORE_INFER_SHAPE)\n"
        "class P(FusionBasePass):\n"
        "    def run(self, graph, context):\n"
        "        import ge.es.nn\n"
        "if __name__ == '__main__':\n"
        "    raise SystemExit\n"
    )


def registered():
    return [each.pass_name for each in passes.get_registered_passes()]


def test_passes_run_by_stage_and_then_by_name():
    order = []
    for name, stage in zip(
        "abZc", [*[FIRST] * 3, PassStage.AFTER_ORIGIN_GRAPH_OPTIMIZE], strict=True
    ):
        running(lambda graph, context: order.append(context.get_pass_name()), name, stage)
    running(lambda graph, context: order.append("A"), "A", PassStage.AFTER_INFER_SHAPE)
    run(build(es.Relu, [2]))
    assert order == ["Z", "a", "b", "A", "c"]


def test_the_builtin_passes_run_between_the_second_stage_and_the_third():
    seen = {}
    for stage in PassStage:
        running(
            lambda g, c: seen.update({c.get_pass_name(): len(g.get_all_nodes())}),
            stage.value,
            stage,
        )
    module = cann.to_module(build(lambda x: es.Relu(es.Identity(x)), [2]))
    ge_mlir.run_passes(module, [cann.RunGePasses.for_compiler()])
    assert list(seen.values()) == [4, 4, 3, 3]


@pytest.mark.parametrize("status", [None, True, 0, 1343225860])
def test_statuses_that_succeed(status):
    running(lambda graph, context: status)
    assert run(build(es.Relu, [2])).counts == {}


@pytest.mark.parametrize("status", [False, 1, "done", Graph()])
def test_statuses_that_fail(status):
    running(lambda graph, context: context.set_error_message("my reason") or status)
    with pytest.raises(GeError, match=r"test_running\.py:.*P: run\(\) returned .*: my reason"):
        run(build(es.Relu, [2]))


@pytest.mark.parametrize("hook", ["__init__", "it", "meet_requirements", "replacement"])
def test_an_exception_in_any_hook_is_an_error_at_its_line(hook):
    def fail_in(name):
        if name == hook:
            es.Relu("not a tensor")

    @register_fusion_pass(name="P", stage=FIRST)
    class Pass(PatternFusionPass):
        def __init__(self):
            fail_in("__init__")

        @passes.pattern
        def it(self, inputs):
            return fail_in("it") or es.Relu(inputs[0])

        def meet_requirements(self, match_result, context):
            return fail_in("meet_requirements") or True

        def replacement(self, inputs, context):
            return fail_in("replacement") or inputs[0]

    with pytest.raises(GeError, match=rf"P: {hook}\(\) raised TypeError") as caught:
        run(build(es.Relu, [2]))
    where = caught.value.location
    assert (where.file, where.line) == (__file__, fail_in.__code__.co_firstlineno + 2)


@pytest.mark.parametrize(
    ("find", "make", "words"),
    [
        (lambda self, inputs: [*inputs], None, r"TypeError: 'inputs' has no length"),
        (lambda self, inputs: inputs[-1], None, "ValueError"),
        (lambda self, inputs: inputs[1:], None, "ValueError"),
        (lambda self, inputs: inputs[0:4:2], None, "ValueError"),
        (lambda self, inputs: [Graph()], None, "TypeError: expected it to return a TensorHolder"),
        (None, lambda self, match_result: None, "expected it to return a Graph, found NoneType"),
        (None, lambda self, inputs: [], "expected it to return a TensorHolder"),
        (None, lambda self, match_result: Graph(), "it is an empty graph"),
        (lambda self, i: es.Relu(i[1]), None, "no output of the pattern reads its input 0"),
    ],
)
def test_hooks_that_return_the_wrong_thing(find, make, words):
    members = {
        "it": passes.pattern(find or (lambda self, inputs: es.Relu(inputs[0]))),
        "replacement": make or (lambda self, inputs: inputs[0]),
    }
    register_fusion_pass(name="P", stage=FIRST)(type("P", (PatternFusionPass,), members))
    with pytest.raises(GeError, match=rf"test_running\.py:.*{words}"):
        run(build(es.Relu, [2]))


@pytest.mark.parametrize(
    ("base", "members"),
    [
        (PatternFusionPass, {"run": lambda self, graph, context: 0}),
        (passes.DecomposePass, {"run": lambda self, graph, context: 0}),
        (PatternFusionPass, {"patterns": lambda self: 0, "p": passes.pattern(lambda self, i: 0)}),
        (PatternFusionPass, {"p": passes.pattern(lambda self: 0)}),
        (PatternFusionPass, {"patterns": lambda self, extra: 0}),
        (PatternFusionPass, {"meet_requirements": lambda self: 0}),
        (PatternFusionPass, {"replacement": lambda self, match, context, extra: 0}),
        (PatternFusionPass, {"replacement": lambda self, inputs, match, extra: 0}),
    ],
)
def test_classes_that_cannot_be_defined(base, members):
    with pytest.raises(TypeError):
        type("Bad", (base,), members)


def test_the_registry():
    cls = running(print)
    descriptor = cls.__ge_pass_descriptor__
    key = f"{cls.__module__}:P:P"
    assert passes.get_registered_pass_by_descriptor_key(key) is descriptor
    assert passes.get_registered_pass_by_descriptor_key("absent") is None
    (entry,) = passes.get_registered_pass_dicts()
    assert (entry["stage"], entry["kind"], "cls" in entry) == (
        "BeforeInferShape",
        "fusion_base",
        False,
    )
    with pytest.raises(ValueError, match="already registered"):
        running(print)
    with pytest.raises(TypeError):
        register_fusion_pass(name="Q", stage=FIRST)(object)
    for error, types in [
        (TypeError, "Add"),
        (TypeError, [""]),
        (ValueError, []),
        (TypeError, ["A"]),
    ]:
        with pytest.raises(error):
            passes.register_decompose_pass(name="Q", stage=FIRST, op_types=types)(cls)


def test_discovery(monkeypatch):
    for path in (
        "dir/b.py",
        "dir/a.py",
        "dir/_hidden.py",
        "dir/deep/c.py",
        "dir/pkg/__init__.py",
        "单.py",
    ):
        plugin(path, path)
    Path("dir/notes.txt").write_text("not Python")
    Path("dir/_shared.py").write_text("VALUE = 1")
    Path("dir/0.py").write_bytes(b"\xef\xbb\xbfimport _shared, b\r\n")
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", " 单.py ::dir:./dir/a.py")
    search_path = list(sys.path)
    modules = load_pass_plugins()
    load_pass_plugins()
    assert registered() == ["单.py", "dir/b.py", "dir/a.py", "dir/pkg/__init__.py"]
    assert modules[0].__name__.startswith("_ge_py_pass_单_") and modules[-2].__name__ == "pkg"
    assert sys.path == search_path and "ge" not in sys.modules
    run(build(es.Relu, [2]))


def test_files_that_cannot_be_loaded():
    Path("notes.txt").write_text("")
    Path("syntax.py").write_text("\nx = = 1\n")
    Path("raises.py").write_text("import json\njson.loads('{')\n")
    Path("exits.py").write_text("raise SystemExit(0)\n")
    for path, error, words in [
        ("absent.py", FileNotFoundError, "no such file"),
        ("notes.txt", ValueError, r"expected a \.py file"),
        ("syntax.py", GeError, r"syntax\.py:2:5: .*SyntaxError"),
        ("raises.py", GeError, r"raises\.py:2:1: .*JSONDecodeError"),
        ("exits.py", GeError, "SystemExit"),
    ]:
        with pytest.raises(error, match=words):
            cann.load_plugins(path)


def test_the_alias_gives_a_real_ge_back(monkeypatch):
    real = object()
    monkeypatch.setitem(sys.modules, "ge", real)
    with cann.ge_alias():
        import ge.passes.pattern

        assert ge is cann and callable(ge.passes.pattern)
    assert sys.modules["ge"] is real and "ge.passes" not in sys.modules


def test_switches():
    Path("s.json").write_text(
        '\ufeff{"Switch": {"GraphFusion": {"ALL": "off", "A": "on", "B": "on", "C": "ON"}}}'
    )
    switches = Switches.read("s.json", "B:off; D:on;")
    assert [name for name in "ABCDE" if switches.allow(name)] == ["A", "D"]
    Path("old.cfg").write_text("A:off\n")
    with pytest.warns(UserWarning, match="no effect on Python passes"):
        assert Switches.read("old.cfg").allow("A")
    Path("ub.json").write_text('{"Switch": {"UBFusion": {"A": "off"}}}')
    assert Switches.read("ub.json").allow("A")
    for text, words in [
        ('{"Switch": }', "bad.json:1:12"),
        ('{"Switch": []}', "of the form"),
        ('{"switch": {}}', "expected the key 'Switch', found 'switch'"),
        ('{"Switch": {"GraphFuson": {}}}', "found 'GraphFuson'; did you mean 'GraphFusion'"),
    ]:
        Path("bad.json").write_text(text)
        with pytest.raises(GeError, match=words):
            Switches.read("bad.json")
    with pytest.raises(GeError, match="such as 'A:on;B:off'"):
        Switches.read(None, "A")


def test_an_opaque_node_becomes_the_custom_op_of_its_type_and_goes_back():
    @cann.custom_op
    def Scale(x, *, factor=1.0):
        return x * factor

    text = "g (float[2] x) => (float[2] y) { s = my.Scale<factor = 3.0>(x) y = Neg(s) }"
    module = ge_mlir.load(onnx_model(text))
    assert ge_mlir.evaluate(module, [[1.0, 2.0]])[0].tolist() == [-3, -6]
    node = ge_mlir.to_onnx(module).graph.node[0]
    assert (node.domain, node.op_type, node.attribute[0].f) == ("my", "Scale", 3)
    with pytest.raises(GeError, match="is not the Scale that was declared"):
        ge_mlir.load(onnx_model(text.replace(">(x)", ">(x, x)")))


def test_a_session_compiles_once_for_each_shape_and_passes_its_options():
    seen = []
    running(lambda graph, context: seen.append(context.get_option_value("mine")))
    session = Session({"mine": "yes"})
    session.add_graph(7, build(es.Neg, None))
    for values in ([1.0, 2.0], [3.0, 4.0], [5.0, 6.0, 7.0]):
        assert session.run_graph(7, [Tensor(values)])[0].data == [-value for value in values]
    assert seen == ["yes", "yes"]
    session.add_graph(8, build(es.Neg, [2]), {"mine": "no"})
    for misuse in (
        lambda: session.run_graph(8, [Tensor([1.0, 2.0, 3.0])]),
        lambda: session.run_graph(8, [Tensor([1, 2], data_type=DataType.DT_INT32)]),
        lambda: session.run_graph(8, []),
        lambda: session.add_graph(8, build(es.Neg, [2])),
        lambda: session.add_graph(9, Graph()),
        lambda: session.remove_graph(7) or session.run_graph(7, []),
    ):
        with pytest.raises(RuntimeError):
            misuse()
    other = Session()
    other.add_graph(0, build(es.Neg, None))
    with pytest.raises(RuntimeError, match="there is no option 'mine'"):
        other.run_graph(0, [Tensor([1.0])])


def test_offline_compile():
    offline_compile.build_initialize({"ge.socVersion": "any"})
    model = offline_compile.build_model(build(es.Relu, None), {"input_shape": "input_0:2"})
    offline_compile.save_model("model", model)
    offline_compile.build_finalize()
    (y,) = ge_mlir.load_program("model.gem").run([np.float32([-1, 2])])
    assert y.tolist() == [0, 2]


def test_an_offline_build_and_a_session_each_keep_their_counts(monkeypatch):
    @register_fusion_pass(name="Declines", stage=FIRST)
    class Declines(PatternFusionPass):
        @passes.pattern
        def relu(self, inputs):
            return es.Relu(inputs[0])

        def meet_requirements(self, match_result):
            return False

    monkeypatch.setattr("ge_mlir.cann.session._session_ids", iter([0]))
    offline_compile.build_model(build(lambda x: es.Relu(es.Relu(x)), [1]))
    session = Session()
    session.add_graph(0, build(es.Relu, [1]))
    session.run_graph(0, [Tensor([1.0], shape=[1])])
    offline_compile.build_finalize()
    report = json.loads(Path("fusion_result.json").read_text())
    matches = {key[-3:]: x["graph_fusion"]["Declines"]["match_times"] for key, x in report.items()}
    assert matches == {"0_0": "1", "0_1": "2"}

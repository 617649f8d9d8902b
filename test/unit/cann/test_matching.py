"""The matcher's rules, and the reason that it gives for each near miss."""

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann

from helpers.ge_passes import arrays, build, run

with cann.ge_alias():
    from ge import passes
    from ge.es import GraphBuilder
    from ge.es import all as es
    from ge.es.graph_builder import control_dependency_scope
    from ge.graph import Tensor

S = [2, 2]


def fusing(find, make=None, *, guard=lambda match: True, config=None, name="P"):
    """Register a pass of one pattern. Without `make` it only counts its matches."""

    @passes.register_fusion_pass(name=name, stage=passes.PassStage.BEFORE_INFER_SHAPE)
    class Pass(passes.PatternFusionPass):
        def __init__(self):
            super().__init__(config)

        @passes.pattern
        def it(self, inputs):
            return find(inputs)

        def meet_requirements(self, match_result):
            return guard(match_result) and make is not None

        def replacement(self, inputs):
            return make(inputs)


def twice(function):
    return lambda x: (lambda y: y + y)(function(x))


def halves(x):
    first, second = es.Split(0, x, 2, num_split=2)
    return first * second


def shared_constant(x):
    one = x.get_owner_builder().create_scalar_float(1.0)
    return x + one, x * one


@pytest.mark.parametrize(
    ("find", "graph", "reason"),
    [
        (
            lambda i: es.Relu(i[0]) + i[1],
            lambda x: x + es.Relu(x),
            "input 0 of Add 'Add_1' comes from Data 'input_0', but the pattern has Relu",
        ),
        (
            lambda i: es.Relu(es.MatMul(i[0], i[1])),
            lambda x: es.Relu(es.MatMulV2(x, x)),
            "comes from MatMulV2 'MatMulV2_0', but the pattern has MatMul",
        ),
        (
            lambda i: es.MatMul(i[0], i[1]),
            lambda x: es.MatMul(x, x, [1.0, 2.0]),
            "has 3 connected inputs, but the pattern's has 2",
        ),
        (
            lambda i: es.MatMul(i[0], i[1]),
            lambda x: es.BatchMatMulV2(x, x),
            "has no MatMul for the pattern 'Pass_it_pattern'; it has BatchMatMulV2",
        ),
        (lambda i: i[0] * i[0], lambda x: x * es.Neg(x), "the pattern uses the same input"),
        (lambda i: i[0] * i[0], halves, "GE compares only the node, and would match"),
        (
            lambda i: twice(es.Relu)(i[0]),
            lambda x: es.Relu(x) + es.Relu(x),
            "but the pattern needs 'Relu_0'",
        ),
        (
            lambda i: i[0] + 0,
            shared_constant,
            "Const 'Const_0' is also read from outside, by Mul 'Mul_2'",
        ),
        (
            lambda i: es.Neg(es.Relu(i[0])),
            lambda x: (lambda y: [es.Neg(y), y])(es.Relu(x)),
            "is also read from outside, by NetOutput",
        ),
        (
            lambda i: es.Neg(es.LayerNorm(*i[:3]).y),
            lambda x: es.Neg(es.LayerNorm(x, x, x).mean),
            "is output 1 of LayerNorm 'LayerNorm_0', not output 0",
        ),
        (
            lambda i: [es.Relu(i[0]), es.Neg(i[0])],
            es.Relu,
            "there is no Neg for output 1 of the pattern",
        ),
    ],
)
def test_near_misses(find, graph, reason):
    fusing(find)
    outcome = run(build(graph, S))
    assert outcome.counts == {}
    assert any(reason in remark for remark in outcome.said("remark")), outcome.diagnostics


@pytest.mark.parametrize(
    ("find", "graph"),
    [
        (lambda i: i[0] * i[1], lambda x: x * x),
        (lambda i: i[0] * i[1], lambda x: x * 2.0),
        (lambda i: i[0] + 0, lambda x: x + [1.0, 2.0]),  # noqa: RUF005
        (lambda i: i[0] + 0, lambda x: x + es.Constant(x.get_owner_builder(), value=Tensor([1.0]))),
        (lambda i: es.MatMul(*i[:2]), lambda x: es.MatMul(x, x, transpose_x1=True)),
        (lambda i: es.Relu(i[0]) + es.Relu(i[1]), twice(es.Relu)),
    ],
)
def test_matches(find, graph):
    fusing(find)
    outcome = run(build(graph, S))
    assert outcome.counts == {"P": (1, 0)}
    assert "meet_requirements() declined the match" in outcome.said("remark")[0]


def test_attribute_mode_fills_in_defaults_and_still_compares_types():
    config = passes.PatternMatcherConfigBuilder().enable_ir_attr_match().build()
    assert config.is_enable_ir_attr_match() and not config.is_enable_const_value_match()
    fusing(lambda i: es.LeakyRelu(es.Relu(i[0]), negative_slope=0.0), config=config)
    assert run(build(lambda x: es.LeakyRelu(es.Relu(x)), S)).counts == {"P": (1, 0)}
    assert run(build(lambda x: es.LeakyRelu(es.Neg(x)), S)).counts == {}
    outcome = run(build(lambda x: es.LeakyRelu(es.Relu(x), negative_slope=0.5), S))
    assert "has negative_slope = 0.5, but the pattern has 0.0" in outcome.said("remark")[0]


def test_constant_mode_says_what_differs():
    config = passes.PatternMatcherConfigBuilder().enable_const_value_match().build()
    fusing(lambda i: i[0] + 0, config=config)
    (remark,) = run(build(lambda x: x + 0.0, S)).said("remark")
    assert "holds [0.0] : tensor<f32>, but the pattern's holds [0] : tensor<i64>" in remark


def after_relu(inputs):
    with control_dependency_scope([es.Relu(inputs[0])]):
        return es.Neg(inputs[0])


@pytest.mark.parametrize(
    ("find", "reason"),
    [
        (lambda i: es.Relu(es.ConcatV2(i[:2], 0, N=2)), "ConcatV2 has the dynamic port 'x'"),
        (lambda i: es.Split(0, i[0], 2, num_split=2), "Split has the dynamic port 'y'"),
        (after_relu, "has a control edge"),
        (lambda i: GraphBuilder().build_and_reset(), "it has no output"),
        (lambda i: i[0], "one of its outputs is an input"),
    ],
)
def test_invalid_patterns_warn_and_match_nothing(find, reason):
    fusing(find)
    outcome = run(build(lambda x: es.Relu(es.ConcatV2([x, x], 0, N=2)), S))
    assert outcome.counts == {} and reason in outcome.said("warning")[0]


def test_the_match_result():
    kept = []

    def look(match):
        captures = [match.get_captured_tensor(index) for index in range(3)]
        assert [(io.node.name, io.index) for io in captures] == [
            ("Split_1", 1),
            ("input_0", 0),
            ("Sub_4", 0),
        ]
        assert [node.name for node in match.get_matched_nodes()] == ["Relu_2", "Neg_3", "Sub_4"]
        assert "Sub_4" in str(match)
        with pytest.raises(RuntimeError, match="no capture 3"):
            match.get_captured_tensor(3)
        kept.append(match)

    fusing(lambda i: es.Relu(i[0]) - es.Neg(i[1]), guard=look)
    run(build(lambda x: es.Relu(es.Split(0, x, 2, num_split=2)[1]) - es.Neg(x), S))
    with pytest.raises(RuntimeError, match="expired"):
        kept[0].get_matched_nodes()


def test_several_outputs_are_found_by_backtracking_and_stay_sorted():
    def graph(x, y):
        first = es.Tanh(es.Relu(x))
        return first, es.Neg(es.Abs(y)), es.Neg(es.Abs(x)), es.Relu(y)

    fusing(
        lambda i: [es.Relu(i[0]), es.Neg(es.Abs(i[0]))],
        lambda i: [es.Maximum(i[0], 0.0), es.Minimum(i[0], 0.0 - i[0])],
    )
    outcome = run(build(graph, S, S))
    x, y = arrays(S, S)
    expected = np.tanh(np.maximum(x, 0)), -abs(y), -abs(x), np.maximum(y, 0)
    np.testing.assert_allclose(ge_mlir.evaluate(outcome.module, [x, y]), expected, rtol=1e-6)
    assert outcome.counts == {"P": (2, 2)}


def test_a_match_that_would_make_a_cycle_counts_and_is_skipped():
    fusing(lambda i: [es.Relu(i[0]), es.Neg(i[1])], lambda i: i[:2])
    outcome = run(build(lambda x: es.Neg(es.Tanh(es.Relu(x))), S))
    assert outcome.counts == {"P": (1, 0)}
    assert "would make a cycle through Tanh 'Tanh_1'" in outcome.said("warning")[0]


def test_new_nodes_become_roots():
    fusing(lambda i: es.Relu(es.Relu(i[0])), lambda i: es.Relu(i[0]))

    def chain(x):
        for _ in range(40):
            x = es.Relu(x)
        return x

    outcome = run(build(chain, S))
    assert outcome.types == ["Data", "Relu", "NetOutput"]
    assert len(cann.from_module(outcome.module).get_direct_nodes()[1].name) < 200


def test_a_rewrite_that_never_ends_is_stopped_and_undone():
    fusing(lambda i: es.Relu(i[0]), lambda i: es.Relu(es.Identity(i[0])), name="Endless")
    module = cann.to_module(build(es.Relu, S))
    before = str(module)
    with pytest.raises(GeError, match="Endless: the rewrite never ends"):
        run(module)
    assert str(module) == before


def test_new_nodes_are_named_after_the_old_and_list_their_passes():
    fusing(lambda i: es.Neg(es.Relu(i[0])), lambda i: es.Abs(i[0]), name="A")
    fusing(lambda i: es.Abs(i[0]), lambda i: es.Tanh(i[0]), name="B")
    _, node, _ = cann.from_module(
        run(build(lambda x: es.Neg(es.Relu(x)), S)).module
    ).get_all_nodes()
    assert node.name == "Tanh_0_Abs_0_Neg_1_Relu_0_0_0"
    assert node.get_attr("pass_name") == ["A", "B"]


def test_passes_visit_subgraphs():
    def branch(name, function):
        builder = GraphBuilder(name)
        return builder.build_and_reset([function(builder.create_input(0))])

    then, otherwise = branch("then", lambda x: es.Neg(es.Neg(x))), branch("else", es.Relu)
    fusing(lambda i: es.Neg(es.Neg(i[0])), lambda i: i[0])
    outcome = run(build(lambda c, x: es.If(c, [x], 1, then, otherwise), [], S))
    graph = cann.from_module(outcome.module)
    assert [node.type for node in graph.get_subgraph("then").get_direct_nodes()] == [
        "Data",
        "NetOutput",
    ]
    (x,) = arrays(S)
    np.testing.assert_array_equal(ge_mlir.evaluate(outcome.module, [1.0, x])[0], x)
    np.testing.assert_array_equal(ge_mlir.evaluate(outcome.module, [0.0, x])[0], np.maximum(x, 0))


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_work_is_linear_in_the_size_of_the_graph(shape):
    import cProfile
    import pstats

    from tools.benchmarks.pattern_pass import CASES

    def calls(size):
        cann.load_plugins([])
        module = CASES[shape](size)
        with cProfile.Profile() as profile:
            assert sum(effects for _, effects in run(module).counts.values()) >= size // 4
        return pstats.Stats(profile).total_calls

    assert calls(800) < 4.2 * calls(200)


def test_a_graph_that_a_pass_keeps_can_be_returned_again():
    kept = build(es.Abs, None)
    fusing(lambda i: es.Relu(i[0]), lambda i: kept)
    outcome = run(build(lambda x: es.Relu(es.Neg(es.Relu(x))), S))
    assert outcome.types == ["Data", "Abs", "Neg", "Abs", "NetOutput"]


def test_an_input_is_forwarded_to_every_port_of_one_reader():
    fusing(lambda i: i[0] + 0.0, lambda i: i[0])
    outcome = run(build(lambda x: es.AddN([x + 0.0] * 5, N=5), S))
    (x,) = arrays(S)
    assert outcome.types == ["Data", "AddN", "NetOutput"]
    np.testing.assert_allclose(ge_mlir.evaluate(outcome.module, [x])[0], 5 * x, rtol=1e-6)

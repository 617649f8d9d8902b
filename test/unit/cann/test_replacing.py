"""Boundaries, `replace`, `can_fuse`, `report_fuse`, `infer_shape` and `DecomposePass`."""

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann

from helpers.ge_passes import arrays, build, onnx_model, run

with cann.ge_alias():
    from ge import passes
    from ge.es import all as es
    from ge.graph import DataType, Graph
    from ge.passes import SubgraphBoundary, SubgraphInput, SubgraphOutput, SubgraphRewriter

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def typed(function, *shapes):
    graph = cann.from_module(cann.to_module(build(function, *shapes)))
    return graph, *graph.get_direct_nodes()


def chain():
    """x, relu, tanh, neg and the NetOutput."""
    return typed(lambda x: es.Neg(es.Tanh(es.Relu(x))), [2, 3])


def boundary(inputs, outputs):
    result = SubgraphBoundary()
    for index, node in reversed(list(enumerate(inputs))):
        assert result.add_input(index * 2, SubgraphInput([(node, 0)])) == 0
    for index, node in enumerate(outputs):
        assert result.add_output(index, SubgraphOutput(node, 0)) == 0
    return result


def types(graph):
    return [node.type for node in cann.from_module(cann.to_module(graph)).get_direct_nodes()]


def test_the_mutators_return_a_status():
    _, _, relu, tanh, _, _ = chain()
    slot, output, whole = SubgraphInput(), SubgraphOutput(), SubgraphBoundary()
    statuses = [slot.add_input(relu, 1), slot.add_input(relu, 0), slot.add_input(tanh, 0)]
    statuses += [output.set_output(relu, 1), output.set_output(relu, 0), output.set_output(relu, 0)]
    statuses += [whole.add_input(0, slot), whole.add_input(0, slot)]
    statuses += [whole.add_output(0, output), whole.add_output(0, output)]
    assert [int(status != 0) for status in statuses] == [1, 0, 1, 1, 0, 1, 0, 1, 0, 1]
    with pytest.raises(RuntimeError):
        SubgraphInput([relu])


def test_replace_without_a_context_reuses_its_replacement_and_counts_nothing():
    graph, _, relu, tanh, neg, _ = chain()
    absolute = build(es.Abs, None)
    assert SubgraphRewriter.replace(boundary([relu], [tanh]), absolute) == 0
    assert SubgraphRewriter.replace(boundary([neg], [neg]), absolute) == 0
    assert types(graph) == ["Data", "Abs", "Abs", "NetOutput"]
    assert not graph.get_direct_nodes()[1].has_attr("pass_name")


def test_a_graph_that_was_only_built_is_checked_too():
    graph = build(lambda x: es.Neg(es.Relu(x)), [2, 3])
    neg = graph.find_node_by_name("Neg_1")
    assert (
        SubgraphRewriter.replace(boundary([neg], [neg]), build(lambda x: x + [1.0] * 2, None)) != 0
    )
    assert SubgraphRewriter.replace(boundary([neg], [neg]), build(es.Abs, None)) == 0
    assert types(graph) == ["Data", "Relu", "Abs", "NetOutput"]


def test_a_graph_that_cannot_be_typed_can_still_be_edited():
    graph = build(lambda x: es.Neg(es.Maximum(x, 0)), None)
    neg = graph.find_node_by_name("Neg_2")
    assert SubgraphRewriter.replace(boundary([neg], [neg]), build(es.Abs, None)) == 0
    assert [node.type for node in graph.get_direct_nodes()][2:] == ["Maximum", "Abs", "NetOutput"]


def test_an_undeclared_input_pulls_its_producer_in():
    graph, _, _, add, _ = typed(lambda x: x + 1.0, [2])
    assert SubgraphRewriter.replace(boundary([add], [add]), build(lambda x: x, None)) == 0
    assert types(graph) == ["Data", "NetOutput"]


def empty_slot(relu, tanh, neg):
    result = boundary([], [relu])
    result.add_input(0, SubgraphInput())
    return result


@pytest.mark.parametrize(
    ("region", "replacement", "reason"),
    [
        (None, lambda x, y: x + y, "has 2 inputs, but the boundary has 1"),
        (None, lambda x: [x, x], "has 2 outputs, but the boundary has 1"),
        (None, lambda x: es.Transpose(x, [1, 0]), "shape of output 0 from tensor<2x3xf32> to"),
        (None, lambda x: es.Cast(x, dst_type=DataType.DT_INT32), "changes the dtype"),
        (None, lambda x: es.Maximum(x, 2), "at 'Maximum_1'.*one element type, found f32 and i64"),
        (None, lambda x: es.Split(0, x, 3, num_split=2)[0], "expected 2 results, found 3"),
        (empty_slot, es.Abs, "input 0 of the boundary is empty"),
        (lambda r, t, n: boundary([r], []), es.Abs, "has no output"),
        (lambda r, t, n: boundary([r], [r, chain()[2]]), es.Abs, "different graphs"),
        (lambda r, t, n: boundary([r, n], [r, n]), lambda a, b: [b, a], "cycle"),
        (lambda r, t, n: boundary([t], [r]), es.Abs, "cycle"),
    ],
)
def test_refusals_leave_the_graph_as_it_was(region, replacement, reason):
    graph, _, relu, tanh, neg, _ = chain()
    where = region(relu, tanh, neg) if region else boundary([relu], [tanh])
    count = getattr(getattr(replacement, "__code__", None), "co_argcount", 1) or 1
    other, before, context = build(replacement, *[None] * count), str(graph), passes.PassContext()
    with pytest.warns(UserWarning, match=reason):
        assert SubgraphRewriter.replace(where, other) != 0
    with pytest.raises(RuntimeError, match=reason):
        SubgraphRewriter.replace(where, other, context=context)
    assert context.get_error_message() and str(graph) == before


def test_a_path_between_two_outputs_is_no_cycle_unless_they_are_fused():
    graph, _, relu, _, neg, _ = chain()
    other = build(lambda a, b: [es.Abs(a), es.Exp(b)], None, None)
    assert not passes.can_fuse([relu, neg]).ok
    assert SubgraphRewriter.replace(boundary([relu, neg], [relu, neg]), other) == 0
    (x,) = arrays((2, 3))
    (y,) = ge_mlir.evaluate(cann.to_module(graph), [x])
    np.testing.assert_allclose(y, np.exp(np.tanh(abs(x))), rtol=1e-6)


def test_new_nodes_inherit_control_edges_and_scopes():
    graph, x, relu, tanh, neg, _ = chain()
    graph.add_control_edge(x, tanh)
    graph.add_control_edge(relu, neg)
    tanh.set_attr("_user_stream_label", "a")
    assert SubgraphRewriter.replace(boundary([relu], [tanh]), build(es.Abs, None)) == 0
    (new,) = neg.get_in_control_nodes()
    assert (new.type, new.get_attr("_user_stream_label")) == ("Abs", "a")
    assert [node.name for node in new.get_in_control_nodes()] == [x.name]


@pytest.mark.parametrize(
    ("name", "first", "second", "reason"),
    [
        ("_user_stream_label", "a", "b", "the nodes disagree on '_user_stream_label'"),
        ("_user_stream_label", "a", 1, ""),
        ("_stream_label", "a", "b", ""),
        ("_deterministic_level", "2", "02", ""),
        ("_deterministic", "2", "2", "which is no text of 0 to 1"),
        ("_deterministic", 1, 1, "which is no text of 0 to 1"),
    ],
)
def test_attributes_that_forbid_a_fusion(name, first, second, reason):
    _, _, relu, tanh, *_ = chain()
    relu.set_attr(name, first)
    tanh.set_attr(name, second)
    result = passes.can_fuse([relu, tanh])
    assert result.ok == (not reason) and reason in result.reason


def test_a_pattern_over_two_streams_fails_the_pass():
    graph, _, relu, tanh, *_ = chain()
    relu.set_attr("_user_stream_label", "a")
    tanh.set_attr("_user_stream_label", "b")

    @passes.register_fusion_pass(name="Fuse", stage=passes.PassStage.BEFORE_INFER_SHAPE)
    class Fuse(passes.PatternFusionPass):
        @passes.pattern
        def both(self, inputs):
            return es.Tanh(es.Relu(inputs[0]))

        def replacement(self, inputs):
            return es.Abs(inputs[0])

    with pytest.raises(GeError, match=r"Fuse: .*disagree on '_user_stream_label': '.' and '.'"):
        run(graph)


def test_readers_keep_their_types_when_a_less_exact_tensor_takes_over():
    graph, _, _, add, _ = typed(lambda x: x + [0.0, 0.0], [-1])  # noqa: RUF005
    assert SubgraphRewriter.replace(boundary([add], [add]), build(lambda x: x, None)) == 0
    assert types(graph) == ["Data", "Identity", "NetOutput"]


def test_can_fuse_and_report_fuse():
    graph, _, relu, tanh, neg, _ = chain()
    context = passes.PassContext()
    assert passes.can_fuse([relu, tanh]) == passes.FuseCheckResult(True, "")
    relu.set_attr("_super_kernel_scope", "a")
    tanh.set_attr("_super_kernel_scope", "b")
    for nodes, reason in [
        ([], "empty"),
        ([relu, chain()[1]], "graphs"),
        ([relu, tanh], "disagree"),
    ]:
        assert reason in passes.can_fuse(nodes).reason
    with pytest.raises(TypeError):
        passes.can_fuse(["relu"])
    context.set_pass_name("Mine")
    passes.report_fuse([relu], [tanh], context)
    assert tanh.get_attr("pass_name") == ["Mine"]
    graph.remove_node(neg)
    with pytest.raises(RuntimeError, match="has been removed"):
        passes.report_fuse([neg], [], context)


def test_infer_shape_copies_constant_values():
    _, _, _, reshape, _ = typed(lambda x: es.Reshape(x, [3, 2]), [6])
    other = build(es.Reshape, None, None)
    assert passes.infer_shape(other, reshape) is None
    assert other.find_node_by_name("Reshape_0").get_output_desc(0).shape == [3, 2]
    for error, graph, source in [
        (RuntimeError, Graph(), reshape),
        (RuntimeError, build(es.Add, None, None), reshape),
        (TypeError, other, "reshape"),
    ]:
        with pytest.raises(error):
            passes.infer_shape(graph, source)


def decomposing(type, make):
    @passes.register_decompose_pass(
        name="D", stage=passes.PassStage.AFTER_INFER_SHAPE, op_types=[type]
    )
    class Decompose(passes.DecomposePass):
        def replacement(self, node, context):
            return make()


def test_decompose_gives_distinct_sources_and_does_not_revisit():
    decomposing("Add", lambda: build(lambda x: x * 1.5 + x * 0.5, None))
    outcome = run(build(lambda x: x + x, [2]), verify_numerics=True)
    assert outcome.counts == {"D": (1, 1)} and outcome.types.count("Mul") == 2


def test_decompose_wants_every_output_and_keeps_those_that_are_read():
    model = onnx_model(
        "g (float[2,4] x, float[4] s) => (float[2,4] y) { y = LayerNormalization(x, s, s) }"
    )

    def norm(x, s):
        result = es.LayerNormV3(x, s, s, begin_norm_axis=-1, begin_params_axis=-1)
        return result.y, result.mean, es.Square(result.rstd)

    decomposing("LayerNorm", lambda: build(norm, None, None))
    outcome = run(ge_mlir.load(model), verify_numerics=True)
    assert outcome.types == ["Data", "Data", "LayerNormV3", "NetOutput"]
    assert "#" not in str(outcome.module) and "none" not in str(outcome.module)
    passes.clear_registered_passes()
    decomposing("LayerNorm", lambda: build(lambda x, s: norm(x, s)[0], None, None))
    with pytest.raises(GeError, match="has 1 output, but the boundary has 3"):
        run(ge_mlir.load(model))

"""Types in the middle of a pass that mixes edits with replacements, and after it."""

from contextlib import suppress

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann

from helpers.ge_passes import arrays, build, run

with cann.ge_alias():
    from ge import passes
    from ge.es import all as es
    from ge.graph import DataType, TensorDesc


def edit(function, graph):
    """Run `function(graph, *nodes)` as a pass; constants are not among the nodes."""

    @passes.register_fusion_pass(name="Edit", stage=passes.PassStage.AFTER_INFER_SHAPE)
    class Edit(passes.FusionBasePass):
        def run(self, graph, context):
            function(graph, *(node for node in graph.get_direct_nodes() if node.type != "Const"))

    return run(graph)


def replace(first, last, function):
    boundary = passes.SubgraphBoundary()
    boundary.add_input(0, passes.SubgraphInput([(first, 0)]))
    boundary.add_output(0, passes.SubgraphOutput(last, 0))
    return passes.SubgraphRewriter.replace(boundary, build(function, None))


def bypass(graph, node):
    source = node.get_in_data_nodes_and_port_indexes(0)
    readers = node.get_out_data_nodes_and_port_indexes(0)
    graph.remove_node(node)
    for reader in readers:
        graph.add_data_edge(*source, *reader)


def transposed(x):
    return es.Transpose(x, [1, 0])


def check(outcome, shape, expected):
    (x,) = arrays(shape)
    (y,) = ge_mlir.evaluate(outcome.module, [x])
    assert y.shape == expected(x).shape
    np.testing.assert_allclose(y, expected(x), rtol=1e-6)


def test_a_replacement_sees_a_new_input_shape():
    def resize(graph, x, relu, neg, output):
        x.update_output_desc(0, TensorDesc([4, 3]))
        other = build(es.Abs, None)
        passes.infer_shape(other, neg)
        assert other.find_node_by_name("Abs_0").get_output_desc(0).shape == [4, 3]
        assert replace(relu, neg, lambda x: es.Minimum(es.Neg(x), 0.0)) == 0

    outcome = edit(resize, build(lambda x: es.Neg(es.Relu(x)), [2, 3]))
    check(outcome, (4, 3), lambda x: -np.maximum(x, 0))


def test_a_wrong_replacement_fails_the_pass_even_if_that_is_caught():
    def shorten(graph, x, relu, output):
        with suppress(Exception):
            replace(relu, relu, lambda x: es.Slice(x, [0, 0], [1, 3]))

    with pytest.raises(GeError, match="Edit: the replacement is refused: it changes the shape"):
        edit(shorten, build(es.Relu, [2, 3]))


def test_a_replacement_sees_a_new_attribute():
    def flatten_more(graph, x, flatten, relu, output):
        flatten.set_attr("axis", 2)
        assert replace(flatten, relu, lambda x: es.Reshape(es.Relu(x), [6, 4])) == 0

    outcome = edit(flatten_more, build(lambda x: es.Relu(es.Flatten(x)), [2, 3, 4]))
    check(outcome, (2, 3, 4), lambda x: np.maximum(x, 0).reshape(6, 4))


def test_a_replacement_sees_moved_edges():
    def cancel(graph, x, first, relu, second, output):
        bypass(graph, first)
        assert replace(relu, relu, lambda x: es.Maximum(x, [0.0] * 3)) == 0
        bypass(graph, second)

    outcome = edit(cancel, build(lambda x: transposed(es.Relu(transposed(x))), [2, 3]))
    assert not outcome.said("warning") and "Transpose" not in outcome.types
    check(outcome, (2, 3), lambda x: np.maximum(x, 0))


def test_a_replacement_may_restore_the_type_that_an_edit_changed():
    def sink(graph, x, transpose, relu, neg, output):
        bypass(graph, transpose)
        assert replace(relu, relu, lambda x: transposed(es.Relu(x))) == 0

    outcome = edit(sink, build(lambda x: es.Neg(es.Relu(transposed(x))), [2, 3]))
    assert not outcome.said("warning")
    check(outcome, (2, 3), lambda x: -np.maximum(x, 0).T)


def test_a_passing_cycle_or_dangling_edge_does_not_stop_a_replacement():
    def loop(graph, x, concat, relu, neg, output):
        graph.remove_edge(x, 0, concat, 0)
        assert replace(neg, neg, es.Abs) == 0
        graph.add_data_edge(relu, 0, concat, 0)
        passes.infer_shape(build(es.Abs, None), relu)
        graph.remove_edge(relu, 0, concat, 0)
        graph.add_data_edge(x, 0, concat, 0)

    graph = build(lambda x: es.Neg(es.Relu(es.ConcatV2([x, x], 0, N=2))), [2])
    check(edit(loop, graph), (2,), lambda x: np.maximum(np.tile(x, 2), 0))


def test_sizes_that_are_computed_follow_a_new_input_shape():
    def resize(graph, x, *_):
        x.update_output_desc(0, TensorDesc([4, 3]))

    outcome = edit(resize, build(lambda x: es.Fill(es.Identity(es.Shape(x)), 1.0), [2, 3]))
    assert "tensor<2x3xf32>" not in str(outcome.module)
    check(outcome, (4, 3), np.ones_like)


@pytest.mark.parametrize("last", [transposed, lambda x: es.Cast(x, dst_type=DataType.DT_INT32)])
def test_moved_edges_must_not_change_the_type_of_an_output(last):
    module = cann.to_module(build(lambda x: last(es.Relu(x)), [2, 3]))
    before = str(module)
    with pytest.raises(GeError, match=r"Edit: .* refused: it changes the output 'output0' from"):
        edit(lambda graph, x, relu, node, output: bypass(graph, node), module)
    assert str(module) == before

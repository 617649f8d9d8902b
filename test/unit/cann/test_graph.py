"""Graphs, nodes, tensors and descriptors."""

import copy
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf import text_format

import ge_mlir
from ge_mlir import GeError, cann

from helpers.ge_passes import arrays, build, onnx_model, run

with cann.ge_alias():
    from ge.es import all as es
    from ge.graph import DataType, DumpFormat, Format, Graph, Node, Shape, Tensor, TensorDesc
    from ge.graph.types import Placement
    from ge.passes import FusionBasePass, PassStage, register_fusion_pass


def edit(function, subject=None):
    """Run `function(graph, *nodes)` as a pass; by default on Neg(Relu(x))."""

    @register_fusion_pass(name="Edit", stage=PassStage.AFTER_INFER_SHAPE)
    class Edit(FusionBasePass):
        def run(self, graph, context):
            function(graph, *graph.get_direct_nodes())

    return run(subject or build(lambda x: es.Neg(es.Relu(x)), [2, 3]))


def rewire(graph, source, target, port=0):
    old, index = target.get_in_data_nodes_and_port_indexes(port)
    graph.remove_edge(old, index, target, port)
    graph.add_data_edge(source, 0, target, port)


def test_a_model_reads_as_ge_would_show_it():
    model = onnx_model("""g (float[N,4] x, float[4] s) => (float[N,4] y, float[N,8] z) {
        [norm] y = LayerNormalization(x, s, s) [cat] z = Concat<axis = 1>(y, x)
    }""")
    graph = cann.from_module(ge_mlir.load(model))
    x, norm, cat = map(graph.find_node_by_name, ("x", "norm", "cat"))
    readers = norm.get_out_data_nodes_and_port_indexes(0)
    assert [(node.name, port) for node, port in readers] == [("cat", 0), ("Node_Output", 0)]
    assert (x.type, x.get_attr("index"), x.get_output_desc(0).shape) == ("Data", 0, [-1, 4])
    assert (norm.get_outputs_size(), norm.get_out_data_nodes_and_port_indexes(2)) == (3, [])
    assert norm.get_output_desc(1).shape == [-1, 1]
    assert (cat.get_inputs_size(), cat.get_attr("N")) == (3, 2)
    assert x != graph.find_node_by_name("x")


def test_edges_may_be_edited_in_any_order():
    def swap(graph, x, relu, neg, output):
        rewire(graph, neg, relu)
        rewire(graph, x, neg)
        rewire(graph, relu, output)

    (x,) = arrays((2, 3))
    np.testing.assert_array_equal(ge_mlir.evaluate(edit(swap).module, [x])[0], np.maximum(-x, 0))


def test_an_optional_input_can_be_connected_and_cut():
    def move_bias(graph, x, b, first, second, output):
        graph.remove_edge(b, 0, first, 2)
        graph.add_data_edge(b, 0, second, 2)

    graph = build(lambda x, b: es.MatMul(es.MatMul(x, x, b), x), [2, 2], [2])
    x, b = arrays((2, 2), 2)
    (y,) = ge_mlir.evaluate(edit(move_bias, graph).module, [x, b])
    np.testing.assert_allclose(y, x @ x @ x + b, rtol=1e-5)


def test_types_follow_an_edit_and_a_changed_output_is_a_warning():
    def flatten_more(graph, x, flatten, relu, output):
        flatten.set_attr("axis", 2)

    outcome = edit(flatten_more, build(lambda x: es.Relu(es.Flatten(x)), [2, 3, 4]))
    assert outcome.said("warning") == [
        "Edit: it changes the output 'output0' from tensor<2x12xf32> to tensor<6x4xf32>"
    ]


def test_descriptors_change_a_layout_where_data_format_alone_does_not():
    def to_nhwc(graph, x, w, conv, output):
        assert conv.get_input_desc(1).format == Format.FORMAT_NCHW
        conv.set_attr("data_format", "NHWC")
        conv.update_input_desc(0, conv.get_input_desc(0).set_format(Format.FORMAT_NHWC))

    def conv(x, w):
        return es.Conv2D(x, w, strides=[1] * 4, pads=[0] * 4, data_format="NCHW")

    outcome = edit(to_nhwc, build(conv, [1, 3, 3, 3], [3, 3, 1, 1]))
    x, w = arrays((1, 3, 3, 3), (3, 3, 1, 1))
    (y,) = ge_mlir.evaluate(outcome.module, [x, w])
    np.testing.assert_allclose(y, x @ w[:, :, 0, 0].T, atol=1e-5)
    assert not outcome.said("warning")


def test_a_constant_can_be_given_another_value():
    def change(graph, x, constant, add, output):
        constant.set_attr("value", Tensor([1.0, 2.0]))

    outcome = edit(change, build(lambda x: x + 5.0, [2]))
    assert ge_mlir.evaluate(outcome.module, [[0.0, 0.0]])[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda g, x, relu, neg, out: g.remove_node(relu), r"Neg_1.*input 0 \('x'\).*dangling"),
        (lambda g, x, relu, neg, out: g.remove_node(x), "dangling"),
        (lambda g, x, relu, neg, out: g.load_from_air("other.air"), "cannot be loaded anew"),
        (lambda g, x, relu, neg, out: g.remove_edge(neg, 0, out, 0), "NetOutput is left dangling"),
        (lambda g, x, relu, neg, out: g.remove_node(out), "has no NetOutput"),
        (lambda g, x, relu, neg, out: rewire(g, neg, relu), "cycle: Neg_1 -> Relu_0 -> Neg_1"),
        (lambda g, x, relu, neg, out: g.add_control_edge(neg, relu), "has a cycle"),
        (lambda g, x, relu, neg, out: g.remove_node(relu) or 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_broken_graph_is_refused_and_restored(damage, words):
    module = cann.to_module(build(lambda x: es.Neg(es.Relu(x)), [2]))
    before = str(module)
    with pytest.raises(GeError, match=words) as caught:
        edit(damage, module)
    assert "Edit: " in caught.value.message and str(module) == before


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (RuntimeError, lambda g, x, relu, out: g.find_node_by_name("absent")),
        (RuntimeError, lambda g, x, relu, out: g.get_attr("absent")),
        (RuntimeError, lambda g, x, relu, out: g.add_data_edge(x, 0, relu, 0)),
        (RuntimeError, lambda g, x, relu, out: g.add_data_edge(x, 1, relu, 0)),
        (RuntimeError, lambda g, x, relu, out: g.remove_edge(x, 0, out, 0)),
        (RuntimeError, lambda g, x, relu, out: g.remove_edge(x, -1, relu, -1)),
        (RuntimeError, lambda g, x, relu, out: Graph().remove_node(relu)),
        (RuntimeError, lambda g, x, relu, out: g.remove_node(relu) or g.remove_node(relu)),
        (RuntimeError, lambda g, x, relu, out: g.remove_subgraph("absent")),
        (RuntimeError, lambda g, x, relu, out: g.load_from_air("absent.air")),
        (RuntimeError, lambda g, x, relu, out: relu.get_attr("absent")),
        (RuntimeError, lambda g, x, relu, out: relu.get_input_attr("absent", 0)),
        (RuntimeError, lambda g, x, relu, out: relu.get_input_desc(1)),
        (RuntimeError, lambda g, x, relu, out: relu.set_attr("negative_slope", "steep")),
        (RuntimeError, lambda g, x, relu, out: x.get_in_data_nodes_and_port_indexes(0)),
        (RuntimeError, lambda g, x, relu, out: relu.get_out_data_nodes_and_port_indexes(-1)),
        (RuntimeError, lambda g, x, relu, out: copy.copy(relu)),
        (RuntimeError, lambda g, x, relu, out: Node()),
        (TypeError, lambda g, x, relu, out: g.remove_node("relu")),
        (TypeError, lambda g, x, relu, out: relu.get_input_desc("0")),
        (ValueError, lambda g, x, relu, out: relu.set_attr("a", [])),
        (ValueError, lambda g, x, relu, out: relu.set_attr("a", [1, 2.0])),
        (ValueError, lambda g, x, relu, out: relu.set_attr("a", [[1]])),
        (ValueError, lambda g, x, relu, out: relu.set_attr("a", (1, 2))),
    ],
)
def test_misuse(error, misuse):
    graph = build(es.LeakyRelu, [2])
    with pytest.raises(error):
        misuse(graph, *graph.get_direct_nodes())


VALUES = ["文本", 0.5, True, -3, DataType.DT_INT8, ["a"], [0.5], [False], [1, 2]]


@pytest.mark.parametrize("through", ["mlir", "air"])
def test_attributes_and_control_edges_survive_a_file(through):
    def mark(graph, x, relu, neg, output):
        for index, value in enumerate(VALUES):
            for owner in (graph, x, relu):
                owner.set_attr(f"a{index}", value)
            neg.set_input_attr(f"a{index}", 0, value)
        relu.set_attr("types", [DataType.DT_INT64])
        relu.set_attr("tensor", Tensor([1, 2], data_type=DataType.DT_UINT8))
        graph.add_control_edge(x, neg)

    ge_mlir.save(edit(mark).module, f"marked.{through}")
    graph = cann.from_module(ge_mlir.load(f"marked.{through}"))
    x, relu, neg, _ = graph.get_direct_nodes()
    for index, value in enumerate(VALUES):
        found = [owner.get_attr(f"a{index}") for owner in (graph, x, relu)]
        assert [repr(each) for each in (*found, neg.get_input_attr(f"a{index}", 0))] == [
            repr(value)
        ] * 4
    assert (relu.get_attr("types"), relu.get_attr("tensor").data) == ([9], [1, 2])
    assert [node.name for node in x.get_out_control_nodes()] == [neg.name]


def test_descriptors_are_copies_and_each_port_has_its_own():
    _, relu, neg, _ = cann.from_module(
        cann.to_module(build(lambda x: es.Neg(es.Relu(x)), [2]))
    ).get_all_nodes()
    desc = neg.get_input_desc(0).set_shape([7]).set_format(Format.FORMAT_FRACTAL_NZ)
    assert neg.get_input_desc(0).shape == [2]
    neg.update_input_desc(0, desc)
    assert (neg.get_input_desc(0).shape, neg.get_input_desc(0).format.name) == (
        [7],
        "FORMAT_FRACTAL_NZ",
    )
    assert (relu.get_output_desc(0).shape, relu.get_output_desc(0).format) == (
        [2],
        Format.FORMAT_ND,
    )


def test_unattached_subgraphs():
    graph = Graph("root")
    graph.add_subgraph(Graph("part"))
    assert [each.name for each in graph.get_all_subgraphs()] == ["part"]
    graph.remove_subgraph("part")
    assert graph.get_subgraph("part") is None and graph.get_direct_nodes() == []


def test_tensors():
    tensor = Tensor([1e-7, 2, 3, 4], shape=[2, 2]).set_format(Format.FORMAT_NC).to_device()
    assert tensor.data == [[float(np.float32(1e-7)), 2], [3, 4]]
    assert (tensor.placement, tensor.get_tensor_desc().format) == (Placement.PLACEMENT_DEVICE, 35)
    assert Tensor([True], data_type=DataType.DT_BOOL).data is True
    np.arange(3, dtype=np.int16).tofile("raw.bin")
    assert Tensor(file_path="raw.bin", data_type=DataType.DT_INT16, shape=[3]).data == [0, 1, 2]
    for arguments in (
        {"data": [1.0], "data_type": DataType.DT_DOUBLE},
        {"data": [1.0], "file_path": "raw.bin"},
        {"data": [1.0], "shape": [2]},
        {"file_path": "absent.bin"},
    ):
        with pytest.raises(RuntimeError):
            Tensor(**arguments)


def test_shapes():
    sizes = [Shape(dims).get_shape_size() for dims in ([], [2, 3], [-1, 3], [-2])]
    assert sizes == [0, 6, -1, -1] and Shape([-2]).is_unknown_shape()
    assert (TensorDesc().shape, TensorDesc().data_type.name) == ([], "DT_FLOAT")


def test_every_dump_format_writes_a_file(monkeypatch):
    monkeypatch.setenv("DUMP_GRAPH_PATH", "dumps")
    graph = build(lambda x: es.LeakyRelu(x + 1.0, negative_slope=0.5), [2])
    for format in DumpFormat:
        graph.dump_to_file(format=format, suffix="mine")
    view, proto, text = sorted(Path("dumps").glob("pid_*_deviceid_0/ge_*_mine.*"))
    nodes = text_format.Parse(view.read_text(), onnx.ModelProto()).graph.node
    assert [node.op_type for node in nodes][2:] == ["ge:Add", "ge:LeakyRelu", "ge:NetOutput"]
    assert ge_mlir.evaluate(ge_mlir.load(proto), [[-3.0, 1.0]])[0].tolist() == [-1, 2]
    assert text.read_text() == str(graph) == graph.dump_to_stream()
    assert str(graph).splitlines()[-2:] == [
        "  %LeakyRelu_2 : [#users=1] = Node[type=LeakyRelu] "
        "(inputs = (x=%Add_1), attrs = {negative_slope: 0.5})",
        "  return (%LeakyRelu_2)",
    ]

"""Building graphs."""

import copy
import inspect

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann
from ge_mlir.graph_view.ports import op_classes

from helpers.ge_passes import arrays, build

with cann.ge_alias():
    import ge.es
    from ge.es import GraphBuilder, TensorHolder
    from ge.es import all as es
    from ge.es.graph_builder import InputType, attr_scope, control_dependency_scope
    from ge.graph import DataType, Format
    from ge.utils import GeUtils


@pytest.fixture
def x():
    return GraphBuilder().create_input(0, shape=[2, 2])


def sources(tensor):
    node = tensor._get_node_snapshot()
    ports = range(node.get_inputs_size())
    return [node.get_in_data_nodes_and_port_indexes(port)[0] for port in ports]


def test_every_op_of_ge_has_a_function_in_each_stock_module():
    names = {name for name, cls in op_classes().items() if not cls.extension}
    assert {"Relu", "GEMM", "If", "Const"} <= names and not {"Data", "Opaque"} & names
    assert ge.es.list_plugins() == ["all", "custom", "math", "nn"]
    assert ge.es.get_plugin("other") is None and ge.es.get_plugin("custom").__all__ == []
    for module in (ge.es.all, ge.es.math, ge.es.nn):
        assert {getattr(module, name).__name__ for name in module.__all__} == names
    with pytest.raises(AttributeError, match="did you mean 'Relu'"):
        _ = es.Rellu


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("MatMul", "(x1, x2, bias=None, *, transpose_x1=False, transpose_x2=False)"),
        ("SplitV", "(x, size_splits, split_dim, y_num, *, num_split)"),
        ("SelectV2", "(condition, then, in_else)"),
        ("If", "(cond, input, output_num, then_branch, else_branch)"),
        ("Const", "(owner_builder, *, value=None)"),
    ],
)
def test_signatures(name, signature):
    assert str(inspect.signature(getattr(es, name))) == signature


def test_results(x):
    assert [type(y) for y in es.Split(0, x, 2, num_split=2)] == [TensorHolder] * 2
    result = es.LayerNorm(x, x, x)
    assert (type(result).__name__, list(vars(result))) == (
        "LayerNormOutput",
        ["y", "mean", "variance"],
    )


def test_operators_and_names(x):
    made = [1.0 + x, 2 * x, 1.0 - x, 1.0 / x, x.div(x)]
    assert [y.name for y in made] == ["Add_1", "Mul_3", "Sub_5", "Div_7", "Div_8"]
    assert [sources(y)[0].type for y in made] == ["Data", "Data", "Const", "Const", "Data"]


@pytest.mark.parametrize(
    ("literal", "data_type", "shape"),
    [
        (1, DataType.DT_INT64, []),
        (1.0, DataType.DT_FLOAT, []),
        ([[1, 2.5]], DataType.DT_FLOAT, [1, 2]),
        ([[1], [2]], DataType.DT_INT64, [2, 1]),
        ([], DataType.DT_INT64, [0]),
    ],
)
def test_literals(x, literal, data_type, shape):
    value = sources(x + literal)[1].get_attr("value")
    assert (value.data_type, value.shape, value.data) == (data_type, shape, literal)


@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (ValueError, lambda x, b: x + [[1], [1, 2]]),  # noqa: RUF005
        (ValueError, lambda x, b: x + GraphBuilder().create_input(0)),
        (ValueError, lambda x, b: b.create_const_float([1.0, 2.0], [3])),
        (ValueError, lambda x, b: b.create_scalar_uint32(-1)),
        (TypeError, lambda x, b: x + (1, 2)),  # noqa: RUF005
        (TypeError, lambda x, b: x + np.ones(2)),
        (TypeError, lambda x, b: np.ones(2) + x),
        (TypeError, lambda x, b: -x),
        (TypeError, lambda x, b: es.Relu(1.0)),
        (TypeError, lambda x, b: es.Add(x, None)),
        (TypeError, lambda x, b: es.LeakyRelu(x, 0.1)),
        (TypeError, lambda x, b: es.LeakyRelu(x, negative_slope="steep")),
        (TypeError, lambda x, b: es.ConcatD([x, x])),
        (TypeError, lambda x, b: es.ConcatD(x, concat_dim=0)),
        (TypeError, lambda x, b: b.create_inputs(0)),
        (TypeError, lambda x, b: b.create_const_int32([0.5])),
        (TypeError, lambda x, b: b.build_and_reset((x,))),
        (RuntimeError, lambda x, b: b.create_input(0)),
        (RuntimeError, lambda x, b: b.create_input(1, data_type=DataType.DT_STRING)),
        (RuntimeError, lambda x, b: b.set_graph_output(x, 1) or b.build_and_reset()),
        (RuntimeError, lambda x, b: b.build_and_reset([x]) and es.Relu(x)),
        (RuntimeError, lambda x, b: copy.deepcopy(b)),
        (RuntimeError, lambda x, b: TensorHolder()),
    ],
)
def test_misuse(x, error, misuse):
    with pytest.raises(error):
        misuse(x, x.get_owner_builder())


def test_inputs_are_ordered_by_index_and_described():
    builder = GraphBuilder()
    late = builder.create_input(1, name="late", type_str=InputType.REF_DATA)
    early = builder.create_input(0, data_type=DataType.DT_INT32, shape=[-1, 2])
    assert late._get_node_snapshot().get_output_desc(0).shape == []
    late.set_data_type(DataType.DT_INT32).set_shape([2]).set_format(Format.FORMAT_NCHW)
    graph = builder.build_and_reset([early - late])
    nodes = graph.get_direct_nodes()
    assert [(node.name, node.type) for node in nodes] == [
        ("input_0", "Data"),
        ("late", "RefData"),
        ("Sub_0", "Sub"),
        ("NetOutput_graph", "NetOutput"),
    ]
    assert nodes[1].get_attr("index") == 1
    (y,) = ge_mlir.evaluate(cann.to_module(graph), {"input_0": [[5, 7]], "late": [1, 2]})
    assert y.tolist() == [[4, 5]]


def test_attributes_scopes_and_variables(x):
    builder = x.get_owner_builder()
    variable = builder.create_variable(0, "weights")
    with attr_scope({"_user_stream_label": "a"}), control_dependency_scope([variable]):
        y = es.Relu(x)
    builder.set_graph_attr_string("owner", "me")
    builder.set_node_attr_int64(y, "level", 3)
    builder.set_tensor_attr_bool(y, "keep", True)
    graph = cann.from_module(cann.to_module(builder.build_and_reset([es.Neg(y)])))
    node = graph.find_node_by_name(y.name)
    assert (graph.get_attr("owner"), node.get_attr("level")) == ("me", 3)
    assert (node.get_attr("_user_stream_label"), node.get_output_attr("keep", 0)) == ("a", True)
    assert [(n.name, n.type) for n in node.get_in_control_nodes()] == [("weights", "Variable")]
    assert not graph.find_node_by_name("Neg_2").has_attr("_user_stream_label")


def test_formats_of_producers_decide_a_layout():
    def conv(x, w):
        return es.Conv2D(x, w.set_format(Format.FORMAT_HWCN), strides=[1] * 4, pads=[0] * 4)

    with pytest.warns(UserWarning, match="data_format is NHWC, but the descriptors"):
        module = cann.to_module(build(conv, [1, 2, 3, 3], [1, 1, 2, 4], format=Format.FORMAT_NCHW))
    x, w = arrays((1, 2, 3, 3), (1, 1, 2, 4))
    expected = np.einsum("nchw,co->nohw", x, w[0, 0])
    np.testing.assert_allclose(ge_mlir.evaluate(module, [x, w])[0], expected, atol=1e-5)


def test_a_loop():
    def step(function):
        return build(function, None)

    body, cond = step(lambda n: n * 2.0), step(lambda n: es.Less(n, 100.0))
    module = cann.to_module(build(lambda n: es.While([n], 1, cond, body), []))
    assert ge_mlir.evaluate(module, [3.0])[0] == 192


def test_infer_shape_in_place():
    graph = build(lambda a, b: es.MatMul(a, b), None, None)
    product = graph.find_node_by_name("MatMul_0")
    with pytest.raises(RuntimeError, match="equal contracted sizes"):
        GeUtils.infer_shape(graph, [[2, 3], [4, 5]])
    assert product.get_output_desc(0).shape == []
    GeUtils.infer_shape(graph, [[2, 3], [3, 5]])
    assert product.get_output_desc(0).shape == [2, 5]
    assert GeUtils.check_node_support_on_aicore(product)[0] is False


def test_a_custom_op_is_in_es_the_ir_and_the_evaluator():
    @cann.custom_op(outputs=["low", "name"], infer=lambda x, *rest, **_: [x, x.with_shape(())])
    def Clamp(x, floor=None, *, scale: float, axes=(0,)):
        return (x if floor is None else np.maximum(x, floor)) * scale, x.sum(tuple(axes))

    assert cann.es.custom.Clamp is Clamp is es.Clamp and "Clamp" not in cann.es.nn.__all__
    graph = build(lambda x: list(vars(Clamp(x, 0.0, scale=2)).values()), [2])
    module = ge_mlir.parse(ge_mlir.to_mlir(cann.to_module(graph)))
    assert [y.tolist() for y in ge_mlir.evaluate(module, [[-1.0, 3.0]])] == [[0, 6], 2]


def test_faults_in_a_custom_op():
    def Relu(x):
        return x

    def Positional(x, alpha=1.0):
        return x

    def Untyped(x, *, alpha):
        return x

    def Shrinks(x):
        return x[1:]

    def Raises(x):
        return x.nothing

    for function, error in [(Relu, ValueError), (Positional, TypeError), (Untyped, TypeError)]:
        with pytest.raises(error):
            cann.custom_op(function)
    for function, words in [(Shrinks, "its shape rule says"), (Raises, r"nothing.*test_es\.py:")]:
        with pytest.raises(GeError, match=words):
            ge_mlir.evaluate(cann.to_module(build(cann.custom_op(function), [2])), arrays(2))

"""A file means what it would mean to GE, and GE would read ours as they are meant."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.text_format import Parse
from onnx import ModelProto

import ge_mlir
from ge_mlir import GeError
from ge_mlir.formats.air import writing

from helpers import air_rules, oracle
from helpers.air_files import (
    FLOAT,
    INT32,
    X,
    attr,
    constant,
    desc,
    field,
    graph,
    integer,
    integers,
    names,
    node,
    output,
    text,
    write,
)
from helpers.ge_passes import arrays, node_types, onnx_model

CASES = Path(__file__).parents[3] / "data/air"
EXPECTED = json.loads((CASES / "expected.json").read_text())
PARENT = "_parent_node_index"
(SQUARE,) = arrays((2, 2))


def saved(module, name="out.air"):
    """The nodes of the root graph that is written, by name."""
    ge_mlir.save(module, name)
    assert air_rules.problems(name) == []
    root = air_rules.Message(Path(name).read_bytes()).messages(7)[0]
    return {each.name: each for each in map(air_rules.Node.of, root.messages(6))}


def tensors(listed):
    return [np.array(each["value"], each["dtype"]) for each in listed]


@pytest.mark.filterwarnings("ignore:.*without the weights")
@pytest.mark.parametrize("name", EXPECTED)
def test_dumps_give_what_ge_would(name):
    case, module = EXPECTED[name], ge_mlir.load(CASES / name)
    saved(module)
    ge_mlir.save(module, "ge_onnx_0.pbtxt")
    for each in (module, ge_mlir.load("out.air"), ge_mlir.load("ge_onnx_0.pbtxt")):
        assert node_types(each) == node_types(module)
        if "inputs" in case:
            found = ge_mlir.evaluate(each, tensors(case["inputs"]))
            oracle.assert_agree(found, tensors(case["outputs"]), 1e-5)


def test_a_dump_as_editors_save_it():
    original = (CASES / "ge_proto_if.txt").read_text()
    Path("GE_PROTO_IF.TXT").write_bytes(("\ufeff\n" + original).replace("\n", "\r\n").encode())
    case = EXPECTED["ge_proto_if.txt"]
    found = ge_mlir.evaluate(ge_mlir.load("GE_PROTO_IF.TXT"), tensors(case["inputs"]))
    oracle.assert_agree(found, tensors(case["outputs"]))


# Subgraphs


def data(name, *attributes, dtype=FLOAT, dims=(2, 2)):
    return node(name, "Data", [""], *attributes, desc(34, dtype, *dims))


def results(**ports):
    """A NetOutput, whose input from each of these nodes supplies that port of the parent."""
    descs = (
        field(33, field(2, FLOAT), field(5, field(1, PARENT), field(2, field(3, port))))
        for port in ports.values()
    )
    return node("out", "NetOutput", [f"{name}:0" for name in ports], *descs)


def parent(type, inputs, outputs, *graphs):
    descs = [desc(34, FLOAT, 2, 2)] * outputs
    return node("p", type, inputs, *descs, *(field(35, name) for name in graphs))


def check(path, inputs, expected):
    module = ge_mlir.load(path)
    saved(module)
    for each in (module, ge_mlir.load("out.air")):
        oracle.assert_agree(ge_mlir.evaluate(each, inputs), expected)


@pytest.mark.parametrize("branch", [0, 1])
def test_case_is_wired_by_parent_index_and_not_by_order(branch):
    first = graph(
        "first",
        data("b", integer(PARENT, 2)),
        data("a", integer(PARENT, 1)),
        node("d", "Sub", ["a:0", "b:0"]),
        results(d=1, b=0),
    )
    only_b = graph(
        "second", data("b", integer(PARENT, 2)), node("n", "Neg", ["b:0"]), results(n=0, b=1)
    )
    path = write(
        X,
        data("i", integer("index", 1), dtype=INT32, dims=()),
        node("y", "Exp", ["x:0"]),
        parent("StatelessCase", ["i:0", "x:0", "y:0"], 2, "", "first", "second"),
        output("p:0", "p:1"),
        subgraphs=[only_b, first],
    )
    y = np.exp(SQUARE)
    check(path, [SQUARE, np.int32(branch)], [-y, y] if branch else [y, SQUARE - y])


def test_for_takes_its_counter_from_port_0_and_its_values_from_port_3():
    body = graph(
        "body",
        data("v", integer(PARENT, 3)),
        data("i", integer(PARENT, 0), dtype=INT32, dims=()),
        node("f", "Cast", ["i:0"], integer("dst_type", 0)),
        node("s", "Add", ["v:0", "f:0"]),
        results(s=0),
    )
    bounds = [constant(name, np.int32(n)) for name, n in [("a", 1), ("b", 6), ("c", 2)]]
    loop = parent("For", ["a:0", "b:0", "c:0", "x:0"], 1, "body")
    check(write(X, *bounds, loop, output("p:0"), subgraphs=[body]), [SQUARE], [SQUARE + 9])


def test_without_maps_the_indices_decide():
    body = graph(
        "f",
        data("b", integer("index", 1)),
        data("a", integer("index", 0)),
        node("d", "Sub", ["a:0", "b:0"]),
        output("d:0"),
    )
    call = parent("PartitionedCall", ["x:0", "y:0"], 1, "f")
    path = write(X, node("y", "Exp", ["x:0"]), call, output("p:0"), subgraphs=[body])
    check(path, [SQUARE], [SQUARE - np.exp(SQUARE)])


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([data("a"), results(a=0)], "the Data 'a' of the subgraph 'f' has no 'index'"),
        ([data("a", integer(PARENT, 4)), results(a=0)], "input 4 of 1 input"),
        ([data("a", integer(PARENT, 0)), results(a=1)], "'f' to give output 0 once, found 0"),
    ],
)
def test_a_subgraph_that_is_wired_wrongly_is_not_run(nodes, words):
    call = parent("PartitionedCall", ["x:0"], 1, "f")
    with pytest.warns(UserWarning, match=f"node 'p': .*kept as an unmodelled node: .*{words}"):
        module = ge_mlir.load(write(X, call, output("p:0"), subgraphs=[graph("f", *nodes)]))
    with pytest.raises(GeError, match="PartitionedCall"):
        ge_mlir.evaluate(module, [SQUARE])


# Nodes


def test_an_unmodelled_node_leaves_as_it_came_but_for_its_peer_index():
    kept = [
        names("input", gate=1, value=0),
        attr("kind", field(15, 9)),
        attr("none", field(1, field(20, 3))),
        attr("nested", field(10, field(1, "config"), field(2, field(1, "k"), field(2, b"\x18\3")))),
        desc(34, FLOAT, 1, 1, 2, 2, 16, layout="NC1HWC0"),
    ]
    peers = integers(air_rules.PEERS, 0, 1)
    ports = [desc(33, FLOAT, 2, 2)] * 2
    path = write(X, node("n", "Novel", ["x:0", "x:0"], *kept, peers, *ports), output("n:0"))
    written = saved(ge_mlir.parse(ge_mlir.to_mlir(ge_mlir.load(path))))["n"]
    given = air_rules.Node.of(air_rules.Message(node("n", "Novel", (), *kept)).message(6))
    assert written.attrs.keys() == given.attrs.keys()
    assert written.attrs["kind"].number(15) == 9
    assert written.attrs["none"].message(1).number(20) == 3
    assert written.attrs["nested"].fields == given.attrs["nested"].fields
    assert written.attrs["_input_name_value"].message(1).ints(3) == [1, 0]
    assert written.outputs[0].string(4) == "NC1HWC0"


def test_a_node_that_does_not_fit_its_op_stays_unmodelled():
    misfits = [
        node(name, "Reshape", ["x:0", ""], desc(33, FLOAT, 2, 2), desc(33, 0), desc(34, FLOAT, 4))
        for name in "ab"
    ]
    with pytest.warns(UserWarning, match=r"node 'a': this Reshape is kept .*1 more of its type"):
        module = ge_mlir.load(write(X, *misfits, node("s", "Add", ["a:0", "b:0"]), output("s:0")))
    assert "ge.Add(%a, %b)" in ge_mlir.to_mlir(module)
    assert saved(module)["a"].edges == ["x:0", ""]


def test_a_descriptor_that_differs_from_our_result_shows_a_misread_op():
    relu = node("r", "Relu", ["x:0"], desc(33, FLOAT, 2, 2), desc(34, FLOAT, 3))
    with pytest.warns(UserWarning, match="the descriptor of output 0 says tensor<3xf32>"):
        ge_mlir.load(write(X, relu, output("r:0")))


def test_a_partition_reads_with_its_placeholders_and_ends():
    source = node("in", "PlaceHolder", [], desc(34, FLOAT, 2, 2))
    end = node("end", "End", ["r:0"], desc(33, FLOAT, 2, 2), desc(34, FLOAT, 2, 2))
    module = ge_mlir.load(write(source, node("r", "Relu", ["in:0"]), end))
    assert [each.type for each in saved(module).values()][:3] == ["PlaceHolder", "Relu", "End"]


def test_control_edges_are_joined_across_a_node_that_the_optimiser_removes():
    path = write(
        X,
        node("first", "Print", ["x:0"], desc(33, FLOAT, 2, 2)),
        node("copy", "Identity", ["x:0", "first:-1"]),
        node("second", "Print", ["x:0", "copy:-1"], desc(33, FLOAT, 2, 2)),
        node("r", "Relu", ["copy:0"]),
        output("r:0", "second:-1"),
    )
    module = ge_mlir.load(path)
    ge_mlir.optimize(module)
    nodes = saved(module)
    assert "copy" not in nodes and nodes["second"].edges == ["x:0", "first:-1"]
    assert nodes["out"].edges == ["r:0", "second:-1"]


def test_copies_that_a_node_may_write_into_are_kept():
    copies = [node(name, "TensorMove", ["w:0"]) for name in "ab"]
    ports = desc(33, FLOAT, 2, 2), desc(33, FLOAT, 2, 2), desc(34, FLOAT, 2, 2)
    writers = [node(f"put_{name}", "AssignAdd", [f"{name}:0", "x:0"], *ports) for name in "ab"]
    path = write(X, constant("w", SQUARE), *copies, *writers, output("put_a:0", "put_b:0"))
    ge_mlir.optimize(module := ge_mlir.load(path))
    assert [saved(module)[f"put_{name}"].edges[0] for name in "ab"] == ["a:0", "b:0"]


def test_a_call_without_outputs_keeps_the_order_and_the_attributes_of_its_subgraph():
    body = graph(
        "f",
        node("first", "Print"),
        node("a", "Data", ["", "first:-1"], integer(PARENT, 0), integer("own", 7), desc(34, FLOAT)),
        node("second", "Print", ["a:0"], desc(33, FLOAT, 2, 2)),
        output("second:-1"),
    )
    sink = node("out", "NetOutput", ["x:0", "p:-1"], integer("mark", 3))
    of_model = field(11, field(1, "owner"), field(2, field(2, "me")))
    path = write(X, parent("PartitionedCall", ["x:0"], 0, "f"), sink, subgraphs=[body, of_model])
    assert saved(ge_mlir.load(path))["out"].attrs["mark"].number(3) == 3
    model = air_rules.Message(Path("out.air").read_bytes())
    inner = {n.name: n for n in map(air_rules.Node.of, model.messages(7)[1].messages(6))}
    assert inner["second"].edges == ["a:0", "first:-1"] and "own" in inner["a"].attrs
    assert model.attrs(11)["owner"].string(2) == "me"


def test_outputs_keep_their_names():
    model = onnx_model("g (float[2] x) => (float[2] lo, float[2] hi) { lo = Neg(x) hi = Abs(x) }")
    *_, sink = saved(ge_mlir.load(model)).values()
    key = "_origin_output_tensor_name"
    assert [each.attrs(5)[key].string(2) for each in sink.inputs] == ["lo", "hi"]
    exported = ge_mlir.to_onnx(ge_mlir.load("out.air"))
    assert [each.name for each in exported.graph.output] == ["lo", "hi"]


# Weights


def test_large_models_have_their_weights_beside_them(monkeypatch):
    monkeypatch.setattr(writing, "MOST_BYTES", 8)
    path = write(X, constant("w", SQUARE), node("s", "Mul", ["x:0", "w:0"]), output("s:0"))
    Path("there").mkdir()
    location = saved(ge_mlir.load(path), "there/big.air")["w"].attrs["location"].string(2)
    assert Path("there", location).read_bytes() == SQUARE.tobytes()
    shutil.move("there", "elsewhere")
    found = ge_mlir.evaluate(ge_mlir.load("elsewhere/big.air"), [SQUARE])
    oracle.assert_agree(found, [SQUARE * SQUARE])


def with_file_constant(*place):
    Path("weights").mkdir(exist_ok=True)
    Path("weights/w").write_bytes(SQUARE.tobytes())
    Path("all").write_bytes(bytes(4) + SQUARE.tobytes())
    described = integers("shape", 2, 2), attr("dtype", field(15, 0)), desc(34, FLOAT, 2, 2)
    weight = node("w", "FileConstant", (), *place, *described)
    return write(X, weight, node("s", "Sub", ["x:0", "w:0"]), output("s:0"))


@pytest.mark.parametrize(
    "place",
    [
        text("file_path", "weights/w"),
        text("file_path", "/where/it/was/exported/weights/w"),
        text("location", "all") + integer("offset", 4) + integer("length", 16),
    ],
    ids=["relative", "moved", "offset"],
)
def test_file_constants(place):
    check(with_file_constant(place), [SQUARE * 3], [SQUARE * 2])


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (text("file_id", "w"), "only a compile option of GE's says which file"),
        (text("location", "all") + integer("length", 8), "a 'length' of 16 bytes"),
        (text("location", "../w"), "outside"),
        (text("file_path", "absent"), "'absent'"),
    ],
    ids=["id", "length", "outside", "absent"],
)
def test_a_file_constant_whose_bytes_cannot_be_had_stays_a_node(place, words):
    with pytest.warns(UserWarning, match=f"node 'w': this FileConstant is kept .*{words}"):
        module = ge_mlir.load(with_file_constant(place))
    assert saved(module)["w"].type == "FileConstant"


def test_a_file_constant_that_has_not_moved_is_not_taken_for_its_namesake():
    Path("model/weights").mkdir(parents=True)
    Path("model/weights/w").write_bytes(bytes(16))
    shutil.move(with_file_constant(text("file_path", str(Path("weights/w").absolute()))), "model")
    with pytest.warns(UserWarning, match="this FileConstant is kept as an unmodelled node"):
        ge_mlir.load("model/model.air")


# The dumps for viewers


def test_a_subgraph_is_found_by_its_edge_or_said_to_be_lost():
    ge_mlir.save(ge_mlir.load(CASES / "ge_proto_if.txt"), "ge_onnx_0.pbtxt")
    view = Parse(Path("ge_onnx_0.pbtxt").read_text(), ModelProto())
    (holder,) = (each for each in view.graph.node if each.op_type == "ge:If")
    holder.attribute.remove(next(a for a in holder.attribute if a.name == "subgraph_name"))
    Path("ge_onnx_0.pbtxt").write_text(str(view))
    with pytest.warns(UserWarning) as said:
        ge_mlir.load("ge_onnx_0.pbtxt")
    assert "is dropped: the dump does not say which node holds it" in str(said[0].message)
    for each in (each for each in view.graph.node if each.op_type == "subgraph"):
        each.input.append(f"{holder.name}:-1")
    Path("ge_onnx_0.pbtxt").write_text(str(view))
    case = EXPECTED["ge_proto_if.txt"]
    found = ge_mlir.evaluate(ge_mlir.load("ge_onnx_0.pbtxt"), tensors(case["inputs"]))
    oracle.assert_agree(found, tensors(case["outputs"]))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ('node { name: "a" op: "Add" }', "of torchair's files, read the .txt or the .air"),
        ('graph { node { name: "a" op_type: "Add" } }', "node 'a'.*found 'Add'"),
    ],
)
def test_text_that_is_not_a_dump_for_viewers(contents, words):
    Path("ge_onnx_0.pbtxt").write_text(contents)
    with pytest.raises(GeError, match=words):
        ge_mlir.load("ge_onnx_0.pbtxt")

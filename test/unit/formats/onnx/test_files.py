"""Weights in files, and files that are not what they should be."""

import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ge_mlir
from ge_mlir import formats
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx import writing
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.weights import FileBlob

from helpers import oracle
from helpers.onnx_models import feeds, parse

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def layer(size=64):
    model = parse(f"g (float[1,{size}] x) => (float[1,{size}] y) {{ y = MatMul(x, w) }}")
    weight = np.random.default_rng(0).standard_normal((size, size), "f")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return model


def save(model, path, external):
    onnx.save(model, path, save_as_external_data=external, location="m.onnx.data")
    return path


@pytest.mark.parametrize("place", ["external", "raw", "listed", "node"])
def test_weights_stay_in_their_file(place, tmp_path):
    model, inputs = layer(), feeds(layer())
    weight = model.graph.initializer[0]
    if place == "listed":
        weight.float_data.extend(numpy_helper.to_array(weight).ravel())
        weight.ClearField("raw_data")
    if place == "node":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=weight))
        model.graph.ClearField("initializer")
    module = ge_mlir.load(save(model, tmp_path / "m.onnx", place == "external"))
    (constant,) = (op for op in module.walk() if isinstance(op, ge.Const))
    assert isinstance(constant.blob, FileBlob)
    oracle.assert_agree(ge_mlir.evaluate(module, inputs), oracle.run(layer(), inputs))


@pytest.mark.parametrize("external", [False, True])
def test_saving_streams_over_the_input_and_is_repeatable(external, tmp_path):
    model = layer(3000)
    inputs = feeds(model)
    expected, path = oracle.run(model, inputs), save(model, tmp_path / "m.onnx", external)
    tracemalloc.start()
    module = ge_mlir.load(path)
    ge_mlir.save(module, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 4 / 2
    first = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    ge_mlir.save(module, path)
    assert len(first) == 1 + external
    assert first == {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    oracle.assert_agree(oracle.run(path, inputs), expected)


def test_weights_beyond_protobufs_limit_go_to_a_side_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_EMBEDDED_BYTES", 1000)
    ge_mlir.save(formats.read_model(layer()), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").stat().st_size == 64 * 64 * 4
    inputs = feeds(layer())
    oracle.assert_agree(oracle.run(tmp_path / "m.onnx", inputs), oracle.run(layer(), inputs))


def test_weights_of_a_type_that_we_do_not_model_are_streamed_too(tmp_path):
    text = "g () => (float[9000] y) <float s = {0.5}> { y = DequantizeLinear(q, s) }"
    model = parse(text, 21)
    packed = bytes(range(250)) * 18
    model.graph.initializer.add(name="q", data_type=TensorProto.INT4, dims=[9000], raw_data=packed)
    expected = oracle.run(model, {})
    ge_mlir.save(ge_mlir.load(save(model, tmp_path / "m.onnx", True)), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_bytes() == packed
    oracle.assert_agree(oracle.run(tmp_path / "out.onnx", {}), expected)


@pytest.mark.parametrize("count", [16, 3000])
@pytest.mark.parametrize("dtype", DType, ids=str)
def test_constants_keep_every_bit(dtype, count, tmp_path):
    width = 1 if dtype is DType.BOOL else min(dtype.bits, 8)
    bits = np.random.default_rng(0).integers(0, 1 << width, count * dtype.size)
    array = bits.astype("u1").view(dtype.numpy)
    if dtype.is_float and dtype.bits >= 8:
        array[:3] = -np.inf, -0.0, np.inf
        array.view(f"i{dtype.size}")[3:5] = -1, -3  # NaNs with payloads
    tensor = numpy_helper.from_array(array, "k")
    output = helper.make_tensor_value_info("k", tensor.data_type, [count])
    module = formats.read_model(
        helper.make_model(helper.make_graph([], "g", [], [output], [tensor]))
    )
    for name in ("m.mlir", "m.onnx"):
        ge_mlir.save(module, tmp_path / name)
        module = ge_mlir.load(tmp_path / name)
    assert ge_mlir.evaluate(module)[0].tobytes() == array.tobytes()
    assert onnx.load(tmp_path / "m.onnx").graph.initializer[0].raw_data == tensor.raw_data


def test_a_plain_model_does_not_import_the_onnx_package(tmp_path):
    path = save(layer(), tmp_path / "m.onnx", True)
    script = f"""import sys, ge_mlir
ge_mlir.save(ge_mlir.load({str(path)!r}), {str(path)!r})
print("onnx" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_text_with_a_byte_order_mark_and_crlf(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    text = "\ufeff" + onnx.printer.to_text(model).replace("\n", "\r\n\r\n")
    (tmp_path / "m.onnxtxt").write_bytes(text.encode())
    assert formats.to_onnx(ge_mlir.load(tmp_path / "m.onnxtxt")) == model


def refusal(path):
    with pytest.raises(ge_mlir.GeError) as caught:
        ge_mlir.load(path)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("m.onnx", None, "cannot read the file: No such file"),
        ("m.onnx", b"", "found an empty file"),
        ("m.onnx", LFS, "found a Git LFS pointer"),
        ("m.onnx", layer().SerializeToString()[:9000], "truncated"),
        ("m.onnx", b"<!DOCTYPE html>", "expected an ONNX model"),
        ("m.onnx", b"\x08\x07", "without a graph"),
        ("m.onnxtxt", b"\n", "found an empty file"),
        ("m.onnxtxt", b"<ir_version: 7>\ng (float[2] x => ()", "m.onnxtxt:2:"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(name, data, message, tmp_path):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    assert message in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("data", "message"),
    [(None, "'m.onnx.data' is missing"), (b"1234", "is too short"), (LFS, "Git LFS pointer")],
)
def test_weights_that_are_not_there(data, message, tmp_path):
    path = save(layer(), tmp_path / "m.onnx", True)
    (tmp_path / "m.onnx.data").unlink()
    if data is not None:
        (tmp_path / "m.onnx.data").write_bytes(data)
    assert message in refusal(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../m.onnx.data", "outside the model's folder"),
        ("location", "{folder}/m.onnx.data", "outside the model's folder"),
        ("location", "", "expected a location"),
        ("offset", "ten", "expected a numeric offset"),
        ("length", "8", "expected 16384 bytes"),
    ],
)
def test_bad_references_to_weights(key, value, message, tmp_path):
    model = onnx.load(save(layer(), tmp_path / "m.onnx", True), load_external_data=False)
    entry = next(e for e in model.graph.initializer[0].external_data if e.key == key)
    entry.value = value.format(folder=tmp_path)
    path = tmp_path / ("inner/m.onnx" if key == "location" else "m.onnx")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    assert message in refusal(path)


def test_a_model_in_memory_has_no_folder_for_weights(tmp_path):
    model = onnx.load(save(layer(), tmp_path / "m.onnx", True), load_external_data=False)
    with pytest.raises(ge_mlir.GeError, match="load the model by its path"):
        formats.read_model(model)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Relu(y) y = Neg(a)", "the graph has a cycle"),
        ("y = Add(x, nowhere)", "node 'Add_0': Add: 'nowhere' is read, but nothing defines it"),
        ("z = Relu(x)", "'y' is read, but nothing defines it"),
        ("y = Relu(x) y = Neg(x)", "expected one definition of 'y'"),
        ("y = Add(x)", "expected the input 'x2', found none"),
        ("y = Relu(x, x)", "expected at most 1 input, found 2"),
        ('y = Concat<axis = 0>(x, "", x)', "expected every input to have a name"),
        ("y = Concat(x, x)", "expected the attribute 'axis'"),
        ('y = Softmax<axis = "last">(x)', "expected 'axis' to be an integer"),
        ("y = MatMul(x, x)", "expected equal contracted sizes"),
        ("y = Cast<to = 7>(x)", "expected the output 'y' to hold f32"),
        ('y = local.F(x) } <domain: "local"> F (p) => (q) { q = local.F(p)', "nest at most"),
    ],
)
def test_graphs_that_are_not_valid(body, message, tmp_path):
    model = parse(f"g (float[2,3] x) => (float[2,3] y) {{ {body} }}")
    assert message in refusal(save(model, tmp_path / "m.onnx", False))


def test_damage_anywhere_is_an_error_or_another_model(tmp_path):
    text = """g (float[1,1,4,4] x) => (float[1,?] y) <float[1,1,2,2] w = {1, 2, 3, 4}> {
        c = Conv<pads = [1, 0, 0, 1], auto_pad = "NOTSET">(x, w)
        p = MaxPool<kernel_shape = [2, 2]>(c)
        t = Transpose<perm = [0, 1, 3, 2]>(p) f = Flatten(t) y = Concat<axis = 1>(f, f) }"""
    data, refused = parse(text).SerializeToString(), 0
    for index in range(len(data)):
        for byte in (0, 1, 6, 0xFF):
            (tmp_path / "m.onnx").write_bytes(data[:index] + bytes([byte]) + data[index + 1 :])
            try:
                formats.to_onnx(ge_mlir.load(tmp_path / "m.onnx"))
            except ge_mlir.GeError:
                refused += 1
    assert refused > len(data)

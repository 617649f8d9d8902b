import shutil

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError

from helpers.native import Net


def saved(path, seed=0):
    net = Net(seed)
    weights = net.random([500])
    ge_mlir.save(ge_mlir.load(net.model(net.op("Neg", weights))), path)
    return weights


def test_weights_travel_in_a_side_file_and_survive_saving_over_it(tmp_path):
    (tmp_path / "a").mkdir()
    weights = saved(tmp_path / "a/模型 1.mlir")
    path = (tmp_path / "a").rename(tmp_path / "b") / "模型 1.mlir"
    assert len(path.read_text()) < 1500 and "ge.format_version = 2" in path.read_text()
    module = ge_mlir.load(path)
    ge_mlir.save(module, path)
    for each in (module, ge_mlir.load(path)):
        np.testing.assert_array_equal(ge_mlir.evaluate(each)[0], -weights)


def test_weights_of_another_save_are_noticed(tmp_path):
    saved(tmp_path / "a.mlir")
    saved(tmp_path / "b.mlir", seed=1)
    shutil.copy(tmp_path / "b.mlir.weights", tmp_path / "a.mlir.weights")
    with pytest.raises(GeError, match="was not saved with this IR"):
        ge_mlir.load(tmp_path / "a.mlir")


def test_a_failed_save_leaves_nothing(tmp_path):
    module = ge_mlir.parse("%0 = ge.Const #ge.weight<unsaved, size = 800> : tensor<200xf32>")
    with pytest.raises(GeError, match="not saved with the IR"):
        ge_mlir.save(module, tmp_path / "m.mlir")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module {" * 2000, "nested too deeply"),
        (
            f"func.func private @f(tensor<{'1x' * 70}f32>)",
            "expected a rank of at most 64, found 70",
        ),
        ("func.func @f() {", "expected an operation or '}'"),
    ],
)
def test_limits(text, message):
    with pytest.raises(GeError, match=message):
        ge_mlir.parse(text)


def test_bytes_that_are_not_text(tmp_path):
    (tmp_path / "m.mlir").write_bytes(b"// fine\n  \xff")
    with pytest.raises(GeError, match="mlir:2:3: error: expected UTF-8 text, found the byte 0xFF"):
        ge_mlir.load(tmp_path / "m.mlir")


def test_damage_is_found_in_a_weight_that_is_read_in_pieces(tmp_path):
    net = Net(0)
    ge_mlir.save(ge_mlir.load(net.model(net.op("Neg", net.random([3 << 20])))), tmp_path / "m.mlir")
    with (tmp_path / "m.mlir.weights").open("r+b") as file:
        file.seek(100)
        file.write(b"damage")
    with pytest.raises(GeError, match="the 12582912 bytes at offset 64 are not those that were"):
        ge_mlir.save(ge_mlir.load(tmp_path / "m.mlir"), tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("[distinct[0]<1>, distinct[0]<2>]", r"expected distinct\[0\] to hold 1 : i64 as before"),
        ('dense<["a"]> : tensor<2x!x.s>', r"expected strings of shape \[2\]"),
        ('dense<["a", "b"]> : tensor<1x2x!x.s>', r"expected strings of shape \[1, 2\]"),
    ],
)
def test_bad_attributes_of_upstream(attribute, message):
    with pytest.raises(GeError, match=message):
        ge_mlir.parse(f"module attributes {{x.a = {attribute}}} {{}}")

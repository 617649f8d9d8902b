"""What an earlier release wrote still opens. Those files must never be made again."""

import platform
from pathlib import Path

import numpy as np
import pytest

import ge_mlir

from helpers import oracle

STORED, V2 = (Path(__file__).parents[1] / "data/stored" / version for version in ("v1", "v2"))
X, *EXPECTED = np.load(STORED / "onnxruntime.npz").values()
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86-64")


@pytest.mark.parametrize("folder", [STORED, V2], ids=["v1", "v2"])
def test_mlir_with_its_weights(folder):
    oracle.assert_agree(ge_mlir.evaluate(ge_mlir.load(folder / "model.mlir"), [X]), EXPECTED)


REDEFINED = [*np.load(STORED / "redefined.npz").values()]
"""Four inputs, and onnxruntime's results for the ops that version 1 defined as ONNX does."""


@pytest.mark.parametrize("name", ["v1/redefined.mlir", "v1/redefined.air", "v2/redefined.mlir"])
def test_redefined_ops_keep_their_meaning(name, tmp_path):
    module = ge_mlir.load(STORED.parent / name)
    ge_mlir.save(module, tmp_path / "again.mlir")
    assert "ge.format_version = 2" in (tmp_path / "again.mlir").read_text()
    printed = ge_mlir.parse(ge_mlir.to_mlir(module))  # which has no version
    for each in (module, ge_mlir.load(tmp_path / "again.mlir"), printed):
        oracle.assert_agree(ge_mlir.evaluate(each, REDEFINED[:4]), REDEFINED[4:])


@on_x86
def test_program_of_redefined_ops(tmp_path):
    ge_mlir.load_program(STORED / "redefined.gem").save(tmp_path / "again.gem")
    for path in (STORED / "redefined.gem", tmp_path / "again.gem"):
        oracle.assert_agree(ge_mlir.load_program(path).run(REDEFINED[:4]), REDEFINED[4:])


@on_x86
@pytest.mark.parametrize("folder", [STORED, V2], ids=["v1", "v2"])
def test_program_with_a_kernel_and_a_numpy_step(folder, tmp_path):
    program = ge_mlir.load_program(folder / "model.gem")
    oracle.assert_agree(program.run([X]), EXPECTED)
    program.save(tmp_path / "again.gem")
    oracle.assert_agree(ge_mlir.load_program(tmp_path / "again.gem").run([X]), EXPECTED)


@pytest.mark.parametrize("folder", [STORED, V2], ids=["v1", "v2"])
def test_ptx_program_is_emulated(folder):
    program = ge_mlir.load_program(folder / "ptx.gem", emulate=True)
    oracle.assert_agree(program.run([X]), EXPECTED)


@on_x86
@pytest.mark.parametrize(("folder", "has_code"), [(STORED, False), (V2, True)], ids=["v1", "v2"])
def test_dynamic_program(folder, has_code):
    """It has a product, a NumPy step, a shape from the data and a loop whose value grows."""
    program = ge_mlir.load_program(folder / "dynamic.gem")
    assert program.compiles_when_run != has_code
    arrays = [*np.load(V2 / "dynamic.npz").values()]
    for x, turns, *expected in (arrays[:5], arrays[5:]):
        oracle.assert_agree(program.run([x, turns]), expected)
    with pytest.raises(ge_mlir.GeError, match="expected the input 'x' to be"):
        program.run([X, turns])

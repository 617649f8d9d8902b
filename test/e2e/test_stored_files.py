"""What an earlier release wrote still opens. Those files must never be made again."""

import platform
from pathlib import Path

import numpy as np
import pytest

import ge_mlir

from helpers import oracle

STORED = Path(__file__).parents[1] / "data/stored/v1"
X, *EXPECTED = np.load(STORED / "onnxruntime.npz").values()


def test_mlir_with_its_weights():
    oracle.assert_agree(ge_mlir.evaluate(ge_mlir.load(STORED / "model.mlir"), [X]), EXPECTED)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86-64")
def test_program_with_a_kernel_and_a_numpy_step():
    oracle.assert_agree(ge_mlir.load_program(STORED / "model.gem").run([X]), EXPECTED)


def test_ptx_program_is_emulated():
    program = ge_mlir.load_program(STORED / "ptx.gem", emulate=True)
    oracle.assert_agree(program.run([X]), EXPECTED)

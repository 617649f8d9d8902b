"""Each kind of call against eager torch, by every way in."""

import pytest
import torch

import ge_mlir

from helpers import oracle
from helpers.torch_cases import CASES, MOST_USED, arrays, assert_same, check, eager

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def test_the_sixty_most_used_are_here():
    assert len(MOST_USED) == 60


@every_case
def test_traced_and_compiled(case):
    check(case.imported(), case.function, case.inputs, native=case.native)


@every_case
def test_scripted(case, tmp_path):
    module = ge_mlir.from_torch(case.scripted(tmp_path), case.inputs)
    assert_same(ge_mlir.evaluate(module, arrays(case.inputs)), eager(case.function, case.inputs))


@every_case
def test_exported_and_written_as_onnx(case):
    module = ge_mlir.from_torch(case.exported())
    expected = eager(case.function, case.inputs)
    assert_same(ge_mlir.evaluate(module, arrays(case.inputs)), expected)
    if not any(x.dtype is torch.bfloat16 for x in case.inputs):  # onnxruntime has few such kernels
        model = ge_mlir.to_onnx(module)
        names = [value.name for value in model.graph.input]
        assert_same(oracle.run(model, dict(zip(names, arrays(case.inputs), strict=True))), expected)


@every_case
@pytest.mark.filterwarnings("ignore:.*run by NumPy")
def test_torch_compile(case):
    torch.compiler.reset()
    compiled = torch.compile(case.function, backend="ge_mlir")
    assert_same(eager(compiled, case.inputs), eager(case.function, case.inputs))

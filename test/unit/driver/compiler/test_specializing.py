"""What a program that is compiled for each shape keeps from one to the next, and lets go."""

import gc
import weakref

import numpy as np
import pytest

import ge_mlir
from ge_mlir.cann import RunGePasses
from ge_mlir.runtime import program as program_module
from ge_mlir.transforms.optimize.pipeline import Optimize

from helpers import oracle
from helpers.native import Net

RELU_OF_CONCAT = """
!t = tensor<*xf32>
func.func @main(%x: !t) -> !t {
  %axis = ge.Const dense<0> : tensor<i32>
  %a = ge.Exp(%x) : (!t) -> !t
  %b = ge.Tanh(%x) : (!t) -> !t
  %c = ge.ConcatV2(%a, %b, %axis) : (!t, !t, tensor<i32>) -> !t
  %y = ge.Relu(%c) : (!t) -> !t
  func.return %y : !t
}"""
UNHOISTED = Optimize(goal="compile", disable=("hoisting",))


@pytest.mark.filterwarnings("ignore:.*compiled for each shape")
@pytest.mark.parametrize(
    ("passes", "is_hoisted"),
    [(None, True), ([UNHOISTED], False), ([RunGePasses(UNHOISTED)], False), ([], False)],
    ids=["default", "disabled", "disabled under plug-ins", "none"],
)
def test_a_pass_that_was_left_out_stays_out(passes, is_hoisted, tmp_path):
    program = ge_mlir.compile(ge_mlir.parse(RELU_OF_CONCAT), passes=passes).require_program()
    program.save(tmp_path / "p.gem")
    for each in (program, ge_mlir.load_program(tmp_path / "p.gem")):
        titles = [group.title for group in each.profile([np.ones((3, 4), np.float32)], runs=1)]
        assert titles == (["Exp + Relu", "Tanh + Relu"] if is_hoisted else ["Exp", "Tanh", "Relu"])


def test_a_dropped_shape_frees_its_constants_and_leaves_the_shared_ones(monkeypatch):
    monkeypatch.setattr(program_module, "_MOST_KEPT_SHAPES", 2)
    net = Net()
    x = net.input([1, 4096])
    count = net.op("Gather", net.op("Shape", x), np.int64(0))
    positions = net.op("Cast", net.op("Range", np.int64(0), count, np.int64(1)), to=1)
    y = net.op(
        "Add", net.op("Add", x, net.op("Unsqueeze", positions, np.array([1]))), net.weight([4096])
    )
    model = net.model(y)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.warns(UserWarning, match="compiled for each shape"):
        program = ge_mlir.compile(ge_mlir.load(model)).require_program()
    constants = {}
    for rows in range(2, 7):
        feed = {x: net.random([rows, 4096])}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))
        arrays = program._by_shapes[((rows, 4096),)]._executable.constants
        constants[rows] = {array.nbytes: weakref.ref(array) for array in arrays}
    del arrays
    gc.collect()
    assert [rows for rows, held in constants.items() if held[4 * rows]() is not None] == [5, 6]
    assert constants[2][4 * 4096]() is constants[6][4 * 4096]() is not None

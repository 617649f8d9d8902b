"""An op that a pass builds and drops would go on counting as a reader, and keep dead ops alive."""

import pytest

import ge_mlir

GRAPHS = {
    "move-relu-before-concat": """
func.func @main(%x: tensor<2xf32>) -> tensor<4xf32> {
  %twice = ge.ConcatD(%x, %x) {concat_dim = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %y = ge.Relu(%twice) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}""",
    "flatten-control-flow": """
func.func @main(%trips: tensor<i64>) -> tensor<?xi64> {
  %collected = ge.Loop(%trips) ({
  ^body(%number: tensor<i64>, %goes_on: tensor<i1>):
    ge.yield %goes_on, %number : tensor<i1>, tensor<i64>
  }) {carried = 0} : (tensor<i64>) -> tensor<?xi64>
  func.return %collected : tensor<?xi64>
}""",
    "decompose": """
func.func @main(%x: tensor<2xf16>, %roi: tensor<2xf32>) -> tensor<4xf16> {
  %scales = ge.Const dense<2.0> : tensor<1xf32>
  %y = ge.Resize(%x, %roi, %scales) {coordinate_transformation_mode = "tf_crop_and_resize"}
      : (tensor<2xf16>, tensor<2xf32>, tensor<1xf32>) -> tensor<4xf16>
  func.return %y : tensor<4xf16>
}""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_every_reader_of_an_input_is_in_the_graph(name):
    module = ge_mlir.parse(GRAPHS[name])
    ge_mlir.run_passes(module, name)
    (function,) = module.ops
    readers = {use.operation for argument in function.args for use in argument.uses}
    assert readers and readers <= set(function.walk())

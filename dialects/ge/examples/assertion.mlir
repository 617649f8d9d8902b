// RUN: %roundtrip
// RUN: ge-opt %s --optimize | filecheck %s

// CHECK: ge.Check(%is_small)
func.func @Check(%x: tensor<f32>) -> tensor<i1> {
  %limit = ge.Const dense<100.0> : tensor<f32>
  %is_small = ge.Less(%x, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %y = ge.Check(%is_small) {message = "x is below 100"} : (tensor<i1>) -> tensor<i1>
  func.return %y : tensor<i1>
}

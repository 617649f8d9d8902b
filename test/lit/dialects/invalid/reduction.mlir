// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  %axes = ge.Const dense<0> : tensor<1x1xi32>
  // expected-error @+1 {{'ge.ReduceSum' op expected 'axes' to be a scalar or a vector, found tensor<1x1xi32>}}
  %0 = ge.ReduceSum(%x, %axes) : (tensor<2x3xf32>, tensor<1x1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.GlobalAveragePool' op expected 'x' to have rank 3 or more, found tensor<2x3xf32>}}
  %0 = ge.GlobalAveragePool(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

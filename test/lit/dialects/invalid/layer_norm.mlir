// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3xf32>, %gamma: tensor<2x3xf32>, %beta: tensor<3xf32>) {
  // expected-error @+1 {{'ge.LayerNorm' op expected 'gamma' to broadcast to tensor<3xf32>, found tensor<2x3xf32>}}
  %0 = ge.LayerNorm(%x, %gamma, %beta) : (tensor<3xf32>, tensor<2x3xf32>, tensor<3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %gamma: tensor<f32>) {
  // expected-error @+1 {{'ge.RmsNorm' op expected 'gamma' to have rank 1 or more, found tensor<f32>}}
  %0 = ge.RmsNorm(%x, %gamma) : (tensor<2x3xf32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %normalized_shape = ge.Const dense<4> : tensor<1xi32>
  // expected-error @+1 {{'ge.LayerNormV4' op expected 'normalized_shape' to be the last sizes of tensor<2x3xf32>, found [4]}}
  %0 = ge.LayerNormV4(%x, %normalized_shape) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

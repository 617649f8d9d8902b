// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%xa: tensor<2x3xf32>, %xb: tensor<4xf32>) {
  // expected-error @+1 {{'ge.ConcatD' op expected inputs of one rank, found tensor<2x3xf32> and tensor<4xf32>}}
  %0 = ge.ConcatD(%xa, %xb) {concat_dim = 0 : i64} : (tensor<2x3xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<f32>, %xb: tensor<f32>) {
  // expected-error @+1 {{'ge.ConcatD' op expected inputs of rank 1 or more, found tensor<f32>}}
  %0 = ge.ConcatD(%xa, %xb) {concat_dim = 0 : i64} : (tensor<f32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<2x3xf32>, %xb: tensor<2x4xf32>) {
  // expected-error @+1 {{'ge.ConcatD' op expected every input to have size 3 on axis 1, found tensor<2x4xf32>}}
  %0 = ge.ConcatD(%xa, %xb) {concat_dim = 0 : i64} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) {
  %concat_dim = ge.Const dense<[0, 1]> : tensor<2xi32>
  // expected-error @+1 {{'ge.ConcatV2' op expected 'concat_dim' to hold one element, found tensor<2xi32>}}
  %0 = ge.ConcatV2(%xa, %xb, %concat_dim) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

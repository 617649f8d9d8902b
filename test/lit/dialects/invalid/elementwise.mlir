// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x1: tensor<2x3xf32>, %x2: tensor<3xi32>) {
  // expected-error @+1 {{'ge.Add' op expected operands of one element type, found f32 and i32}}
  %0 = ge.Add(%x1, %x2) : (tensor<2x3xf32>, tensor<3xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x1: tensor<2x3xf32>, %x2: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Add' op expected shapes that broadcast, found [2, 3] and [4]}}
  %0 = ge.Add(%x1, %x2) : (tensor<2x3xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x1: tensor<2xi1>, %x2: tensor<2xi1>) {
  // expected-error @+1 {{'ge.Add' op expected 'x1' to hold a numeric type, found tensor<2xi1>}}
  %0 = ge.Add(%x1, %x2) : (tensor<2xi1>, tensor<2xi1>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{'ge.AddN' op expected at least 1 input, found 0}}
  %0 = ge.AddN() : () -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.AddN' op expected 'N' to be the number of inputs, 2, found 3}}
  %0 = ge.AddN(%xa, %xb) {N = 3 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %bias: tensor<4xf32>) {
  // expected-error @+1 {{'ge.BiasAdd' op expected a bias of 3 elements, found tensor<4xf32>}}
  %0 = ge.BiasAdd(%x, %bias) : (tensor<2x3xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %bias: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.BiasAdd' op expected 'bias' to have rank 1, found tensor<2x3xf32>}}
  %0 = ge.BiasAdd(%x, %bias) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>, %bias: tensor<4xf32>) {
  // expected-error @+1 {{'ge.BiasAdd' op expected 'x' to have a channel axis, found tensor<4xf32>}}
  %0 = ge.BiasAdd(%x, %bias) {data_format = "NCHW"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

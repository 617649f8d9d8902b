// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3xf32>, %weight: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.PRelu' op expected a weight that broadcasts to tensor<3xf32>, found tensor<2x3xf32>}}
  %0 = ge.PRelu(%x, %weight) : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SoftmaxV2' op expected at least 1 axis, found none}}
  %0 = ge.SoftmaxV2(%x) {axes = []} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SoftmaxV2' op expected an axis in [-2, 1], found 2}}
  %0 = ge.SoftmaxV2(%x) {axes = [2]} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SoftmaxV2' op expected distinct axes, found [1, -1]}}
  %0 = ge.SoftmaxV2(%x) {axes = [1, -1]} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{'ge.SoftmaxV2' op expected no axis for rank 0, found -1}}
  %0 = ge.SoftmaxV2(%x) : (tensor<f32>) -> tensor<*xf32>
  func.return
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>, %c: tensor<3xf32>, %s: tensor<3xf32>) {
  // expected-error @+1 {{'ge.RotaryPositionEmbedding' op expected 'x' to have a last axis of even size, found tensor<2x3xf32>}}
  %0 = ge.RotaryPositionEmbedding(%x, %c, %s) : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x1x4xf32>, %s: tensor<2xi32>) {
  // expected-error @+1 {{'ge.TensorScatter' op expected 'starts' to hold i64, found tensor<2xi32>}}
  %0 = ge.TensorScatter(%c, %u, %s) : (tensor<2x6x4xf32>, tensor<2x1x4xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x1x4xf32>, %s: tensor<2xi64>) {
  // expected-error @+1 {{'ge.TensorScatter' op expected an 'axis' after that of the batch, found 0}}
  %0 = ge.TensorScatter(%c, %u, %s) {axis = 0} : (tensor<2x6x4xf32>, tensor<2x1x4xf32>, tensor<2xi64>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x1x5xf32>, %s: tensor<2xi64>) {
  // expected-error @+1 {{'ge.TensorScatter' op expected 'update' to be like tensor<2x6x4xf32> on every axis but 1, found tensor<2x1x5xf32>}}
  %0 = ge.TensorScatter(%c, %u, %s) : (tensor<2x6x4xf32>, tensor<2x1x5xf32>, tensor<2xi64>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x1x4xf32>, %s: tensor<3xi64>) {
  // expected-error @+1 {{'ge.TensorScatter' op expected a start for each row of tensor<2x1x4xf32>, found tensor<3xi64>}}
  %0 = ge.TensorScatter(%c, %u, %s) : (tensor<2x6x4xf32>, tensor<2x1x4xf32>, tensor<3xi64>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x7x4xf32>, %s: tensor<2xi64>) {
  // expected-error @+1 {{'ge.TensorScatter' op expected an update no longer than tensor<2x6x4xf32>, found tensor<2x7x4xf32>}}
  %0 = ge.TensorScatter(%c, %u, %s) : (tensor<2x6x4xf32>, tensor<2x7x4xf32>, tensor<2xi64>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x1x4xf32>, %s: tensor<2xi64>, %n: tensor<1xi64>) {
  // expected-error @+1 {{'ge.AppendToCache' op expected 'length' to have rank 0, found tensor<1xi64>}}
  %0 = ge.AppendToCache(%c, %u, %s, %n) : (tensor<2x6x4xf32>, tensor<2x1x4xf32>, tensor<2xi64>, tensor<1xi64>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%c: tensor<2x6x4xf32>, %u: tensor<2x1x4xf32>, %s: tensor<2xi64>) {
  %n = ge.Const dense<8> : tensor<i64>
  // expected-error @+1 {{'ge.AppendToCache' op expected a 'length' of at most 7, found 8}}
  %0 = ge.AppendToCache(%c, %u, %s, %n) : (tensor<2x6x4xf32>, tensor<2x1x4xf32>, tensor<2xi64>, tensor<i64>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{'ge.kept_rows' op expected 'x' to have an axis, found tensor<f32>}}
  %0 = ge.kept_rows(%x) {start = 0, count = 1} : (tensor<f32>) -> tensor<*xf32>
  func.return
}

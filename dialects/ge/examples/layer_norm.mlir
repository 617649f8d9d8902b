// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.LayerNorm(
func.func @LayerNorm(%x: tensor<2x3x4xf32>, %gamma: tensor<4xf32>, %beta: tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>) {
  %y, %mean, %variance = ge.LayerNorm(%x, %gamma, %beta) {begin_norm_axis = -1 : i64, begin_params_axis = -1 : i64} : (tensor<2x3x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>)
  func.return %y, %mean, %variance : tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>
}

// CHECK: ge.LayerNormV3(
func.func @LayerNormV3(%x: tensor<2x3x4xf32>, %gamma: tensor<4xf32>, %beta: tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>) {
  %y, %mean, %rstd = ge.LayerNormV3(%x, %gamma, %beta) {begin_norm_axis = -1 : i64, begin_params_axis = -1 : i64} : (tensor<2x3x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>)
  func.return %y, %mean, %rstd : tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>
}

// CHECK: ge.LayerNormV4(
func.func @LayerNormV4(%x: tensor<2x3x4xf32>, %gamma: tensor<3x4xf32>) -> (tensor<2x3x4xf32>, tensor<2x1x1xf32>, tensor<2x1x1xf32>) {
  %normalized_shape = ge.Const dense<[3, 4]> : tensor<2xi32>
  %y, %mean, %rstd = ge.LayerNormV4(%x, %normalized_shape, %gamma) : (tensor<2x3x4xf32>, tensor<2xi32>, tensor<3x4xf32>) -> (tensor<2x3x4xf32>, tensor<2x1x1xf32>, tensor<2x1x1xf32>)
  func.return %y, %mean, %rstd : tensor<2x3x4xf32>, tensor<2x1x1xf32>, tensor<2x1x1xf32>
}

// CHECK: ge.LayerNormV4(
func.func @LayerNormV4_plain(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %normalized_shape = ge.Const dense<4> : tensor<1xi32>
  %y = ge.LayerNormV4(%x, %normalized_shape) : (tensor<2x3x4xf32>, tensor<1xi32>) -> tensor<2x3x4xf32>
  func.return %y : tensor<2x3x4xf32>
}

// CHECK: ge.AddLayerNorm(
func.func @AddLayerNorm(%x1: tensor<2x3x4xf32>, %x2: tensor<2x3x4xf32>, %gamma: tensor<4xf32>, %beta: tensor<4xf32>, %bias: tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>, tensor<2x3x4xf32>) {
  %y, %mean, %rstd, %x = ge.AddLayerNorm(%x1, %x2, %gamma, %beta, %bias) : (tensor<2x3x4xf32>, tensor<2x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>, tensor<2x3x4xf32>)
  func.return %y, %mean, %rstd, %x : tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x1xf32>, tensor<2x3x4xf32>
}

// CHECK: ge.RmsNorm(
func.func @RmsNorm(%x: tensor<2x3x4xf32>, %gamma: tensor<4xf32>) -> tensor<2x3x4xf32> {
  %y = ge.RmsNorm(%x, %gamma) : (tensor<2x3x4xf32>, tensor<4xf32>) -> tensor<2x3x4xf32>
  func.return %y : tensor<2x3x4xf32>
}

// CHECK: ge.AddRmsNorm(
func.func @AddRmsNorm(%x1: tensor<2x3x4xf32>, %x2: tensor<2x3x4xf32>, %gamma: tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x4xf32>) {
  %y, %rstd, %x = ge.AddRmsNorm(%x1, %x2, %gamma) : (tensor<2x3x4xf32>, tensor<2x3x4xf32>, tensor<4xf32>) -> (tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x4xf32>)
  func.return %y, %rstd, %x : tensor<2x3x4xf32>, tensor<2x3x1xf32>, tensor<2x3x4xf32>
}

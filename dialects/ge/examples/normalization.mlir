// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.BatchNorm(
func.func @BatchNorm(%x: tensor<1x4x5x6xf32>, %scale: tensor<4xf32>, %offset: tensor<4xf32>, %mean: tensor<4xf32>) -> tensor<1x4x5x6xf32> {
  %variance = ge.Const dense<[5.000000e-01, 1.000000e+00, 2.000000e+00, 4.000000e+00]> : tensor<4xf32>
  %y = ge.BatchNorm(%x, %scale, %offset, %mean, %variance) {data_format = "NCHW", is_training = false} : (tensor<1x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x5x6xf32>
  func.return %y : tensor<1x4x5x6xf32>
}

// CHECK: ge.BatchNorm(
func.func @BatchNorm_training(%x: tensor<1x5x6x4xf32>, %scale: tensor<4xf32>, %offset: tensor<4xf32>) -> (tensor<1x5x6x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %y, %batch_mean, %batch_variance, %reserve_space, %reserve_space_1, %reserve_space_2 = ge.BatchNorm(%x, %scale, %offset) : (tensor<1x5x6x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<1x5x6x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
  func.return %y, %batch_mean, %batch_variance, %reserve_space, %reserve_space_1, %reserve_space_2 : tensor<1x5x6x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK: ge.BNInfer(
func.func @BNInfer(%x: tensor<1x4x5x6xf32>, %scale: tensor<4xf32>, %offset: tensor<4xf32>, %mean: tensor<4xf32>) -> tensor<1x4x5x6xf32> {
  %variance = ge.Const dense<[5.000000e-01, 1.000000e+00, 2.000000e+00, 4.000000e+00]> : tensor<4xf32>
  %y = ge.BNInfer(%x, %scale, %offset, %mean, %variance) {epsilon = 1.000000e-03 : f32} : (tensor<1x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<1x4x5x6xf32>
  func.return %y : tensor<1x4x5x6xf32>
}

// CHECK: ge.GroupNorm(
func.func @GroupNorm(%x: tensor<1x4x5x6xf32>, %gamma: tensor<4xf32>, %beta: tensor<4xf32>) -> (tensor<1x4x5x6xf32>, tensor<1x2xf32>, tensor<1x2xf32>) {
  %y, %mean, %variance = ge.GroupNorm(%x, %gamma, %beta) {num_groups = 2 : i64} : (tensor<1x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<1x4x5x6xf32>, tensor<1x2xf32>, tensor<1x2xf32>)
  func.return %y, %mean, %variance : tensor<1x4x5x6xf32>, tensor<1x2xf32>, tensor<1x2xf32>
}

// CHECK: ge.InstanceNorm(
func.func @InstanceNorm(%x: tensor<1x5x6x4xf32>, %gamma: tensor<4xf32>, %beta: tensor<4xf32>) -> (tensor<1x5x6x4xf32>, tensor<1x1x1x4xf32>, tensor<1x1x1x4xf32>) {
  %y, %mean, %variance = ge.InstanceNorm(%x, %gamma, %beta) {data_format = "NHWC"} : (tensor<1x5x6x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<1x5x6x4xf32>, tensor<1x1x1x4xf32>, tensor<1x1x1x4xf32>)
  func.return %y, %mean, %variance : tensor<1x5x6x4xf32>, tensor<1x1x1x4xf32>, tensor<1x1x1x4xf32>
}

// CHECK: ge.LRN(
func.func @LRN(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x5x6xf32> {
  %y = ge.LRN(%x) {depth_radius = 1 : i64} : (tensor<1x4x5x6xf32>) -> tensor<1x4x5x6xf32>
  func.return %y : tensor<1x4x5x6xf32>
}

// CHECK: ge.LpNormalization(
func.func @LpNormalization(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.LpNormalization(%x) {axis = 0 : i64, p = 1 : i64} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

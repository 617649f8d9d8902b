// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Concat(
func.func @Concat(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %concat_dim = ge.Const dense<0> : tensor<i32>
  %y = ge.Concat(%concat_dim, %xa, %xb) {N = 2 : i64} : (tensor<i32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

// CHECK: ge.ConcatV2(
func.func @ConcatV2(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %concat_dim = ge.Const dense<-1> : tensor<i32>
  %y = ge.ConcatV2(%xa, %xb, %concat_dim) {N = 2 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<i32>) -> tensor<2x6xf32>
  func.return %y : tensor<2x6xf32>
}

// CHECK: ge.ConcatD(
func.func @ConcatD(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %y = ge.ConcatD(%xa, %xb) {concat_dim = 1 : i64, N = 2 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  func.return %y : tensor<2x6xf32>
}

// CHECK: ge.ConcatV2D(
func.func @ConcatV2D(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %y = ge.ConcatV2D(%xa, %xb) {concat_dim = 1 : i64, N = 2 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  func.return %y : tensor<2x6xf32>
}

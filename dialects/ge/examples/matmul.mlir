// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.MatMul(
func.func @MatMul(%x1: tensor<2x3xf32>, %x2: tensor<4x3xf32>, %bias: tensor<4xf32>) -> tensor<2x4xf32> {
  %y = ge.MatMul(%x1, %x2, %bias) {transpose_x2 = true} : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK: ge.MatMulV2(
func.func @MatMulV2(%x1: tensor<2x3xf32>, %x2: tensor<4x3xf32>, %bias: tensor<4xf32>) -> tensor<2x4xf32> {
  %y = ge.MatMulV2(%x1, %x2, %bias) {transpose_x2 = true} : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK: ge.BatchMatMul(
func.func @BatchMatMul(%x1: tensor<2x3x4xf32>, %x2: tensor<2x3x5xf32>) -> tensor<2x4x5xf32> {
  %y = ge.BatchMatMul(%x1, %x2) {adj_x1 = true} : (tensor<2x3x4xf32>, tensor<2x3x5xf32>) -> tensor<2x4x5xf32>
  func.return %y : tensor<2x4x5xf32>
}

// CHECK: ge.BatchMatMulV2(
func.func @BatchMatMulV2(%x1: tensor<2x3x4xf32>, %x2: tensor<4x5xf32>, %bias: tensor<5xf32>) -> tensor<2x3x5xf32> {
  %y = ge.BatchMatMulV2(%x1, %x2, %bias) : (tensor<2x3x4xf32>, tensor<4x5xf32>, tensor<5xf32>) -> tensor<2x3x5xf32>
  func.return %y : tensor<2x3x5xf32>
}

// CHECK: ge.GEMM(
func.func @GEMM(%a: tensor<3x2xf32>, %b: tensor<3x4xf32>, %c: tensor<4xf32>) -> tensor<2x4xf32> {
  %alpha = ge.Const dense<5.000000e-01> : tensor<1xf32>
  %beta = ge.Const dense<2.000000e+00> : tensor<1xf32>
  %y = ge.GEMM(%a, %b, %c, %alpha, %beta) {transpose_a = true} : (tensor<3x2xf32>, tensor<3x4xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK: ge.GEMM(
func.func @GEMM_computed_factors(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>, %alpha: tensor<f32>, %beta: tensor<f32>) -> tensor<2x4xf32> {
  %y = ge.GEMM(%a, %b, %c, %alpha, %beta) : (tensor<2x3xf32>, tensor<3x4xf32>, tensor<2x4xf32>, tensor<f32>, tensor<f32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK: ge.Einsum(
func.func @Einsum(%xa: tensor<2x3x4xf32>, %xb: tensor<2x4x5xf32>) -> tensor<2x5x3xf32> {
  %y = ge.Einsum(%xa, %xb) {equation = "bij,bjk->bki", N = 2 : i64} : (tensor<2x3x4xf32>, tensor<2x4x5xf32>) -> tensor<2x5x3xf32>
  func.return %y : tensor<2x5x3xf32>
}

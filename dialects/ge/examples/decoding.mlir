// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.RotaryPositionEmbedding(
func.func @RotaryPositionEmbedding(%x: tensor<2x3x2x4xf32>, %cos: tensor<2x4xf32>, %sin: tensor<2x4xf32>) -> tensor<2x3x2x4xf32> {
  %y = ge.RotaryPositionEmbedding(%x, %cos, %sin) : (tensor<2x3x2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x3x2x4xf32>
  func.return %y : tensor<2x3x2x4xf32>
}

// CHECK: ge.TensorScatter(
func.func @TensorScatter(%cache: tensor<2x3x6x4xf32>, %update: tensor<2x3x2x4xf32>) -> tensor<2x3x6x4xf32> {
  %starts = ge.Const dense<[4, 1]> : tensor<2xi64>
  %y = ge.TensorScatter(%cache, %update, %starts) : (tensor<2x3x6x4xf32>, tensor<2x3x2x4xf32>, tensor<2xi64>) -> tensor<2x3x6x4xf32>
  func.return %y : tensor<2x3x6x4xf32>
}

// CHECK: ge.AppendToCache(
func.func @AppendToCache(%cache: tensor<2x3x6x4xf32>, %update: tensor<2x3x2x4xf32>) -> tensor<2x3x8x4xf32> {
  %starts = ge.Const dense<[6, 3]> : tensor<2xi64>
  %length = ge.Const dense<8> : tensor<i64>
  %y = ge.AppendToCache(%cache, %update, %starts, %length) : (tensor<2x3x6x4xf32>, tensor<2x3x2x4xf32>, tensor<2xi64>, tensor<i64>) -> tensor<2x3x8x4xf32>
  func.return %y : tensor<2x3x8x4xf32>
}

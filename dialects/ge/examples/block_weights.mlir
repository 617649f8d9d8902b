// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.MatMulNBits(
func.func @MatMulNBits(%a: tensor<3x20xf32>, %b: tensor<2x2x8xui8>) -> tensor<3x2xf32> {
  %scales = ge.Const dense<[[0.5, -0.25], [0.125, 1.0]]> : tensor<2x2xf32>
  %y = ge.MatMulNBits(%a, %b, %scales) {K = 20 : i64, N = 2 : i64, block_size = 16 : i64} : (tensor<3x20xf32>, tensor<2x2x8xui8>, tensor<2x2xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// CHECK: ge.GatherBlockQuantized(
func.func @GatherBlockQuantized(%data: tensor<3x8xui8>, %indices: tensor<4xi64>) -> tensor<4x16xf32> {
  %scales = ge.Const dense<[[0.5], [-0.25], [2.0]]> : tensor<3x1xf32>
  %y = ge.GatherBlockQuantized(%data, %indices, %scales) {block_size = 16 : i64} : (tensor<3x8xui8>, tensor<4xi64>, tensor<3x1xf32>) -> tensor<4x16xf32>
  func.return %y : tensor<4x16xf32>
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.MatMulInteger(
func.func @MatMulInteger(%x1: tensor<2x3xui8>, %x2: tensor<3x4xui8>) -> tensor<2x4xi32> {
  %x1_zero_point = ge.Const dense<3> : tensor<ui8>
  %x2_zero_point = ge.Const dense<[0, 1, 128, 255]> : tensor<4xui8>
  %y = ge.MatMulInteger(%x1, %x2, %x1_zero_point, %x2_zero_point) : (tensor<2x3xui8>, tensor<3x4xui8>, tensor<ui8>, tensor<4xui8>) -> tensor<2x4xi32>
  func.return %y : tensor<2x4xi32>
}

// CHECK: ge.ConvInteger(
func.func @ConvInteger(%x: tensor<1x2x4x4xui8>, %filter: tensor<3x2x3x3xui8>) -> tensor<1x3x4x4xi32> {
  %x_zero_point = ge.Const dense<3> : tensor<ui8>
  %y = ge.ConvInteger(%x, %filter, %x_zero_point) {strides = [1, 1, 1, 1], pads = [1, 1, 1, 1], dilations = [1, 1, 1, 1], data_format = "NCHW"} : (tensor<1x2x4x4xui8>, tensor<3x2x3x3xui8>, tensor<ui8>) -> tensor<1x3x4x4xi32>
  func.return %y : tensor<1x3x4x4xi32>
}

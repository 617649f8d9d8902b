// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.QuantizeLinear(
func.func @QuantizeLinear(%x: tensor<2x3xf32>) -> tensor<2x3xui8> {
  %scale = ge.Const dense<0.25> : tensor<f32>
  %zero_point = ge.Const dense<127> : tensor<ui8>
  %y = ge.QuantizeLinear(%x, %scale, %zero_point) : (tensor<2x3xf32>, tensor<f32>, tensor<ui8>) -> tensor<2x3xui8>
  func.return %y : tensor<2x3xui8>
}

// CHECK: ge.QuantizeLinear(
func.func @QuantizeLinear_axis(%x: tensor<2x3xf32>) -> tensor<2x3xi8> {
  %scale = ge.Const dense<[0.5, 0.125]> : tensor<2xf32>
  %zero_point = ge.Const dense<[-3, 4]> : tensor<2xi8>
  %y = ge.QuantizeLinear(%x, %scale, %zero_point) {axis = 0 : i64} : (tensor<2x3xf32>, tensor<2xf32>, tensor<2xi8>) -> tensor<2x3xi8>
  func.return %y : tensor<2x3xi8>
}

// CHECK: ge.DequantizeLinear(
func.func @DequantizeLinear(%x: tensor<2x3xui8>) -> tensor<2x3xf32> {
  %scale = ge.Const dense<0.25> : tensor<f32>
  %zero_point = ge.Const dense<3> : tensor<ui8>
  %y = ge.DequantizeLinear(%x, %scale, %zero_point) : (tensor<2x3xui8>, tensor<f32>, tensor<ui8>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.DequantizeLinear(
func.func @DequantizeLinear_blocks(%scale: tensor<2x2xf32>) -> tensor<2x3xf32> {
  %x = ge.Const dense<[[-8, 7, 0], [1, -1, 3]]> : tensor<2x3xi4>
  %y = ge.DequantizeLinear(%x, %scale) {block_size = 2 : i64} : (tensor<2x3xi4>, tensor<2x2xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.DynamicQuantizeLinear(
func.func @DynamicQuantizeLinear(%x: tensor<2x3xf32>) -> (tensor<2x3xui8>, tensor<f32>, tensor<ui8>) {
  %y, %scale, %zero_point = ge.DynamicQuantizeLinear(%x) : (tensor<2x3xf32>) -> (tensor<2x3xui8>, tensor<f32>, tensor<ui8>)
  func.return %y, %scale, %zero_point : tensor<2x3xui8>, tensor<f32>, tensor<ui8>
}

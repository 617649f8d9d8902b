// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Resize(
func.func @Resize(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x10x9xf32> {
  %scales = ge.Const dense<[1.000000e+00, 1.000000e+00, 2.000000e+00, 1.500000e+00]> : tensor<4xf32>
  %y = ge.Resize(%x, %scales) {operandSegmentSizes = array<i32: 1, 0, 1, 0>, mode = "linear"} : (tensor<1x4x5x6xf32>, tensor<4xf32>) -> tensor<1x4x10x9xf32>
  func.return %y : tensor<1x4x10x9xf32>
}

// CHECK: ge.Resize(
func.func @Resize_sizes(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x3x9xf32> {
  %sizes = ge.Const dense<[1, 4, 3, 9]> : tensor<4xi32>
  %y = ge.Resize(%x, %sizes) {operandSegmentSizes = array<i32: 1, 0, 0, 1>} : (tensor<1x4x5x6xf32>, tensor<4xi32>) -> tensor<1x4x3x9xf32>
  func.return %y : tensor<1x4x3x9xf32>
}

// CHECK: ge.ResizeNearestNeighborV2(
func.func @ResizeNearestNeighborV2(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x7x4xf32> {
  %size = ge.Const dense<[7, 4]> : tensor<2xi32>
  %y = ge.ResizeNearestNeighborV2(%x, %size) : (tensor<1x4x5x6xf32>, tensor<2xi32>) -> tensor<1x4x7x4xf32>
  func.return %y : tensor<1x4x7x4xf32>
}

// CHECK: ge.ResizeNearestNeighborV2(
func.func @ResizeNearestNeighborV2_centres(%x: tensor<1x5x6x4xf32>) -> tensor<1x7x4x4xf32> {
  %size = ge.Const dense<[7, 4]> : tensor<2xi32>
  %y = ge.ResizeNearestNeighborV2(%x, %size) {half_pixel_centers = true, data_format = "NHWC"} : (tensor<1x5x6x4xf32>, tensor<2xi32>) -> tensor<1x7x4x4xf32>
  func.return %y : tensor<1x7x4x4xf32>
}

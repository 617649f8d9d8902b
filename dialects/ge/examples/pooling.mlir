// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.MaxPoolV3(
func.func @MaxPoolV3(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x3x4xf32> {
  %y = ge.MaxPoolV3(%x) {ksize = [1, 1, 3, 3], strides = [1, 1, 2, 2], pads = [1, 1, 1, 1], ceil_mode = true} : (tensor<1x4x5x6xf32>) -> tensor<1x4x3x4xf32>
  func.return %y : tensor<1x4x3x4xf32>
}

// CHECK: ge.AvgPoolV2(
func.func @AvgPoolV2(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x3x4xf32> {
  %y = ge.AvgPoolV2(%x) {ksize = [1, 1, 3, 3], strides = [1, 1, 2, 2], pads = [1, 1, 1, 1], ceil_mode = true} : (tensor<1x4x5x6xf32>) -> tensor<1x4x3x4xf32>
  func.return %y : tensor<1x4x3x4xf32>
}

// CHECK: ge.MaxPoolV3(
func.func @MaxPoolV3_global(%x: tensor<1x5x6x4xf32>) -> tensor<1x1x1x4xf32> {
  %y = ge.MaxPoolV3(%x) {ksize = [1, 1, 1, 1], strides = [1, 1, 1, 1], data_format = "NHWC", global_pooling = true} : (tensor<1x5x6x4xf32>) -> tensor<1x1x1x4xf32>
  func.return %y : tensor<1x1x1x4xf32>
}

// CHECK: ge.AvgPoolV2(
func.func @AvgPoolV2_divisor(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x5x6xf32> {
  %y = ge.AvgPoolV2(%x) {ksize = [1, 1, 2, 2], strides = [1, 1, 1, 1], pads = [1, 0, 1, 0], divisor_override = 3 : i64} : (tensor<1x4x5x6xf32>) -> tensor<1x4x5x6xf32>
  func.return %y : tensor<1x4x5x6xf32>
}

// CHECK: ge.MaxPool(
func.func @MaxPool(%x: tensor<1x5x6x4xf32>) -> tensor<1x3x3x4xf32> {
  %y = ge.MaxPool(%x) {ksize = [1, 2, 3, 1], strides = [1, 2, 2, 1], padding = "SAME"} : (tensor<1x5x6x4xf32>) -> tensor<1x3x3x4xf32>
  func.return %y : tensor<1x3x3x4xf32>
}

// CHECK: ge.AvgPool(
func.func @AvgPool(%x: tensor<1x5x6x4xf32>) -> tensor<1x3x3x4xf32> {
  %y = ge.AvgPool(%x) {ksize = [1, 2, 3, 1], strides = [1, 2, 2, 1], padding = "SAME"} : (tensor<1x5x6x4xf32>) -> tensor<1x3x3x4xf32>
  func.return %y : tensor<1x3x3x4xf32>
}

// CHECK: ge.MaxPool1D(
func.func @MaxPool1D(%x: tensor<1x2x7xf32>) -> tensor<1x2x3xf32> {
  %y = ge.MaxPool1D(%x) {ksize = [1, 1, 3], strides = [1, 1, 2]} : (tensor<1x2x7xf32>) -> tensor<1x2x3xf32>
  func.return %y : tensor<1x2x3xf32>
}

// CHECK: ge.AvgPool1D(
func.func @AvgPool1D(%x: tensor<1x2x7xf32>) -> tensor<1x2x3xf32> {
  %y = ge.AvgPool1D(%x) {ksize = 3, strides = 2, pads = [0, 1]} : (tensor<1x2x7xf32>) -> tensor<1x2x3xf32>
  func.return %y : tensor<1x2x3xf32>
}

// CHECK: ge.MaxPool3D(
func.func @MaxPool3D(%x: tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32> {
  %y = ge.MaxPool3D(%x) {ksize = [1, 1, 2, 2, 2], strides = [2], padding = "VALID", data_format = "NCDHW"} : (tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32>
  func.return %y : tensor<1x2x2x2x2xf32>
}

// CHECK: ge.AvgPool3D(
func.func @AvgPool3D(%x: tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32> {
  %y = ge.AvgPool3D(%x) {ksize = [3], strides = [2, 2, 2], pads = [1], count_include_pad = true, data_format = "NCDHW"} : (tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32>
  func.return %y : tensor<1x2x2x2x2xf32>
}

// CHECK: ge.AdaptiveAvgPool2d(
func.func @AdaptiveAvgPool2d(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x3x4xf32> {
  %y = ge.AdaptiveAvgPool2d(%x) {output_size = [3, 4]} : (tensor<1x4x5x6xf32>) -> tensor<1x4x3x4xf32>
  func.return %y : tensor<1x4x3x4xf32>
}

// CHECK: ge.AdaptiveAvgPool2d(
func.func @AdaptiveAvgPool2d_even(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x1x3xf32> {
  %y = ge.AdaptiveAvgPool2d(%x) {output_size = [1, 3]} : (tensor<1x4x5x6xf32>) -> tensor<1x4x1x3xf32>
  func.return %y : tensor<1x4x1x3xf32>
}

// CHECK: ge.MaxPool(
func.func @MaxPool_integers(%x: tensor<1x4x4x2xi32>) -> tensor<1x2x2x2xi32> {
  %y = ge.MaxPool(%x) {ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "VALID"} : (tensor<1x4x4x2xi32>) -> tensor<1x2x2x2xi32>
  func.return %y : tensor<1x2x2x2xi32>
}

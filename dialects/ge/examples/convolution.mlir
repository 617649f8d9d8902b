// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Conv2D(
func.func @Conv2D(%x: tensor<1x5x6x4xf32>, %filter: tensor<3x2x2x6xf32>, %bias: tensor<6xf32>) -> tensor<1x2x6x6xf32> {
  %y = ge.Conv2D(%x, %filter, %bias) {strides = [1, 2, 1, 1], pads = [1, 0, 0, 1], groups = 2 : i64} : (tensor<1x5x6x4xf32>, tensor<3x2x2x6xf32>, tensor<6xf32>) -> tensor<1x2x6x6xf32>
  func.return %y : tensor<1x2x6x6xf32>
}

// CHECK: ge.Conv2D(
func.func @Conv2D_nchw(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) -> tensor<1x2x3x3xf32> {
  %y = ge.Conv2D(%x, %filter) {strides = [1, 1, 2, 2], pads = [0, 0, 0, 0], data_format = "NCHW", auto_pad = "SAME_LOWER"} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<1x2x3x3xf32>
  func.return %y : tensor<1x2x3x3xf32>
}

// CHECK: ge.Conv2DV2(
func.func @Conv2DV2(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) -> tensor<1x2x3x3xf32> {
  %y = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 2, 2], pad_mode = "SAME"} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<1x2x3x3xf32>
  func.return %y : tensor<1x2x3x3xf32>
}

// CHECK: ge.Conv1D(
func.func @Conv1D(%x: tensor<1x2x9xf32>, %filter: tensor<3x2x3xf32>) -> tensor<1x3x4xf32> {
  %y = ge.Conv1D(%x, %filter) {strides = [1, 1, 2], pads = [1, 1], dilations = [1, 1, 2]} : (tensor<1x2x9xf32>, tensor<3x2x3xf32>) -> tensor<1x3x4xf32>
  func.return %y : tensor<1x3x4xf32>
}

// CHECK: ge.Conv3D(
func.func @Conv3D(%x: tensor<1x3x4x4x2xf32>, %filter: tensor<2x2x2x2x3xf32>) -> tensor<1x3x3x4x3xf32> {
  %y = ge.Conv3D(%x, %filter) {strides = [1, 1, 1, 1, 1], pads = [0, 1, 0, 0, 1, 0]} : (tensor<1x3x4x4x2xf32>, tensor<2x2x2x2x3xf32>) -> tensor<1x3x3x4x3xf32>
  func.return %y : tensor<1x3x3x4x3xf32>
}

// CHECK: ge.Conv2DTranspose(
func.func @Conv2DTranspose(%x: tensor<1x5x6x4xf32>, %filter: tensor<3x3x2x4xf32>, %bias: tensor<2xf32>) -> tensor<1x10x12x2xf32> {
  %input_size = ge.Const dense<[1, 10, 12, 2]> : tensor<4xi32>
  %y = ge.Conv2DTranspose(%input_size, %x, %filter, %bias) {strides = [1, 2, 2, 1], pads = [1, 1, 1, 1]} : (tensor<4xi32>, tensor<1x5x6x4xf32>, tensor<3x3x2x4xf32>, tensor<2xf32>) -> tensor<1x10x12x2xf32>
  func.return %y : tensor<1x10x12x2xf32>
}

// CHECK: ge.Conv1DTranspose(
func.func @Conv1DTranspose(%x: tensor<1x4x5xf32>, %filter: tensor<4x3x3xf32>) -> tensor<1x6x11xf32> {
  %input_size = ge.Const dense<0> : tensor<3xi32>
  %y = ge.Conv1DTranspose(%input_size, %x, %filter) {strides = [1, 1, 2], pads = [0, 1], groups = 2 : i64, output_padding = [0, 0, 1]} : (tensor<3xi32>, tensor<1x4x5xf32>, tensor<4x3x3xf32>) -> tensor<1x6x11xf32>
  func.return %y : tensor<1x6x11xf32>
}

// CHECK: ge.Conv3DTranspose(
func.func @Conv3DTranspose(%x: tensor<1x2x2x3x3xf32>, %filter: tensor<2x1x2x2x2xf32>) -> tensor<1x1x3x6x6xf32> {
  %input_size = ge.Const dense<0> : tensor<5xi32>
  %y = ge.Conv3DTranspose(%input_size, %x, %filter) {strides = [1, 1, 1, 2, 2], pads = [0, 0, 0, 0, 0, 0], data_format = "NCDHW"} : (tensor<5xi32>, tensor<1x2x2x3x3xf32>, tensor<2x1x2x2x2xf32>) -> tensor<1x1x3x6x6xf32>
  func.return %y : tensor<1x1x3x6x6xf32>
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.TensorMove(
func.func @TensorMove(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %y = ge.TensorMove(%x) : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  func.return %y : tensor<2x3x4xf32>
}

// CHECK: ge.Transpose(
func.func @Transpose(%x: tensor<2x3x4xf32>) -> tensor<4x2x3xf32> {
  %perm = ge.Const dense<[2, 0, 1]> : tensor<3xi32>
  %y = ge.Transpose(%x, %perm) : (tensor<2x3x4xf32>, tensor<3xi32>) -> tensor<4x2x3xf32>
  func.return %y : tensor<4x2x3xf32>
}

// CHECK: ge.TransposeD(
func.func @TransposeD(%x: tensor<2x3x4xf32>) -> tensor<4x2x3xf32> {
  %y = ge.TransposeD(%x) {perm = [2, 0, 1]} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  func.return %y : tensor<4x2x3xf32>
}

// CHECK: ge.TransData(
func.func @TransData(%src: tensor<1x4x5x6xf32>) -> tensor<1x5x6x4xf32> {
  %dst = ge.TransData(%src) {src_format = "NCHW", dst_format = "NHWC"} : (tensor<1x4x5x6xf32>) -> tensor<1x5x6x4xf32>
  func.return %dst : tensor<1x5x6x4xf32>
}

// CHECK: ge.Expand(
func.func @Expand(%x: tensor<2x1xf32>) -> tensor<2x3xf32> {
  %shape = ge.Const dense<[1, 3]> : tensor<2xi32>
  %y = ge.Expand(%x, %shape) : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.BroadcastTo(
func.func @BroadcastTo(%x: tensor<3xf32>) -> tensor<2x3xf32> {
  %shape = ge.Const dense<[2, 3]> : tensor<2xi32>
  %y = ge.BroadcastTo(%x, %shape) : (tensor<3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Tile(
func.func @Tile(%x: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %multiples = ge.Const dense<[2, 1]> : tensor<2xi32>
  %y = ge.Tile(%x, %multiples) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

// CHECK: ge.Pack(
func.func @Pack(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>) -> tensor<2x3x2xf32> {
  %y = ge.Pack(%xa, %xb) {axis = -1 : i64, N = 2 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3x2xf32>
  func.return %y : tensor<2x3x2xf32>
}

// CHECK: ge.Pad(
func.func @Pad(%x: tensor<2x3xf32>) -> tensor<3x5xf32> {
  %paddings = ge.Const dense<[[1, 0], [0, 2]]> : tensor<2x2xi32>
  %y = ge.Pad(%x, %paddings) : (tensor<2x3xf32>, tensor<2x2xi32>) -> tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// CHECK: ge.PadV3(
func.func @PadV3(%x: tensor<2x3xf32>) -> tensor<3x5xf32> {
  %paddings = ge.Const dense<[1, 0, 0, 2]> : tensor<4xi32>
  %constant_values = ge.Const dense<7.000000e+00> : tensor<f32>
  %y = ge.PadV3(%x, %paddings, %constant_values) : (tensor<2x3xf32>, tensor<4xi32>, tensor<f32>) -> tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// CHECK: ge.PadV3(
func.func @PadV3_edge(%x: tensor<2x3xf32>) -> tensor<3x6xf32> {
  %paddings = ge.Const dense<[0, 1, 1, 2]> : tensor<4xi32>
  %y = ge.PadV3(%x, %paddings) {mode = "edge", paddings_contiguous = false} : (tensor<2x3xf32>, tensor<4xi32>) -> tensor<3x6xf32>
  func.return %y : tensor<3x6xf32>
}

// CHECK: ge.Trilu(
func.func @Trilu(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %k = ge.Const dense<1> : tensor<i32>
  %y = ge.Trilu(%x, %k) : (tensor<3x4xf32>, tensor<i32>) -> tensor<3x4xf32>
  func.return %y : tensor<3x4xf32>
}

// CHECK: ge.DepthToSpace(
func.func @DepthToSpace(%x: tensor<1x8x2x3xf32>) -> tensor<1x2x4x6xf32> {
  %y = ge.DepthToSpace(%x) {block_size = 2 : i64, data_format = "NCHW"} : (tensor<1x8x2x3xf32>) -> tensor<1x2x4x6xf32>
  func.return %y : tensor<1x2x4x6xf32>
}

// CHECK: ge.SpaceToDepth(
func.func @SpaceToDepth(%x: tensor<1x4x6x2xf32>) -> tensor<1x2x3x8xf32> {
  %y = ge.SpaceToDepth(%x) {block_size = 2 : i64, data_format = "NHWC"} : (tensor<1x4x6x2xf32>) -> tensor<1x2x3x8xf32>
  func.return %y : tensor<1x2x3x8xf32>
}

// RUN: ge-opt %s --convert-ge-to-linalg | filecheck %s

// CHECK-LABEL: func.func @dense(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<?x3xf32>) -> tensor<?x2xf32> {
// CHECK-NEXT: %[[C0:[^ ,:)]+]] = arith.constant 0 : index
// CHECK-NEXT: %[[X_1:[^ ,:)]+]] = tensor.dim %[[X]], %[[C0]] : tensor<?x3xf32>
// CHECK-NEXT: %[[V0:[^ ,:)]+]] = tensor.empty(%[[X_1]]) : tensor<?x2xf32>
// CHECK-NEXT: %[[V1:[^ ,:)]+]] = arith.constant 0.000000e+00 : f32
// CHECK-NEXT: %[[V2:[^ ,:)]+]] = linalg.fill ins(%[[V1]] : f32) outs(%[[V0]] : tensor<?x2xf32>) -> tensor<?x2xf32>
// CHECK-NEXT: %[[V3:[^ ,:)]+]] = arith.constant dense<{{\[\[}}1.000000e+00, 4.000000e+00], [2.000000e+00, 5.000000e+00], [3.000000e+00, 6.000000e+00]]> : tensor<3x2xf32>
// CHECK-NEXT: %[[P:[^ ,:)]+]] = linalg.matmul ins(%[[X]], %[[V3]] : tensor<?x3xf32>, tensor<3x2xf32>) outs(%[[V2]] : tensor<?x2xf32>) -> tensor<?x2xf32>
// CHECK-NEXT: %[[V4:[^ ,:)]+]] = tensor.empty(%[[X_1]]) : tensor<?x2xf32>
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%[[P]] : tensor<?x2xf32>) outs(%[[V4]] : tensor<?x2xf32>) {
// CHECK-NEXT: ^bb0(%[[V5:[^ ,:)]+]]: f32, %[[V6:[^ ,:)]+]]: f32):
// CHECK-NEXT: %[[V7:[^ ,:)]+]] = math.tanh %[[V5]] : f32
// CHECK-NEXT: linalg.yield %[[V7]] : f32
// CHECK-NEXT: } -> tensor<?x2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<?x2xf32>
// CHECK-NEXT: }
func.func @dense(%x: tensor<?x3xf32>) -> tensor<?x2xf32> {
  %w = ge.Const dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %p = ge.MatMulV2(%x, %w) {transpose_x2 = true} : (tensor<?x3xf32>, tensor<2x3xf32>) -> tensor<?x2xf32>
  %y = ge.Tanh(%p) : (tensor<?x2xf32>) -> tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}

// CHECK-LABEL: func.func @depthwise(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<1x4x4x2xf32>, %[[W:[^ ,:)]+]]: tensor<3x3x1x2xf32>) -> tensor<1x1x1x2xf32> {
// CHECK-NEXT: %[[V0:[^ ,:)]+]] = arith.constant 0.000000e+00 : f32
// CHECK-NEXT: %[[V1:[^ ,:)]+]] = tensor.pad %[[X]] low[0, 1, 1, 0] high[0, 1, 1, 0] {
// CHECK-NEXT: ^bb0(%[[V2:[^ ,:)]+]]: index, %[[V3:[^ ,:)]+]]: index, %[[V4:[^ ,:)]+]]: index, %[[V5:[^ ,:)]+]]: index):
// CHECK-NEXT: tensor.yield %[[V0]] : f32
// CHECK-NEXT: } : tensor<1x4x4x2xf32> to tensor<1x6x6x2xf32>
// CHECK-NEXT: %[[V6:[^ ,:)]+]] = tensor.collapse_shape %[[W]] {{\[\[}}0 : i64], [1 : i64], [2 : i64, 3 : i64]] : tensor<3x3x1x2xf32> into tensor<3x3x2xf32>
// CHECK-NEXT: %[[V7:[^ ,:)]+]] = tensor.empty() : tensor<1x2x2x2xf32>
// CHECK-NEXT: %[[V8:[^ ,:)]+]] = linalg.fill ins(%[[V0]] : f32) outs(%[[V7]] : tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
// CHECK-NEXT: %[[C:[^ ,:)]+]] = linalg.depthwise_conv_2d_nhwc_hwc {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>} ins(%[[V1]], %[[V6]] : tensor<1x6x6x2xf32>, tensor<3x3x2xf32>) outs(%[[V8]] : tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
// CHECK-NEXT: %[[V9:[^ ,:)]+]] = tensor.empty() : tensor<2x2xf32>
// CHECK-NEXT: %[[V10:[^ ,:)]+]] = tensor.empty() : tensor<1x1x1x2xf32>
// CHECK-NEXT: %[[V11:[^ ,:)]+]] = arith.constant 0xff800000 : f32
// CHECK-NEXT: %[[V12:[^ ,:)]+]] = linalg.fill ins(%[[V11]] : f32) outs(%[[V10]] : tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = linalg.pooling_nhwc_max {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>} ins(%[[C]], %[[V9]] : tensor<1x2x2x2xf32>, tensor<2x2xf32>) outs(%[[V12]] : tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<1x1x1x2xf32>
// CHECK-NEXT: }
func.func @depthwise(%x: tensor<1x4x4x2xf32>, %w: tensor<3x3x1x2xf32>) -> tensor<1x1x1x2xf32> {
  %c = ge.Conv2D(%x, %w) {strides = [1, 2, 2, 1], pads = [1, 1, 1, 1], groups = 2 : i64} : (tensor<1x4x4x2xf32>, tensor<3x3x1x2xf32>) -> tensor<1x2x2x2xf32>
  %y = ge.MaxPool(%c) {ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"} : (tensor<1x2x2x2xf32>) -> tensor<1x1x1x2xf32>
  func.return %y : tensor<1x1x1x2xf32>
}

// The signs of integers move from the types to the ops.
// CHECK-LABEL: func.func @unsigned(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2xi8>, %[[Z:[^ ,:)]+]]: tensor<2xi8>) -> tensor<2xi8> {
// CHECK-NEXT: %[[V0:[^ ,:)]+]] = tensor.empty() : tensor<2xi8>
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%[[X]], %[[Z]] : tensor<2xi8>, tensor<2xi8>) outs(%[[V0]] : tensor<2xi8>) {
// CHECK-NEXT: ^bb0(%[[V1:[^ ,:)]+]]: i8, %[[V2:[^ ,:)]+]]: i8, %[[V3:[^ ,:)]+]]: i8):
// CHECK-NEXT: %[[V4:[^ ,:)]+]] = arith.maxui %[[V1]], %[[V2]] : i8
// CHECK-NEXT: linalg.yield %[[V4]] : i8
// CHECK-NEXT: } -> tensor<2xi8>
// CHECK-NEXT: func.return %[[Y]] : tensor<2xi8>
// CHECK-NEXT: }
func.func @unsigned(%x: tensor<2xui8>, %z: tensor<2xui8>) -> tensor<2xui8> {
  %y = ge.Maximum(%x, %z) : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  func.return %y : tensor<2xui8>
}

// What is upstream's already stays as it is.
// CHECK-LABEL: func.func @converted(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2xf32>) -> tensor<2xf32> {
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = math.exp %[[X]] : tensor<2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<2xf32>
// CHECK-NEXT: }
func.func @converted(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = math.exp %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

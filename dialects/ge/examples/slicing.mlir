// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Slice(
func.func @Slice(%x: tensor<4x5xf32>) -> tensor<2x3xf32> {
  %offsets = ge.Const dense<[1, 2]> : tensor<2xi32>
  %size = ge.Const dense<[2, -1]> : tensor<2xi32>
  %y = ge.Slice(%x, %offsets, %size) : (tensor<4x5xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.StridedSlice(
func.func @StridedSlice(%x: tensor<4x5xf32>) -> tensor<3x3xf32> {
  %begin = ge.Const dense<[3, 0]> : tensor<2xi32>
  %end = ge.Const dense<[0, 5]> : tensor<2xi32>
  %strides = ge.Const dense<[-1, 2]> : tensor<2xi32>
  %y = ge.StridedSlice(%x, %begin, %end, %strides) : (tensor<4x5xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<3x3xf32>
  func.return %y : tensor<3x3xf32>
}

// CHECK: ge.StridedSlice(
func.func @StridedSlice_masks(%x: tensor<3x4x5xf32>) -> tensor<1x4x2xf32> {
  %begin = ge.Const dense<[-1, 0, 0, 1]> : tensor<4xi32>
  %end = ge.Const dense<0> : tensor<4xi32>
  %strides = ge.Const dense<[1, 1, 1, 2]> : tensor<4xi32>
  %y = ge.StridedSlice(%x, %begin, %end, %strides) {shrink_axis_mask = 1 : i64, new_axis_mask = 2 : i64, ellipsis_mask = 4 : i64, end_mask = 8 : i64} : (tensor<3x4x5xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x4x2xf32>
  func.return %y : tensor<1x4x2xf32>
}

// CHECK: ge.StridedSliceV2(
func.func @StridedSliceV2(%x: tensor<4x5xf32>) -> tensor<4x3xf32> {
  %begin = ge.Const dense<1> : tensor<1xi32>
  %end = ge.Const dense<-1> : tensor<1xi32>
  %axes = ge.Const dense<1> : tensor<1xi32>
  %y = ge.StridedSliceV2(%x, %begin, %end, %axes) : (tensor<4x5xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

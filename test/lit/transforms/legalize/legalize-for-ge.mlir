// RUN: ge-opt %s --legalize-for-ge | filecheck %s

// CHECK-LABEL: @an_attribute_that_ge_lacks
// CHECK: %[[INDEX:.*]] = ge.ArgMaxV2(%x, %{{.*}}) {_user_stream_label = "s"} : {{.*}} -> tensor<2xi64>
// CHECK: ge.ExpandDims(%[[INDEX]], %{{.*}}) {_user_stream_label = "s"} : {{.*}} -> tensor<2x1xi64>
func.func @an_attribute_that_ge_lacks(%x: tensor<2x3xf32>) -> tensor<2x1xi64> {
  %axis = ge.Const dense<1> : tensor<i32>
  %y = ge.ArgMaxV2(%x, %axis) {keep_dims = true, _user_stream_label = "s"} : (tensor<2x3xf32>, tensor<i32>) -> tensor<2x1xi64>
  func.return %y : tensor<2x1xi64>
}

// CHECK-LABEL: @an_op_that_ge_lacks
// CHECK: ge.Unsqueeze(%x) {axes = [2]}
// CHECK: ge.Conv2D({{.*}}strides = [1, 1, 1, 2], pads = [0, 0, 1, 0]
// CHECK: ge.Squeeze({{.*}} -> tensor<1x2x?xf32>
func.func @an_op_that_ge_lacks(%x: tensor<1x4x?xf32>, %w: tensor<2x4x3xf32>) -> tensor<1x2x?xf32> {
  %y = ge.Conv1D(%x, %w) {strides = [1, 1, 2], pads = [1, 0], data_format = "NCW"} : (tensor<1x4x?xf32>, tensor<2x4x3xf32>) -> tensor<1x2x?xf32>
  func.return %y : tensor<1x2x?xf32>
}

// GE would apply these weights along axis 1.
// CHECK-LABEL: @weights_along_the_last_axis
// CHECK-NOT: ge.PRelu
// CHECK: ge.SelectV2
func.func @weights_along_the_last_axis(%x: tensor<1x3x3xf32>, %w: tensor<3xf32>) -> tensor<1x3x3xf32> {
  %y = ge.PRelu(%x, %w) {per_channel = false} : (tensor<1x3x3xf32>, tensor<3xf32>) -> tensor<1x3x3xf32>
  func.return %y : tensor<1x3x3xf32>
}

// CHECK-LABEL: @ges_own_forms_stay
// CHECK-NEXT: ge.PRelu(%x, %w)
// CHECK-NEXT: ge.NonZero(%y) {transpose = true
// CHECK-NEXT: func.return
func.func @ges_own_forms_stay(%x: tensor<1x3x3xf32>, %w: tensor<3x1xf32>) -> tensor<3x?xi64> {
  %y = ge.PRelu(%x, %w) {per_channel = false} : (tensor<1x3x3xf32>, tensor<3x1xf32>) -> tensor<1x3x3xf32>
  %z = ge.NonZero(%y) {transpose = true} : (tensor<1x3x3xf32>) -> tensor<3x?xi64>
  func.return %z : tensor<3x?xi64>
}

// CHECK-LABEL: @what_no_rule_rewrites_stays
// CHECK-NEXT: ge.GatherNd(%x, %i) {batch_dims = 1
func.func @what_no_rule_rewrites_stays(%x: tensor<2x3xf32>, %i: tensor<2x1xi64>) -> tensor<2xf32> {
  %y = ge.GatherNd(%x, %i) {batch_dims = 1} : (tensor<2x3xf32>, tensor<2x1xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

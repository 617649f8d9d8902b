// RUN: ge-opt %s --assign-layouts -o %t && filecheck %s < %t
// RUN: ge-opt %t --assign-layouts -o %t.again && diff %t.again %t

!x = tensor<1x8x5x5xf32>
!w = tensor<8x8x1x1xf32>

// CHECK-LABEL: @one_transpose_at_each_end
// CHECK: ge.Transpose(%x, {{.*}} -> tensor<1x5x5x8xf32>
// CHECK-NOT: ge.Transpose
// CHECK: ge.Conv2D{{.*}}filter_format = "NCHW"{{.*}} -> tensor<1x5x5x8xf32>
// CHECK-NOT: ge.Transpose
// CHECK: ge.Mul{{.*}}(tensor<1x5x5x8xf32>, tensor<1x1x1x8xf32>)
// CHECK-NOT: ge.Transpose
// CHECK: ge.ConcatV2{{.*}} -> tensor<1x5x5x16xf32>
// CHECK-NEXT: ge.MaxPoolV3{{.*}}ksize = [1, 2, 2, 1]{{.*}}data_format = "NHWC"
// CHECK: ge.Transpose{{.*}} -> tensor<1x16x4x4xf32>
func.func @one_transpose_at_each_end(%x: !x, %w: !w, %s: tensor<8x1x1xf32>) -> tensor<1x16x4x4xf32> {
  %0 = ge.Conv2D(%x, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (!x, !w) -> !x
  %1 = ge.Mul(%0, %s) : (!x, tensor<8x1x1xf32>) -> !x
  %2 = ge.ConcatD(%1, %x) {concat_dim = 1} : (!x, !x) -> tensor<1x16x5x5xf32>
  %3 = ge.MaxPoolV3(%2) {ksize = [1, 1, 2, 2], strides = [1, 1, 1, 1]} : (tensor<1x16x5x5xf32>) -> tensor<1x16x4x4xf32>
  func.return %3 : tensor<1x16x4x4xf32>
}

// CHECK-LABEL: @written_transposes_cancel
// CHECK-NOT: ge.Transpose
// CHECK: %[[Y:.*]] = ge.Conv2D(%x, %w)
// CHECK-NEXT: func.return %[[Y]]
func.func @written_transposes_cancel(%x: tensor<1x5x5x8xf32>, %w: !w) -> tensor<1x5x5x8xf32> {
  %0 = ge.TransposeD(%x) {perm = [0, 3, 1, 2]} : (tensor<1x5x5x8xf32>) -> !x
  %1 = ge.Conv2D(%0, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (!x, !w) -> !x
  %2 = ge.TransposeD(%1) {perm = [0, 2, 3, 1]} : (!x) -> tensor<1x5x5x8xf32>
  func.return %2 : tensor<1x5x5x8xf32>
}

// CHECK-LABEL: @dynamic_shapes_are_left
// CHECK-NEXT: ge.Conv2D(%x, %w) {{.*}}data_format = "NCHW"
func.func @dynamic_shapes_are_left(%x: tensor<?x8x5x5xf32>, %w: !w) -> tensor<?x8x5x5xf32> {
  %0 = ge.Conv2D(%x, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (tensor<?x8x5x5xf32>, !w) -> tensor<?x8x5x5xf32>
  func.return %0 : tensor<?x8x5x5xf32>
}

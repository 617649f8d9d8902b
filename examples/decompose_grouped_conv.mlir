// RUN: ge-opt %s --load-pass-plugin %S/decompose_grouped_conv.py --run-ge-passes \
// RUN:   --verify-numerics | filecheck %s

!image = tensor<1x6x9x9xf32>
!result = tensor<1x6x3x3xf32>

// CHECK-LABEL: @three_groups_and_a_bias
// CHECK: ge.Split({{.*}}, %x)
// CHECK: ge.Split({{.*}}, %w)
// CHECK: ge.Split({{.*}}, %b)
// CHECK-COUNT-3: ge.Conv2D{{.*}} : (tensor<1x2x9x9xf32>, tensor<2x2x3x3xf32>, tensor<2xf32>) -> tensor<1x2x3x3xf32>
// CHECK: %y = ge.Concat
// CHECK-NEXT: func.return %y
func.func @three_groups_and_a_bias(%x: !image, %w: tensor<6x2x3x3xf32>, %b: tensor<6xf32>) -> !result {
  %y = ge.Conv2D(%x, %w, %b) {strides = [1, 1, 3, 3], pads = [0, 0, 0, 0], groups = 3, data_format = "NCHW"}
    : (!image, tensor<6x2x3x3xf32>, tensor<6xf32>) -> !result
  func.return %y : !result
}

// CHECK-LABEL: @one_group
// CHECK-NEXT: %y = ge.Conv2D(%x, %w)
func.func @one_group(%x: !image, %w: tensor<6x6x3x3xf32>) -> !result {
  %y = ge.Conv2D(%x, %w) {strides = [1, 1, 3, 3], pads = [0, 0, 0, 0], data_format = "NCHW"}
    : (!image, tensor<6x6x3x3xf32>) -> !result
  func.return %y : !result
}

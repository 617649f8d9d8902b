// RUN: ge-opt %s --fuse-groups | filecheck %s

!m = tensor<8x8xf32>
!q = tensor<8x8xui8>
!s = tensor<f32>

// The codes are stored, and the next kernel widens them.
// CHECK-LABEL: @codes_pass_between_groups
// CHECK: ge.MatMulV2
// CHECK-NEXT: ge.QuantizeLinear
// CHECK-NEXT: ge.yield
// CHECK: ge.Cast
// CHECK-NEXT: ge.SoftmaxV2
func.func @codes_pass_between_groups(%x: !m) -> !m {
  %p = ge.MatMulV2(%x, %x) : (!m, !m) -> !m
  %q = ge.QuantizeLinear(%p) : (!m) -> !q
  %f = ge.Cast(%q) {dst_type = 0} : (!q) -> !m
  %y = ge.SoftmaxV2(%f) : (!m) -> !m
  func.return %y : !m
}

// CHECK-LABEL: @no_kernel_follows
// CHECK: ge.MatMulV2
// CHECK-NEXT: ge.QuantizeLinear
// CHECK-NEXT: ge.Cast
func.func @no_kernel_follows(%x: !m) -> !m {
  %p = ge.MatMulV2(%x, %x) : (!m, !m) -> !m
  %q = ge.QuantizeLinear(%p) : (!m) -> !q
  %f = ge.Cast(%q) {dst_type = 0} : (!q) -> !m
  func.return %f : !m
}

// CHECK-LABEL: @weights_are_decoded_by_their_reader
// CHECK: ge.DequantizeLinear
// CHECK-NEXT: ge.Conv1D
func.func @weights_are_decoded_by_their_reader(%x: tensor<1x8x2xf32>, %codes: tensor<3x2x4xi4>, %scale: !s) -> tensor<1x6x4xf32> {
  %w = ge.DequantizeLinear(%codes, %scale) : (tensor<3x2x4xi4>, !s) -> tensor<3x2x4xf32>
  %y = ge.Conv1D(%x, %w) {strides = [1, 1, 1], pads = [0, 0], data_format = "NWC", filter_format = "WCN"} : (tensor<1x8x2xf32>, tensor<3x2x4xf32>) -> tensor<1x6x4xf32>
  func.return %y : tensor<1x6x4xf32>
}

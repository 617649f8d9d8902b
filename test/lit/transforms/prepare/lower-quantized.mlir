// RUN: ge-opt %s --split-input-file --lower-quantized --dce --verify-numerics --remarks --verify-diagnostics | filecheck %s

!x = tensor<2x3xf32>
!w = tensor<3x2xf32>
!y = tensor<2x2xf32>
!s = tensor<f32>

// The product takes over the division of the QuantizeLinear that follows it.
// CHECK-LABEL: @product
// CHECK-NOT: ge.DequantizeLinear
// CHECK: %[[SUMS:.*]] = ge.MatMulInteger(%q, %w, %zero) :
// CHECK-NEXT: %[[FLOATS:.*]] = ge.Cast(%[[SUMS]])
// CHECK: %y = ge.FusedMulAdd(%[[FLOATS]],
// CHECK-NEXT: %r = ge.Relu(%y)
// CHECK-NEXT: ge.QuantizeLinear(%r) :
func.func @product(%q: tensor<2x3xui8>, %bias: tensor<2xf32>) -> tensor<2x2xui8> {
  %scale = ge.Const dense<0.5> : !s
  %zero = ge.Const dense<3> : tensor<ui8>
  %w = ge.Const dense<[[1, -128], [127, 4], [5, 6]]> : tensor<3x2xi8>
  %scales = ge.Const dense<[0.25, 0.125]> : tensor<2xf32>
  %zeros = ge.Const dense<0> : tensor<2xi8>
  %a = ge.DequantizeLinear(%q, %scale, %zero) : (tensor<2x3xui8>, !s, tensor<ui8>) -> !x
  %b = ge.DequantizeLinear(%w, %scales, %zeros) : (tensor<3x2xi8>, tensor<2xf32>, tensor<2xi8>) -> !w
  %y = ge.MatMulV2(%a, %b, %bias) : (!x, !w, tensor<2xf32>) -> !y
  %r = ge.Relu(%y) : (!y) -> !y
  %out = ge.QuantizeLinear(%r, %scale) : (!y, !s) -> tensor<2x2xui8>
  func.return %out : tensor<2x2xui8>
}

// CHECK-LABEL: @convolution
// CHECK: ge.ConvInteger(%q, %w) {strides = [1, 2, 1], pads = [1, 1],
// CHECK-NOT: ge.Conv1D
func.func @convolution(%q: tensor<1x5x2xi8>, %w: tensor<3x2x4xi8>) -> tensor<1x3x4xf32> {
  %scale = ge.Const dense<0.5> : !s
  %a = ge.DequantizeLinear(%q, %scale) : (tensor<1x5x2xi8>, !s) -> tensor<1x5x2xf32>
  %b = ge.DequantizeLinear(%w, %scale) : (tensor<3x2x4xi8>, !s) -> tensor<3x2x4xf32>
  %y = ge.Conv1D(%a, %b) {strides = [1, 2, 1], pads = [1, 1], data_format = "NWC", filter_format = "WCN"} : (tensor<1x5x2xf32>, tensor<3x2x4xf32>) -> tensor<1x3x4xf32>
  func.return %y : tensor<1x3x4xf32>
}

// CHECK-LABEL: @scales_along_the_sum
// CHECK-NOT: ge.MatMulInteger
func.func @scales_along_the_sum(%q: tensor<2x3xui8>, %w: tensor<3x2xi8>) -> !y {
  %scale = ge.Const dense<0.5> : !s
  %scales = ge.Const dense<[0.25, 0.125, 2.0]> : tensor<3xf32>
  %a = ge.DequantizeLinear(%q, %scale) : (tensor<2x3xui8>, !s) -> !x
  %b = ge.DequantizeLinear(%w, %scales) {axis = 0} : (tensor<3x2xi8>, tensor<3xf32>) -> !w
  // expected-remark @below {{it multiplies floats: a scale varies along the axis that it sums}}
  %y = ge.MatMulV2(%a, %b) : (!x, !w) -> !y
  func.return %y : !y
}

// CHECK-LABEL: @too_long_a_sum
// CHECK-NOT: ge.MatMulInteger
func.func @too_long_a_sum(%q: tensor<1x33026xui8>) -> tensor<1x1xf32> {
  %scale = ge.Const dense<0.5> : !s
  %a = ge.DequantizeLinear(%q, %scale) : (tensor<1x33026xui8>, !s) -> tensor<1x33026xf32>
  // expected-remark @below {{it multiplies floats: its sums might not fit in 32 bits}}
  %y = ge.MatMulV2(%a, %a) {transpose_x2 = true} : (tensor<1x33026xf32>, tensor<1x33026xf32>) -> tensor<1x1xf32>
  func.return %y : tensor<1x1xf32>
}

// As the operand of an addition, a bias of the wrong size 1 would be accepted.
// CHECK-LABEL: @bias_of_open_size
// CHECK-NOT: ge.MatMulInteger
func.func @bias_of_open_size(%q: tensor<2x2xui8>, %bias: tensor<?xf32>) -> !y {
  %scale = ge.Const dense<0.5> : !s
  %a = ge.DequantizeLinear(%q, %scale) : (tensor<2x2xui8>, !s) -> !y
  %y = ge.MatMulV2(%a, %a, %bias) : (!y, !y, tensor<?xf32>) -> !y
  func.return %y : !y
}

// -----

!q = tensor<1x1x4x4xui8>
!x = tensor<1x1x4x4xf32>
!y = tensor<1x1x2x2xf32>
!s = tensor<f32>

// CHECK-LABEL: @codes_are_pooled_and_moved
// CHECK-NEXT: ge.MaxPoolV3(%q)
// CHECK-NEXT: %[[FLAT:.*]] = ge.Flatten
// CHECK-NEXT: func.return %[[FLAT]]
func.func @codes_are_pooled_and_moved(%q: !q) -> tensor<1x4xui8> {
  %scale = ge.Const dense<0.5> : !s
  %x = ge.DequantizeLinear(%q, %scale) : (!q, !s) -> !x
  %p = ge.MaxPoolV3(%x) {ksize = [1, 1, 2, 2], strides = [1, 1, 2, 2]} : (!x) -> !y
  %f = ge.Flatten(%p) : (!y) -> tensor<1x4xf32>
  %out = ge.QuantizeLinear(%f, %scale) : (tensor<1x4xf32>, !s) -> tensor<1x4xui8>
  func.return %out : tensor<1x4xui8>
}

// CHECK-LABEL: @negative_scale
// CHECK: ge.MaxPoolV3(%x)
func.func @negative_scale(%q: !q) -> !y {
  %scale = ge.Const dense<-0.5> : !s
  %x = ge.DequantizeLinear(%q, %scale) : (!q, !s) -> !x
  // expected-remark @below {{it pools floats: the largest code may not be the largest value}}
  %p = ge.MaxPoolV3(%x) {ksize = [1, 1, 2, 2], strides = [1, 1, 2, 2]} : (!x) -> !y
  func.return %p : !y
}

// Only the part that is on another grid is quantised again.
// CHECK-LABEL: @concat
// CHECK: %y = ge.DequantizeLinear(%b, %other)
// CHECK-NEXT: %[[AGAIN:.*]] = ge.QuantizeLinear(%y, %scale)
// CHECK-NEXT: ge.ConcatD(%a, %[[AGAIN]])
func.func @concat(%a: !q, %b: !q) -> tensor<2x1x4x4xui8> {
  %scale = ge.Const dense<0.5> : !s
  %other = ge.Const dense<0.3> : !s
  %x = ge.DequantizeLinear(%a, %scale) : (!q, !s) -> !x
  %y = ge.DequantizeLinear(%b, %other) : (!q, !s) -> !x
  %c = ge.ConcatD(%x, %y) {concat_dim = 0} : (!x, !x) -> tensor<2x1x4x4xf32>
  %out = ge.QuantizeLinear(%c, %scale) : (tensor<2x1x4x4xf32>, !s) -> tensor<2x1x4x4xui8>
  func.return %out : tensor<2x1x4x4xui8>
}

// CHECK-LABEL: @another_zero_point
// CHECK: ge.DequantizeLinear
// CHECK-NEXT: ge.QuantizeLinear
func.func @another_zero_point(%q: !q) -> !q {
  %scale = ge.Const dense<0.5> : !s
  %zero = ge.Const dense<1> : tensor<ui8>
  %x = ge.DequantizeLinear(%q, %scale) : (!q, !s) -> !x
  %out = ge.QuantizeLinear(%x, %scale, %zero) : (!x, !s, tensor<ui8>) -> !q
  func.return %out : !q
}

// CHECK-LABEL: @each_reader_decodes
// CHECK-COUNT-2: ge.DequantizeLinear(%q, %scale)
func.func @each_reader_decodes(%q: !q) -> (!x, !x) {
  %scale = ge.Const dense<0.5> : !s
  %x = ge.DequantizeLinear(%q, %scale) : (!q, !s) -> !x
  %a = ge.Relu(%x) : (!x) -> !x
  %b = ge.Neg(%x) : (!x) -> !x
  func.return %a, %b : !x, !x
}

// -----

!a = tensor<?x16xf32>
!b = tensor<2x1x8xui8>
!s = tensor<2x1xf32>
!y = tensor<?x2xf32>

// CHECK-LABEL: @blocks
// CHECK: ge.DequantizeLinear{{.*}}block_size = 16{{.*}}(tensor<2x16xi4>, tensor<2x1xf32>)
// CHECK-NEXT: %exact = ge.BatchMatMulV2(%a,
// CHECK: %[[ROUNDED:.*]] = ge.round_blocks(%a)
// CHECK: %fast = ge.BatchMatMulV2(%[[ROUNDED]],
func.func @blocks(%a: !a) -> (!y, !y) {
  %b = ge.Const dense<"0x0123456789ABCDEFFEDCBA9876543210"> : !b
  %s = ge.Const dense<0.5> : !s
  %exact = ge.MatMulNBits(%a, %b, %s) {K = 16, N = 2, block_size = 16} : (!a, !b, !s) -> !y
  %fast = ge.MatMulNBits(%a, %b, %s) {K = 16, N = 2, block_size = 16, accuracy_level = 4} : (!a, !b, !s) -> !y
  func.return %exact, %fast : !y, !y
}

// CHECK-LABEL: @table_of_open_size
// CHECK: ge.MatMulNBits
func.func @table_of_open_size(%a: !a, %b: tensor<?x1x8xui8>, %s: tensor<3xf32>) -> tensor<?x3xf32> {
  %y = ge.MatMulNBits(%a, %b, %s) {K = 16, N = 3, block_size = 16} : (!a, tensor<?x1x8xui8>, tensor<3xf32>) -> tensor<?x3xf32>
  func.return %y : tensor<?x3xf32>
}

// CHECK-LABEL: @dynamic
// CHECK: ge.ReduceMax
// CHECK: %q = ge.QuantizeLinear(%a, %scale, %zero)
func.func @dynamic(%a: !a) -> (tensor<?x16xui8>, tensor<f32>, tensor<ui8>) {
  %q, %scale, %zero = ge.DynamicQuantizeLinear(%a) : (!a) -> (tensor<?x16xui8>, tensor<f32>, tensor<ui8>)
  func.return %q, %scale, %zero : tensor<?x16xui8>, tensor<f32>, tensor<ui8>
}

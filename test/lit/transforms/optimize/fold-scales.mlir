// RUN: ge-opt %s --fold-scales --verify-numerics --remarks --verify-diagnostics | filecheck %s

!image = tensor<1x2x2x2xf32>
!filter = tensor<2x2x1x1xf32>
!vector = tensor<2xf32>
!matrix = tensor<2x2xf32>

// CHECK-LABEL: @conv_batch_norm_mul
// CHECK-NEXT: %w = ge.Const dense<{{\[+}}2.000000e+00]], {{\[+}}4.000000e+00]]], {{\[+}}-9.000000e+00]], {{\[+}}-1.200000e+01]]]]>
// CHECK-NEXT: %[[BIAS:.*]] = ge.Const dense<[2.000000e+00, -3.000000e+00]>
// CHECK-NEXT: %y = ge.Conv2D(%x, %w, %[[BIAS]])
// CHECK-NEXT: func.return %y
func.func @conv_batch_norm_mul(%x: !image) -> !image {
  %w = ge.Const dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]]> : !filter
  %two = ge.Const dense<2.0> : !vector
  %four = ge.Const dense<4.0> : !vector
  %one = ge.Const dense<1.0> : !vector
  %s = ge.Const dense<[[[2.0]], [[-3.0]]]> : tensor<2x1x1xf32>
  %c = ge.Conv2D(%x, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (!image, !filter) -> !image
  %n = ge.BatchNorm(%c, %two, %two, %one, %four) {is_training = false, data_format = "NCHW", epsilon = 0.0 : f32} : (!image, !vector, !vector, !vector, !vector) -> !image
  %y = ge.Mul(%s, %n) : (tensor<2x1x1xf32>, !image) -> !image
  func.return %y : !image
}

// CHECK-LABEL: @channels_last
// CHECK-NOT: ge.Mul
// CHECK: func.return
func.func @channels_last(%x: !image) -> !image {
  %w = ge.Const dense<[[[[1.0, 2.0], [3.0, 4.0]]]]> : tensor<1x1x2x2xf32>
  %s = ge.Const dense<[2.0, -3.0]> : !vector
  %c = ge.Conv2D(%x, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : (!image, tensor<1x1x2x2xf32>) -> !image
  %y = ge.Mul(%c, %s) : (!image, !vector) -> !image
  func.return %y : !image
}

// CHECK-LABEL: @batch_norm_absorbs_mul_and_add
// CHECK: %y = ge.BatchNorm(%x,
// CHECK-NEXT: func.return %y
func.func @batch_norm_absorbs_mul_and_add(%x: !image) -> !image {
  %v = ge.Const dense<[0.5, 3.0]> : !vector
  %n = ge.BatchNorm(%x, %v, %v, %v, %v) {is_training = false} : (!image, !vector, !vector, !vector, !vector) -> !image
  %m = ge.Mul(%n, %v) : (!image, !vector) -> !image
  %y = ge.Add(%m, %v) : (!image, !vector) -> !image
  func.return %y : !image
}

// CHECK-LABEL: @matmul_keeps_its_bias_as_an_add
// CHECK: %w = ge.Const dense<{{\[+}}5.000000e-01, 1.000000e+00], [7.500000e-01, 1.000000e+00]]>
// CHECK: ge.MatMulV2(%x, %w)
// CHECK-NEXT: ge.Const dense<[5.000000e-01, 2.500000e-01]>
// CHECK-NEXT: ge.Add
// CHECK-NEXT: %y = ge.Transpose
// CHECK-NEXT: func.return %y
func.func @matmul_keeps_its_bias_as_an_add(%x: !matrix) -> !matrix {
  %w = ge.Const dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix
  %b = ge.Const dense<1.0> : !vector
  %perm = ge.Const dense<[1, 0]> : tensor<2xi32>
  %d = ge.Const dense<[[2.0], [4.0]]> : tensor<2x1xf32>
  %p = ge.MatMulV2(%x, %w) {transpose_x2 = true} : (!matrix, !matrix) -> !matrix
  %a = ge.Add(%p, %b) : (!matrix, !vector) -> !matrix
  %t = ge.Transpose(%a, %perm) : (!matrix, tensor<2xi32>) -> !matrix
  %y = ge.Div(%t, %d) : (!matrix, tensor<2x1xf32>) -> !matrix
  func.return %y : !matrix
}

// CHECK-LABEL: @declined
// CHECK-COUNT-6: ge.Mul
func.func @declined(%x: !matrix, %live: !matrix) -> (!matrix, !matrix, !matrix, !matrix, !matrix, !matrix, !matrix) {
  %w = ge.Const dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix
  %s = ge.Const dense<[2.0, 3.0]> : !vector
  %rows = ge.Const dense<[[2.0], [3.0]]> : tensor<2x1xf32>
  %inf = ge.Const dense<0x7F800000> : tensor<f32>
  %huge = ge.Const dense<1.0e30> : tensor<f32>
  %p0 = ge.MatMulV2(%x, %w) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{its operand has other readers}}
  %a = ge.Mul(%p0, %s) : (!matrix, !vector) -> !matrix
  %p1 = ge.MatMulV2(%x, %w) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{it does not act along the output channels}}
  %b = ge.Mul(%p1, %rows) : (!matrix, tensor<2x1xf32>) -> !matrix
  %p2 = ge.MatMulV2(%x, %w) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{it is not a finite constant per channel}}
  %c = ge.Mul(%p2, %inf) : (!matrix, tensor<f32>) -> !matrix
  %p3 = ge.MatMulV2(%x, %w) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{the weights could leave the range of float32}}
  %d = ge.Mul(%p3, %huge) : (!matrix, tensor<f32>) -> !matrix
  %p4 = ge.MatMulV2(%x, %live) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{the weights are not a constant}}
  %e = ge.Mul(%p4, %s) : (!matrix, !vector) -> !matrix
  %p5 = ge.MatMulV2(%x, %w) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{it is not a finite constant per channel}}
  %f = ge.Mul(%p5, %w) : (!matrix, !matrix) -> !matrix
  func.return %p0, %a, %b, %c, %d, %e, %f : !matrix, !matrix, !matrix, !matrix, !matrix, !matrix, !matrix
}

// CHECK-LABEL: @half_weights_would_overflow
// CHECK: ge.Muls
func.func @half_weights_would_overflow(%x: tensor<2x2xf16>) -> tensor<2x2xf16> {
  %w = ge.Const dense<300.0> : tensor<2x2xf16>
  %p = ge.MatMulV2(%x, %w) : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf16>
  // expected-remark @below {{the weights could leave the range of float16}}
  %y = ge.Muls(%p) {value = 300.0 : f32} : (tensor<2x2xf16>) -> tensor<2x2xf16>
  func.return %y : tensor<2x2xf16>
}

// Adding and subtracting 1.5 * 2^23 rounds to a whole number.
// CHECK-LABEL: @plain_arithmetic_is_not_reassociated
// CHECK: ge.Add
// CHECK: ge.Sub
func.func @plain_arithmetic_is_not_reassociated(%x: !vector) -> !vector {
  %magic = ge.Const dense<12582912.0> : !vector
  %a = ge.Add(%x, %magic) : (!vector, !vector) -> !vector
  %y = ge.Sub(%a, %magic) : (!vector, !vector) -> !vector
  func.return %y : !vector
}

// CHECK-LABEL: @biases
// CHECK-COUNT-2: ge.Muls
func.func @biases(%x: !matrix, %live: !vector) -> (!matrix, !matrix) {
  %w = ge.Const dense<1.0> : !matrix
  %mask = ge.Const dense<[0.0, -3.0e38]> : !vector
  %p = ge.MatMulV2(%x, %w, %live) : (!matrix, !matrix, !vector) -> !matrix
  // expected-remark @below {{the bias is not a constant}}
  %a = ge.Muls(%p) {value = 2.0 : f32} : (!matrix) -> !matrix
  %q = ge.MatMulV2(%x, %w, %mask) : (!matrix, !matrix, !vector) -> !matrix
  // expected-remark @below {{the bias would not be finite in float32}}
  %b = ge.Muls(%q) {value = 2.0 : f32} : (!matrix) -> !matrix
  func.return %a, %b : !matrix, !matrix
}

// A negative product times 0 is -0, whereas a sum of zero weights is +0.
// CHECK-LABEL: @zero_reaches_a_divisor
// CHECK: ge.Mul(
func.func @zero_reaches_a_divisor(%x: !matrix) -> !matrix {
  %w = ge.Const dense<1.0> : !matrix
  %scale = ge.Const dense<[2.0, 0.0]> : !vector
  %p = ge.MatMulV2(%x, %w) : (!matrix, !matrix) -> !matrix
  // expected-remark @below {{the sign of a zero could change, and reach a divisor}}
  %s = ge.Mul(%p, %scale) : (!matrix, !vector) -> !matrix
  %y = ge.Div(%w, %s) : (!matrix, !matrix) -> !matrix
  func.return %y : !matrix
}

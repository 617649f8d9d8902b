// RUN: ge-opt %s --remove-no-ops --verify-numerics --remarks --verify-diagnostics | filecheck %s

!t = tensor<?x4xf32>
!one = tensor<1xi64>
!two = tensor<2xi64>

// CHECK-LABEL: @copies
// CHECK-NEXT: func.return %x
func.func @copies(%x: !t) -> !t {
  %same = ge.Const dense<[0, 4]> : !two
  %order = ge.Const dense<[0, -1]> : !two
  %ones = ge.Const dense<1> : !two
  %start = ge.Const dense<0> : !one
  %end = ge.Const dense<9223372036854775807> : !one
  %none = ge.Const dense<0> : tensor<2x2xi64>
  %a = ge.Identity(%x) : (!t) -> !t
  %b = ge.Reshape(%a, %same) : (!t, !two) -> !t
  %c = ge.Transpose(%b, %order) : (!t, !two) -> !t
  %d = ge.Expand(%c, %ones) : (!t, !two) -> !t
  %e = ge.Tile(%d, %ones) : (!t, !two) -> !t
  %f = ge.StridedSliceV2(%e, %start, %end) : (!t, !one, !one) -> !t
  %g = ge.Pad(%f, %none) : (!t, tensor<2x2xi64>) -> !t
  %h = ge.Cast(%g) {dst_type = 0} : (!t) -> !t
  %i = ge.ConcatD(%h) {concat_dim = 0} : (!t) -> !t
  %j = ge.SplitD(%i) {split_dim = 0, num_split = 1} : (!t) -> !t
  %k = ge.Neg(%j) : (!t) -> !t
  %y = ge.Neg(%k) : (!t) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @neutral_operands
// CHECK-NEXT: func.return %x
func.func @neutral_operands(%x: !t) -> !t {
  %one = ge.Const dense<1.0> : tensor<4xf32>
  %zero = ge.Const dense<0.0> : tensor<f32>
  %no = ge.Const dense<false> : tensor<i1>
  %a = ge.Mul(%one, %x) : (tensor<4xf32>, !t) -> !t
  %b = ge.Add(%a, %zero) : (!t, tensor<f32>) -> !t
  %c = ge.Div(%b, %one) : (!t, tensor<4xf32>) -> !t
  %y = ge.SelectV2(%no, %zero, %c) : (tensor<i1>, tensor<f32>, !t) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @look_alikes
// CHECK: func.return %wide, %negated, %reversed, %squared
func.func @look_alikes(%x: tensor<4xf32>) -> (tensor<1x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %one = ge.Const dense<1.0> : tensor<1x1xf32>
  %zero = ge.Const dense<0.0> : tensor<f32>
  %back = ge.Const dense<-1> : !one
  %far = ge.Const dense<-9> : !one
  %no_axes = ge.Const dense<> : tensor<0xi64>
  // expected-remark @below {{it may broadcast its operand}}
  %wide = ge.Mul(%x, %one) : (tensor<4xf32>, tensor<1x1xf32>) -> tensor<1x4xf32>
  %negated = ge.Sub(%zero, %x) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  %reversed = ge.StridedSlice(%x, %back, %far, %back) : (tensor<4xf32>, !one, !one, !one) -> tensor<4xf32>
  %squared = ge.ReduceSumSquare(%x, %no_axes) : (tensor<4xf32>, tensor<0xi64>) -> tensor<4xf32>
  func.return %wide, %negated, %reversed, %squared : tensor<1x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @the_sign_of_a_zero_reaches_a_divisor
// CHECK: ge.Add(%x, %zero)
// CHECK-NOT: ge.Sub
func.func @the_sign_of_a_zero_reaches_a_divisor(%x: !t) -> !t {
  %zero = ge.Const dense<0.0> : tensor<f32>
  // expected-remark @below {{it turns -0.0 into 0.0, and a reader can tell}}
  %a = ge.Add(%x, %zero) : (!t, tensor<f32>) -> !t
  %b = ge.Sub(%a, %zero) : (!t, tensor<f32>) -> !t
  %c = ge.Tanh(%b) : (!t) -> !t
  %y = ge.Reciprocal(%c) : (!t) -> !t
  func.return %y : !t
}

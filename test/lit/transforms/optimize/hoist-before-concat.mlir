// RUN: ge-opt %s --hoist-before-concat --verify-numerics --remarks --verify-diagnostics | filecheck %s
// RUN: ge-opt %s --hoist-before-concat=where=free --verify-numerics | filecheck %s --check-prefix=FREE
// RUN: ge-opt %s --hoist-before-concat=where=fusible --verify-numerics | filecheck %s --check-prefix=FUSIBLE
// RUN: ge-opt %s --hoist-before-concat=where=free --hoist-before-concat=where=fusible --remarks -o %t 2>&1 | filecheck %s --check-prefix=WHY
// RUN: not ge-opt %s --hoist-before-concat=where=never 2>&1 | filecheck %s --check-prefix=BAD

// WHY: 'ge.LeakyRelu' is not moved before the concat: that would save no node
// WHY: 'ge.LeakyRelu' is not moved before the concat: it would not fuse into every producer
// BAD: expected 'where' to be one of always, fusible, free, found never

!t = tensor<3x2xf32>
!wide = tensor<3x4xf32>
!v = tensor<4xf32>

// CHECK-LABEL: @activation
// CHECK-NEXT: %[[A:.*]] = ge.LeakyRelu(%a) {negative_slope = {{.*}}"act_0"
// CHECK-NEXT: %[[B:.*]] = ge.LeakyRelu(%b)
// CHECK-NEXT: %y = ge.ConcatD(%[[A]], %[[B]])
// FREE-LABEL: @activation
// FREE-NEXT: ge.ConcatD(%a, %b)
// FUSIBLE-LABEL: @activation
// FUSIBLE-NEXT: ge.ConcatD(%a, %b)
func.func @activation(%a: !t, %b: !t) -> !wide {
  %c = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %y = ge.LeakyRelu(%c) {negative_slope = 0.5 : f32, ge.name = "act"} : (!wide) -> !wide
  func.return %y : !wide
}

// CHECK-LABEL: @a_repeated_input_gets_each_share
// CHECK-NEXT: %[[LOW:.*]] = ge.Const dense<[1.000000e+00, 2.000000e+00]>
// CHECK-NEXT: ge.Mul(%a, %[[LOW]])
// CHECK-NEXT: %[[HIGH:.*]] = ge.Const dense<[3.000000e+00, 4.000000e+00]>
// CHECK-NEXT: ge.Mul(%a, %[[HIGH]])
func.func @a_repeated_input_gets_each_share(%a: !t) -> !wide {
  %s = ge.Const dense<[1.0, 2.0, 3.0, 4.0]> : !v
  %c = ge.ConcatD(%a, %a) {concat_dim = -1} : (!t, !t) -> !wide
  %y = ge.Mul(%c, %s) : (!wide, !v) -> !wide
  func.return %y : !wide
}

// CHECK-LABEL: @channels_on_another_axis
// CHECK: ge.Sub(%s, %a)
// CHECK: ge.Sub(%s, %b)
func.func @channels_on_another_axis(%a: !t, %b: !t) -> tensor<6x2xf32> {
  %s = ge.Const dense<[1.0, 2.0]> : tensor<2xf32>
  %c = ge.ConcatD(%a, %b) {concat_dim = 0} : (!t, !t) -> tensor<6x2xf32>
  %y = ge.Sub(%s, %c) : (tensor<2xf32>, tensor<6x2xf32>) -> tensor<6x2xf32>
  func.return %y : tensor<6x2xf32>
}

// The BatchNorm can fold into both producers; the Sigmoid would take one node more.
// FREE-LABEL: @after_layers
// FREE-COUNT-2: ge.BatchNorm
// FREE-NEXT: ge.ConcatD
// FREE-NEXT: ge.Sigmoid
// FUSIBLE-LABEL: @after_layers
// FUSIBLE-COUNT-2: ge.Sigmoid
// FUSIBLE-NEXT: ge.ConcatD
func.func @after_layers(%a: !t, %b: !t) -> !wide {
  %w = ge.Const dense<[[1.0, 2.0], [3.0, -4.0]]> : tensor<2x2xf32>
  %bias = ge.Const dense<[1.0, 2.0]> : tensor<2xf32>
  %v = ge.Const dense<[1.0, 2.0, 3.0, 4.0]> : !v
  %p = ge.MatMulV2(%a, %w, %bias) : (!t, tensor<2x2xf32>, tensor<2xf32>) -> !t
  %q = ge.MatMulV2(%b, %w, %bias) : (!t, tensor<2x2xf32>, tensor<2xf32>) -> !t
  %c = ge.ConcatD(%p, %q) {concat_dim = 1} : (!t, !t) -> !wide
  %n = ge.BatchNorm(%c, %v, %v, %v, %v) {is_training = false} : (!wide, !v, !v, !v, !v) -> !wide
  %y = ge.Sigmoid(%n) : (!wide) -> !wide
  func.return %y : !wide
}

// CHECK-LABEL: @declined
// CHECK: ge.Sigmoid(%c)
// CHECK: ge.Mul(%d, %s)
// CHECK: ge.SoftmaxV2(%e)
func.func @declined(%a: !t, %b: !t) -> (!wide, !wide, tensor<2x3x4xf32>, !wide) {
  %s = ge.Const dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %c = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  // expected-remark @below {{its result has other readers}}
  %y = ge.Sigmoid(%c) : (!wide) -> !wide
  %d = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  // expected-remark @below {{its constants cannot be shared out among the inputs}}
  %z = ge.Mul(%d, %s) : (!wide, tensor<2x1x1xf32>) -> tensor<2x3x4xf32>
  %e = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %soft = ge.SoftmaxV2(%e) : (!wide) -> !wide
  func.return %c, %y, %z, %soft : !wide, !wide, tensor<2x3x4xf32>, !wide
}

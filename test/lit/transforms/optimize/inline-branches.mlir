// RUN: ge-opt %s --inline-branches --verify-numerics --remarks --verify-diagnostics | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @constant
// CHECK-NEXT: %y = ge.Neg(%x)
// CHECK-NEXT: func.return %y, %x
func.func @constant(%x: !t) -> (!t, !t) {
  %no = ge.Const dense<false> : tensor<i1>
  %y, %z = "ge.If"(%no, %x) ({
  ^bb0(%a: !t):
    %r = ge.Relu(%a) : (!t) -> !t
    ge.yield %r, %r : !t, !t
  }, {
  ^bb0(%b: !t):
    %n = ge.Neg(%b) : (!t) -> !t
    ge.yield %n, %b : !t, !t
  }) : (tensor<i1>, !t) -> (!t, !t)
  func.return %y, %z : !t, !t
}

// CHECK-LABEL: @decided_at_run_time
// CHECK-NEXT: ge.If
func.func @decided_at_run_time(%flag: tensor<i1>, %x: !t) -> !t {
  // expected-remark @below {{its condition is not a constant}}
  %y = "ge.If"(%flag, %x) ({
  ^bb0(%a: !t):
    ge.yield %a : !t
  }, {
  ^bb0(%b: !t):
    %n = ge.Neg(%b) : (!t) -> !t
    ge.yield %n : !t
  }) : (tensor<i1>, !t) -> !t
  func.return %y : !t
}

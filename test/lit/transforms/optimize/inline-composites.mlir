// RUN: ge-opt %s --inline-composites --verify-numerics | filecheck %s
// RUN: ge-opt %s --optimize=goal=compile | filecheck %s
// RUN: ge-opt %s --optimize | filecheck %s --check-prefix=FILE

!t = tensor<4xf32>

// CHECK-LABEL: @main
// CHECK-NEXT: %s = ge.Sigmoid(%x) {ge.name = "swish_0"}
// CHECK-NEXT: %y = ge.Mul(%x, %s) {ge.name = "swish"}
// CHECK-NEXT: func.return %y
// FILE: ge.Composite
func.func @main(%x: !t) -> !t {
  %y = "ge.Composite"(%x) ({
  ^bb0(%a: !t):
    %s = ge.Sigmoid(%a) : (!t) -> !t
    %m = ge.Mul(%a, %s) : (!t, !t) -> !t
    ge.yield %m : !t
  }) {type = "Swish", ge.name = "swish"} : (!t) -> !t
  func.return %y : !t
}

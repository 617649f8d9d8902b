// RUN: ge-opt %s --split-at=1 | ge-opt | filecheck %s

// What the region of another dialect's op takes from around it is passed too.
// CHECK-LABEL: @main
// CHECK-NEXT: %a = func.call @segment_0(%x)
// CHECK-NEXT: %y = func.call @segment_1(%flag, %a, %x)
// CHECK: func.func private @segment_1(%flag: i1, %a: tensor<2xf32>, %x: tensor<2xf32>)
// CHECK-NEXT: %two = ge.Const
// CHECK-NEXT: scf.if
// CHECK-NEXT: ge.Mul(%a, %two)
!t = tensor<2xf32>
func.func @main(%x: !t, %flag: i1) -> !t {
  %two = ge.Const dense<2.0> : !t
  %a = ge.Neg(%x) : (!t) -> !t
  %y = scf.if %flag -> (!t) {
    %b = ge.Mul(%a, %two) : (!t, !t) -> !t
    scf.yield %b : !t
  } else {
    scf.yield %x : !t
  }
  func.return %y : !t
}

// RUN: ge-opt %s --load-pass-plugin %S/scaled_add_op.py --run-ge-passes --verify-numerics \
// RUN:   | filecheck %s

!t = tensor<2x3xf32>

// CHECK-LABEL: @fuses
// CHECK-NEXT: %z = ge.ScaledAdd(%x, %y) {alpha = 5.000000e-01 : f32
// CHECK-NEXT: func.return %z
func.func @fuses(%x: !t, %y: !t) -> !t {
  %half = ge.Const dense<0.5> : tensor<f32>
  %scaled = ge.Mul(%y, %half) : (!t, tensor<f32>) -> !t
  %z = ge.Add(%x, %scaled) : (!t, !t) -> !t
  func.return %z : !t
}

// CHECK-LABEL: @parses
// CHECK-NEXT: ge.ScaledAdd(%x, %x) :
func.func @parses(%x: !t) -> !t {
  %z = ge.ScaledAdd(%x, %x) : (!t, !t) -> !t
  func.return %z : !t
}

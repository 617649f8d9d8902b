// RUN: ge-opt %s --op-protos %S/vendor_op.h --load-pass-plugin %S/vendor_op.py --run-ge-passes \
// RUN:   --verify-numerics | filecheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: ge.GatedSilu(%x, %gate)
// CHECK-NEXT: func.return
func.func @main(%x: tensor<2x8xf32>, %gate: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %s = ge.Sigmoid(%x) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %silu = ge.Mul(%x, %s) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  %y = ge.Mul(%silu, %gate) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  func.return %y : tensor<2x8xf32>
}

// The prototype does not allow float64, so the pass declines.
// CHECK-LABEL: @doubles
// CHECK-NOT: ge.GatedSilu
func.func private @doubles(%x: tensor<8xf64>) -> tensor<8xf64> {
  %s = ge.Sigmoid(%x) : (tensor<8xf64>) -> tensor<8xf64>
  %silu = ge.Mul(%x, %s) : (tensor<8xf64>, tensor<8xf64>) -> tensor<8xf64>
  %y = ge.Mul(%silu, %x) : (tensor<8xf64>, tensor<8xf64>) -> tensor<8xf64>
  func.return %y : tensor<8xf64>
}

// RUN: ge-opt %s --merge-matmuls --verify-numerics | filecheck %s

!x = tensor<3x2xf32>
!w = tensor<2x2xf32>

// CHECK-LABEL: @main
// CHECK: ge.Const dense<{{.*}}1.000000e+00, 1.000000e+00, 2.000000e+00], [{{.*}} : tensor<2x3xf32>
// CHECK-NEXT: ge.MatMulV2{{.*}} -> tensor<3x3xf32>
// CHECK-NOT: ge.MatMulV2
// CHECK: %a = ge.StridedSlice
// CHECK-NOT: ge.MatMulV2
// CHECK: %b = ge.StridedSlice
func.func @main(%x: !x) -> (!x, tensor<3x1xf32>) {
  %wa = ge.Const dense<1.0> : !w
  %a = ge.MatMulV2(%x, %wa) : (!x, !w) -> !x
  %wb = ge.Const dense<2.0> : tensor<2x1xf32>
  %b = ge.MatMulV2(%x, %wb) : (!x, tensor<2x1xf32>) -> tensor<3x1xf32>
  func.return %a, %b : !x, tensor<3x1xf32>
}

// CHECK-LABEL: @not_constant_or_not_alike
// CHECK-NOT: ge.StridedSlice
func.func @not_constant_or_not_alike(%x: !x, %v: !w) -> (!x, !x, !x) {
  %wa = ge.Const dense<1.0> : !w
  %wb = ge.Const dense<2.0> : !w
  %a = ge.MatMulV2(%x, %wa) : (!x, !w) -> !x
  %b = ge.MatMulV2(%x, %wb) {transpose_x2 = true} : (!x, !w) -> !x
  %c = ge.MatMulV2(%x, %v) : (!x, !w) -> !x
  func.return %a, %b, %c : !x, !x, !x
}

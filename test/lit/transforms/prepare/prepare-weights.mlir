// RUN: ge-opt %s --prepare-weights --dce --verify-numerics | filecheck %s

!q = tensor<?x2xui8>
!x = tensor<?x2xf32>
!codes = tensor<2x2xi8>
!w = tensor<2x2xf32>
!sums = tensor<?x2xi32>

// Products become integer ones, and then merge.
// CHECK-LABEL: @main
// CHECK: ge.MatMulInteger{{.*}}tensor<2x4xi8>) -> tensor<?x4xi32>
// CHECK-NOT: MatMul
func.func @main(%q: !q) -> (!x, !x) {
  %scale = ge.Const dense<0.5> : tensor<f32>
  %x = ge.DequantizeLinear(%q, %scale) : (!q, tensor<f32>) -> !x
  %ca = ge.Const dense<1> : !codes
  %cb = ge.Const dense<2> : !codes
  %wa = ge.DequantizeLinear(%ca, %scale) : (!codes, tensor<f32>) -> !w
  %wb = ge.DequantizeLinear(%cb, %scale) : (!codes, tensor<f32>) -> !w
  %a = ge.MatMulV2(%x, %wa) : (!x, !w) -> !x
  %b = ge.MatMulV2(%x, %wb) : (!x, !w) -> !x
  func.return %a, %b : !x, !x
}

// CHECK-LABEL: @zero_points_differ
// CHECK-NOT: Slice
func.func @zero_points_differ(%q: !q) -> (!sums, !sums) {
  %zero = ge.Const dense<1> : tensor<ui8>
  %ca = ge.Const dense<1> : !codes
  %cb = ge.Const dense<2> : !codes
  %a = ge.MatMulInteger(%q, %ca) : (!q, !codes) -> !sums
  %b = ge.MatMulInteger(%q, %cb, %zero) : (!q, !codes, tensor<ui8>) -> !sums
  func.return %a, %b : !sums, !sums
}

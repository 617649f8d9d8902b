// RUN: ge-opt %s --narrow-weights --verify-numerics | filecheck %s

!m = tensor<128x128xf32>

// CHECK-LABEL: @matrices
// CHECK: tensor<128x128xbf16>
// CHECK-NEXT: %coarse = ge.Cast
// CHECK: tensor<128x128xf16>
// CHECK-NEXT: %fine = ge.Cast
// CHECK-NOT: ge.Cast
func.func @matrices(%x: !m) -> !m {
  %coarse = ge.Const dense<0.75> : !m
  %fine = ge.Const dense<1.0009765625> : !m
  %exact = ge.Const dense<0.1> : !m
  %added = ge.Const dense<0.5> : !m
  %0 = ge.MatMulV2(%x, %coarse) : (!m, !m) -> !m
  %1 = ge.MatMulV2(%0, %fine) : (!m, !m) -> !m
  %2 = ge.MatMulV2(%1, %exact) : (!m, !m) -> !m
  %3 = ge.Add(%2, %added) : (!m, !m) -> !m
  func.return %3 : !m
}

// CHECK-LABEL: @scales
// CHECK: ge.DequantizeLinear{{.*}}output_dtype = "f32"{{.*}}tensor<2x1xbf16>) -> tensor<2x4xf32>
func.func @scales(%codes: tensor<2x4xi8>) -> tensor<2x4xf32> {
  %scales = ge.Const dense<[[0.5], [-3.0]]> : tensor<2x1xf32>
  %y = ge.DequantizeLinear(%codes, %scales) {block_size = 4} : (tensor<2x4xi8>, tensor<2x1xf32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

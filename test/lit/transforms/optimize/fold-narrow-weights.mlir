// RUN: ge-opt %s --fold-constants --remarks --verify-diagnostics | filecheck %s
// RUN: ge-opt %s --fold-constants='max-growth=-1 dequantizes=true' --verify-numerics | filecheck %s --check-prefix=KERNELS

!m = tensor<2x2xf32>
!big = tensor<256x256xf32>

// A file keeps all its codes. A program keeps those that a product decodes as it goes.
// CHECK-LABEL: @codes
// CHECK-COUNT-2: ge.DequantizeLinear
// KERNELS-LABEL: @codes
// KERNELS: %w = ge.DequantizeLinear
// KERNELS-NEXT: %bias = ge.Const dense<[1.500000e+00, 2.000000e+00]>
func.func @codes(%x: !m) -> !m {
  %scale = ge.Const dense<0.5> : tensor<f32>
  %codes = ge.Const dense<[[1, 2], [3, 4]]> : tensor<2x2xi4>
  %steps = ge.Const dense<[3, 4]> : tensor<2xi32>
  // expected-remark @below {{'ge.DequantizeLinear' is not folded: its weights stay in their narrow type}}
  %w = ge.DequantizeLinear(%codes, %scale) : (tensor<2x2xi4>, tensor<f32>) -> !m
  // expected-remark @below {{its weights stay in their narrow type}}
  %bias = ge.DequantizeLinear(%steps, %scale) : (tensor<2xi32>, tensor<f32>) -> tensor<2xf32>
  %y = ge.MatMulV2(%x, %w, %bias) : (!m, !m, tensor<2xf32>) -> !m
  func.return %y : !m
}

// KERNELS-LABEL: @halves
// KERNELS: %w = ge.Cast
// KERNELS-NOT: ge.Cast
func.func @halves(%x: !big) -> !big {
  %halves = ge.Const dense<0.5> : tensor<256x256xf16>
  // expected-remark @below {{bytes of constants}}
  %w = ge.Cast(%halves) {dst_type = 0} : (tensor<256x256xf16>) -> !big
  %y = ge.MatMulV2(%x, %w) : (!big, !big) -> !big
  // expected-remark @below {{bytes of constants}}
  %addend = ge.Cast(%halves) {dst_type = 0} : (tensor<256x256xf16>) -> !big
  %z = ge.Add(%y, %addend) : (!big, !big) -> !big
  func.return %z : !big
}

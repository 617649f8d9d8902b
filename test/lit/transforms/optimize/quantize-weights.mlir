// RUN: ge-opt %s --split-input-file --quantize-weights='bits=8 block=16' --dce --verify-numerics --remarks --verify-diagnostics | filecheck %s

!x = tensor<3x32xf32>
!w = tensor<32x2xf32>
!y = tensor<3x2xf32>

// CHECK-LABEL: @with_a_bias
// CHECK: ge.MatMulNBits(%x, {{.*}} {K = 32 : i64, N = 2 : i64, bits = 8 : i64, block_size = 16 : i64}
// CHECK-SAME: tensor<2x2x16xui8>, tensor<2x2xf32>)
// CHECK-NEXT: ge.Add({{.*}}, %bias)
// expected-note @below {{quantised the weights of 1 matmul to 8 bits, from 128 bytes to 80 bytes, which saves 48 bytes}}
// expected-note @below {{on made-up inputs, the output 'output0' changes by 0.00% of its norm}}
module {
  func.func @with_a_bias(%x: !x, %bias: tensor<2xf32>) -> !y {
    %halves = ge.Const dense<0.5> : tensor<32x2xf16>
    %w = ge.Cast(%halves) {dst_type = 0} : (tensor<32x2xf16>) -> !w
    %y = ge.MatMulV2(%x, %w, %bias) : (!x, !w, tensor<2xf32>) -> !y
    func.return %y : !y
  }
}

// -----

!x = tensor<3x16xf32>
!w = tensor<5x16xf32>

// CHECK-LABEL: @tied_embedding
// CHECK-NOT: tensor<5x16xf32>
// CHECK: ge.GatherBlockQuantized
// CHECK: ge.MatMulNBits
// expected-note @below {{quantised the weights of 1 matmul}}
// expected-note @below {{changes by}}
module {
  func.func @tied_embedding(%ids: tensor<3xi64>) -> tensor<3x5xf32> {
    %w = ge.Const dense<0.5> : !w
    %x = ge.Gather(%w, %ids) : (!w, tensor<3xi64>) -> !x
    %y = ge.MatMulV2(%x, %w) {transpose_x2 = true} : (!x, !w) -> tensor<3x5xf32>
    func.return %y : tensor<3x5xf32>
  }
}

// -----

!m = tensor<16x16xf32>
!wide = tensor<16x16xf64>
!small = tensor<2x2xf32>

// CHECK-LABEL: @all_stay
// CHECK-NOT: ge.MatMulNBits
// expected-warning @below {{no matmul has weights to quantise; 5 stayed as floats, and --remarks says why}}
module {
  func.func @all_stay(%x: !m, %d: !wide, %t: !small) -> (!m, !m, !m, !wide, !small) {
    // expected-remark @below {{the weights are not quantised: another op would still need them as they are}}
    %shared = ge.Const dense<0.5> : !m
    %0 = ge.MatMulV2(%x, %shared) : (!m, !m) -> !m
    %1 = ge.Add(%x, %shared) : (!m, !m) -> !m
    // expected-remark @below {{they are not all finite}}
    %infinite = ge.Const dense<0x7F800000> : !m
    %product = ge.MatMulV2(%x, %infinite) : (!m, !m) -> !m
    // expected-remark @below {{MatMulNBits takes only one matrix, on the right}}
    %left = ge.Const dense<0.25> : !m
    %2 = ge.MatMulV2(%left, %product) : (!m, !m) -> !m
    // expected-remark @below {{onnxruntime has no such product of f64}}
    %doubles = ge.Const dense<0.5> : !wide
    %3 = ge.MatMulV2(%d, %doubles) : (!wide, !wide) -> !wide
    // expected-remark @below {{blocks of 16 would be no smaller}}
    %few = ge.Const dense<0.5> : !small
    %4 = ge.MatMulV2(%t, %few) : (!small, !small) -> !small
    func.return %0, %1, %2, %3, %4 : !m, !m, !m, !wide, !small
  }
}

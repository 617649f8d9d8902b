// RUN: ge-opt %s --form-gemm --split-input-file --verify-numerics --remarks --verify-diagnostics | filecheck %s

!m = tensor<2x2xf32>
!batch = tensor<3x2x2xf32>

// CHECK-LABEL: @matrices
// CHECK-NEXT: %p = ge.MatMulV2(%a, %b) {transpose_x2 = true}
// CHECK-NEXT: ge.Add(%c, %p)
func.func @matrices(%a: !m, %b: !m, %c: tensor<2xf32>) -> !m {
  %perm = ge.Const dense<[1, 0]> : tensor<2xi32>
  %t = ge.Transpose(%b, %perm) : (!m, tensor<2xi32>) -> !m
  %p = ge.BatchMatMulV2(%a, %t) : (!m, !m) -> !m
  %y = ge.Add(%c, %p) : (tensor<2xf32>, !m) -> !m
  func.return %y : !m
}

// CHECK-LABEL: @not_gemms
// CHECK-NOT: ge.MatMulV2
func.func @not_gemms(%a: !m, %many: !batch) -> (!batch, !batch) {
  // expected-remark @below {{its operands are not matrices of floats}}
  %p = ge.BatchMatMulV2(%many, %a) : (!batch, !m) -> !batch
  %y = ge.Add(%p, %a) : (!batch, !m) -> !batch
  // expected-remark @below {{the Add may broadcast the product}}
  %q = ge.BatchMatMulV2(%a, %a) : (!m, !m) -> !m
  %z = ge.Add(%q, %many) : (!m, !batch) -> !batch
  func.return %y, %z : !batch, !batch
}

// -----

!m = tensor<2x2xf32>

// CHECK-LABEL: @an_older_opset
// CHECK-NEXT: ge.TransposeD
module attributes {onnx.opset = 9} {
  func.func @an_older_opset(%a: !m) -> !m {
    %t = ge.TransposeD(%a) {perm = [1, 0]} : (!m) -> !m
    // expected-remark @below {{Gemm without a bias needs opset 11, and the model has 9}}
    %y = ge.BatchMatMulV2(%a, %t) : (!m, !m) -> !m
    func.return %y : !m
  }
}

// -----

!m = tensor<2x2xf32>

// CHECK-LABEL: @quantized
// CHECK-NOT: ge.MatMulV2
// CHECK: ge.TransposeD
// CHECK-NOT: ge.MatMulV2
func.func @quantized(%a: !m, %codes: tensor<2x2xi8>) -> (!m, !m) {
  %scale = ge.Const dense<0.5> : tensor<f32>
  %bias = ge.Const dense<1.0> : tensor<2xf32>
  %w = ge.DequantizeLinear(%codes, %scale) : (tensor<2x2xi8>, tensor<f32>) -> !m
  // expected-remark @below {{no Gemm is formed: runtimes fuse a quantised MatMul more readily}}
  %p = ge.BatchMatMulV2(%a, %w) : (!m, !m) -> !m
  %y = ge.Add(%p, %bias) : (!m, tensor<2xf32>) -> !m
  %t = ge.TransposeD(%w) {perm = [1, 0]} : (!m) -> !m
  // expected-remark @below {{the Transpose stays: runtimes fuse a quantised MatMul more readily}}
  %z = ge.BatchMatMulV2(%a, %t) : (!m, !m) -> !m
  func.return %y, %z : !m, !m
}

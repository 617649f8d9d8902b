// RUN: ge-opt %s --recognize-gelu --split-input-file --verify-numerics --remarks --verify-diagnostics | filecheck %s
// RUN: ge-opt %s --recognize-gelu=any-opset=true --split-input-file | filecheck %s --check-prefix=ANY

!t = tensor<?x8xf32>
!s = tensor<f32>

// CHECK-LABEL: @tanh
// CHECK-NEXT: %y = ge.GeluV2(%x) {approximate = "tanh"}
// CHECK-NEXT: func.return %y
func.func @tanh(%x: !t) -> !t {
  %one = ge.Const dense<1.0> : !s
  %square = ge.Mul(%x, %x) : (!t, !t) -> !t
  %a = ge.Muls(%square) {value = 0.044715 : f32} : (!t) -> !t
  %b = ge.Add(%one, %a) : (!s, !t) -> !t
  %c = ge.Muls(%x) {value = 0.7978845608 : f32} : (!t) -> !t
  %d = ge.Mul(%c, %b) : (!t, !t) -> !t
  %e = ge.Tanh(%d) : (!t) -> !t
  %f = ge.Add(%e, %one) : (!t, !s) -> !t
  %half = ge.Muls(%x) {value = 0.5 : f32} : (!t) -> !t
  %y = ge.Mul(%half, %f) : (!t, !t) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @erf
// CHECK-NEXT: %y = ge.GeluV2(%x) :
func.func @erf(%x: !t) -> !t {
  %one = ge.Const dense<1.0> : !s
  %root = ge.Const dense<1.4142135> : !s
  %a = ge.Div(%x, %root) : (!t, !s) -> !t
  %b = ge.Erf(%a) : (!t) -> !t
  %c = ge.Add(%b, %one) : (!t, !s) -> !t
  %d = ge.Mul(%x, %c) : (!t, !t) -> !t
  %y = ge.Muls(%d) {value = 0.5 : f32} : (!t) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @another_constant_or_another_tensor
// CHECK-NOT: ge.GeluV2
// CHECK: func.return
func.func @another_constant_or_another_tensor(%x: tensor<8xf32>, %z: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %one = ge.Const dense<1.0> : !s
  %a = ge.Muls(%x) {value = 0.707 : f32} : (tensor<8xf32>) -> tensor<8xf32>
  %b = ge.Erf(%a) : (tensor<8xf32>) -> tensor<8xf32>
  %c = ge.Add(%b, %one) : (tensor<8xf32>, !s) -> tensor<8xf32>
  %d = ge.Mul(%x, %c) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %y = ge.Muls(%d) {value = 0.5 : f32} : (tensor<8xf32>) -> tensor<8xf32>
  %e = ge.Muls(%x) {value = 0.70710678 : f32} : (tensor<8xf32>) -> tensor<8xf32>
  %f = ge.Erf(%e) : (tensor<8xf32>) -> tensor<8xf32>
  %g = ge.Add(%f, %one) : (tensor<8xf32>, !s) -> tensor<8xf32>
  %h = ge.Mul(%z, %g) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %gated = ge.Muls(%h) {value = 0.5 : f32} : (tensor<8xf32>) -> tensor<8xf32>
  func.return %y, %gated : tensor<8xf32>, tensor<8xf32>
}

// -----

!t = tensor<8xf32>

// CHECK-LABEL: @an_older_opset
// CHECK: ge.Erf
// ANY-LABEL: @an_older_opset
// ANY-NEXT: ge.GeluV2
module attributes {onnx.opset = 17} {
  func.func @an_older_opset(%x: !t) -> !t {
    %half = ge.Const dense<0.5> : tensor<1xf32>
    %a = ge.Muls(%x) {value = 0.70710678 : f32} : (!t) -> !t
    // expected-remark @below {{Gelu needs opset 20, and the model has 17}}
    %b = ge.Erf(%a) : (!t) -> !t
    %c = ge.Mul(%b, %half) : (!t, tensor<1xf32>) -> !t
    %d = ge.Add(%c, %half) : (!t, tensor<1xf32>) -> !t
    %y = ge.Mul(%x, %d) : (!t, !t) -> !t
    func.return %y : !t
  }
}

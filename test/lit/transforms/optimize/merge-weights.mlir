// RUN: ge-opt %s --merge-weights --verify-numerics | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @same_type_and_bytes
// CHECK: func.return %a, %a, %minus, %square
func.func @same_type_and_bytes() -> (!t, !t, !t, tensor<2x2xf32>) {
  %a = ge.Const dense<0.0> : !t {ge.name = "a"}
  %b = ge.Const dense<0.0> : !t {ge.name = "b"}
  %minus = ge.Const dense<-0.0> : !t
  %square = ge.Const dense<0.0> : tensor<2x2xf32>
  func.return %a, %b, %minus, %square : !t, !t, !t, tensor<2x2xf32>
}

// CHECK-LABEL: @unknown_bytes_stay_apart
// CHECK: func.return %a, %b
func.func @unknown_bytes_stay_apart() -> (!t, !t) {
  %a = ge.Const #ge.weight<unsaved, size = 16> : !t
  %b = ge.Const #ge.weight<unsaved, size = 16> : !t
  func.return %a, %b : !t, !t
}

// RUN: ge-opt %s --widen-halves --dce --split-input-file | filecheck %s

!h = tensor<4x4xf16>
module attributes {onnx.opset = 21} {
  // CHECK-LABEL: @a_run
  // CHECK: ge.Square{{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: ge.Sqrt{{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: ge.Cast{{.*}} -> tensor<4x4xf16>
  func.func @a_run(%x: !h) -> !h {
    %a = ge.Square(%x) : (!h) -> !h
    %y = ge.Sqrt(%a) : (!h) -> !h
    func.return %y : !h
  }

  // CHECK-LABEL: @products
  // CHECK-NEXT: ge.MatMulV2(%x, %x) {ge.unrounded}
  // CHECK-NEXT: ge.Cast{{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: ge.Tanh
  // CHECK-NEXT: ge.Cast(%x){{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: ge.MatMulV2{{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: ge.Cast{{.*}} -> tensor<4x4xf16>
  func.func @products(%x: !h) -> !h {
    %a = ge.MatMulV2(%x, %x) : (!h, !h) -> !h
    %b = ge.Tanh(%a) : (!h) -> !h
    %y = ge.MatMulV2(%b, %x) : (!h, !h) -> !h
    func.return %y : !h
  }

  // CHECK-LABEL: @one_op_between_moves_stays
  // CHECK-NOT: ge.Cast
  // CHECK: func.return
  func.func @one_op_between_moves_stays(%x: !h) -> !h {
    %a = ge.TransposeD(%x) {perm = [1, 0]} : (!h) -> !h
    %b = ge.Tanh(%a) : (!h) -> !h
    %y = ge.TransposeD(%b) {perm = [1, 0]} : (!h) -> !h
    func.return %y : !h
  }
}

// -----

// CHECK-LABEL: @not_from_onnx
// CHECK-NOT: ge.Cast
func.func @not_from_onnx(%x: tensor<4xf16>) -> tensor<4xf16> {
  %a = ge.Square(%x) : (tensor<4xf16>) -> tensor<4xf16>
  %y = ge.Sqrt(%a) : (tensor<4xf16>) -> tensor<4xf16>
  func.return %y : tensor<4xf16>
}

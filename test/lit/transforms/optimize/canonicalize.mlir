// RUN: ge-opt %s --canonicalize | filecheck %s

// CHECK-LABEL: func.func @folds(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2x3xf32>) -> tensor<2x3xf32> {
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = ge.Relu(%[[X]]) : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<2x3xf32>
// CHECK-NEXT: }
func.func @folds(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %one = ge.Const dense<0.5> : tensor<f32>
  %sum = ge.Add(%one, %one) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %same = ge.Mul(%x, %sum) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %a = ge.TransposeD(%same) {perm = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %b = ge.TransposeD(%a) {perm = [1, 0]} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %dead = ge.Exp(%b) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = ge.Relu(%b) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @beside_another_dialect(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2xf32>, %[[N:[^ ,:)]+]]: i32) -> (tensor<2xf32>, i32) {
// CHECK-NEXT: %[[Z:[^ ,:)]+]] = ge.Neg(%[[X]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: func.return %[[Z]], %[[N]] : tensor<2xf32>, i32
// CHECK-NEXT: }
func.func @beside_another_dialect(%x: tensor<2xf32>, %n: i32) -> (tensor<2xf32>, i32) {
  %zero = arith.constant 0 : i32
  %m = arith.addi %n, %zero : i32
  %y = ge.Identity(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = ge.Neg(%y) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %z, %m : tensor<2xf32>, i32
}

// A check may fail, and forming a Gemm is an optimisation.
// CHECK-LABEL: func.func @unchanged(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2x2xf32>, %[[B:[^ ,:)]+]]: tensor<2xf32>, %[[OK:[^ ,:)]+]]: tensor<i1>) -> tensor<2x2xf32> {
// CHECK-NEXT: %[[C:[^ ,:)]+]] = ge.Check(%[[OK]]) : (tensor<i1>) -> tensor<i1>
// CHECK-NEXT: %[[P:[^ ,:)]+]] = ge.MatMulV2(%[[X]], %[[X]]) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = ge.Add(%[[P]], %[[B]]) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<2x2xf32>
// CHECK-NEXT: }
func.func @unchanged(%x: tensor<2x2xf32>, %b: tensor<2xf32>, %ok: tensor<i1>) -> tensor<2x2xf32> {
  %c = ge.Check(%ok) : (tensor<i1>) -> tensor<i1>
  %p = ge.MatMulV2(%x, %x) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = ge.Add(%p, %b) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

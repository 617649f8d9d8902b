// RUN: ge-opt %s --import-like-torchair | filecheck %s

// CHECK-LABEL: @a_product_has_no_flags
// CHECK: %[[B:.*]] = ge.Transpose(%b,
// CHECK: ge.MatMul(%a, %[[B]]) :
func.func @a_product_has_no_flags(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %y = ge.MatMulV2(%a, %b) {transpose_x2 = true} : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @others
// CHECK: ge.BatchMatMul(%a, %a)
// CHECK: ge.RealDiv(
// CHECK: ge.ConcatV2(
func.func @others(%a: tensor<2x3x3xf32>) -> tensor<4x3x3xf32> {
  %p = ge.BatchMatMulV2(%a, %a) : (tensor<2x3x3xf32>, tensor<2x3x3xf32>) -> tensor<2x3x3xf32>
  %q = ge.Div(%p, %a) : (tensor<2x3x3xf32>, tensor<2x3x3xf32>) -> tensor<2x3x3xf32>
  %y = ge.ConcatD(%p, %q) {concat_dim = 0, N = 2} : (tensor<2x3x3xf32>, tensor<2x3x3xf32>) -> tensor<4x3x3xf32>
  func.return %y : tensor<4x3x3xf32>
}

// CHECK-LABEL: @a_bias_and_integers_stay
// CHECK-NEXT: ge.BatchMatMulV2(%a, %a, %b)
// CHECK-NEXT: ge.Div(
func.func @a_bias_and_integers_stay(%a: tensor<2x3x3xi32>, %b: tensor<3xi32>) -> tensor<2x3x3xi32> {
  %p = ge.BatchMatMulV2(%a, %a, %b) : (tensor<2x3x3xi32>, tensor<2x3x3xi32>, tensor<3xi32>) -> tensor<2x3x3xi32>
  %y = ge.Div(%p, %a) : (tensor<2x3x3xi32>, tensor<2x3x3xi32>) -> tensor<2x3x3xi32>
  func.return %y : tensor<2x3x3xi32>
}

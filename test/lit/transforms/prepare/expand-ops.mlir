// RUN: ge-opt %s --expand-ops | filecheck %s

// All steps' inputs are multiplied at once, and only the rest goes step by step.
// CHECK-LABEL: @a_layer
// CHECK: ge.BatchMatMulV2
// CHECK: ge.recurrence({{.*}}cell = "gru"
// CHECK-NOT: ge.CommonGRU
func.func @a_layer(%x: tensor<?x1x2xf32>, %w: tensor<1x9x2xf32>, %r: tensor<1x9x3xf32>) -> tensor<?x1x1x3xf32> {
  %y = ge.CommonGRU(%x, %w, %r) {hidden_size = 3} : (tensor<?x1x2xf32>, tensor<1x9x2xf32>, tensor<1x9x3xf32>) -> tensor<?x1x1x3xf32>
  func.return %y : tensor<?x1x1x3xf32>
}

// CHECK-LABEL: @top_k
// CHECK: %[[PLACES:.*]] = ge.top_indices(%x,
// CHECK: ge.GatherElements(%x, %[[PLACES]])
func.func @top_k(%x: tensor<?x5xf32>) -> tensor<?x2xf32> {
  %k = ge.Const dense<2> : tensor<i32>
  %y, %i = ge.TopKV2(%x, %k) : (tensor<?x5xf32>, tensor<i32>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
  func.return %y : tensor<?x2xf32>
}

// CHECK-LABEL: @hardmax
// CHECK: ge.ArgMaxV2
// CHECK: ge.Equal
func.func @hardmax(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %y = ge.Hardmax(%x) : (tensor<2x5xf32>) -> tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}

// CHECK-LABEL: @hardmax_of_nothing
// CHECK-NEXT: func.return %x
func.func @hardmax_of_nothing(%x: tensor<?x0xf32>) -> tensor<?x0xf32> {
  %y = ge.Hardmax(%x) : (tensor<?x0xf32>) -> tensor<?x0xf32>
  func.return %y : tensor<?x0xf32>
}

// CHECK-LABEL: @a_diagonal
// CHECK: ge.GatherV2
// CHECK: ge.Einsum({{.*}}"i->"
func.func @a_diagonal(%x: tensor<3x3xf32>) -> tensor<f32> {
  %y = ge.Einsum(%x) {equation = "ii->", N = 1} : (tensor<3x3xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// Without a rank there is nothing to expand, and a constant diagonal has a kernel already.
// CHECK-LABEL: @unchanged
// CHECK-NEXT: ge.Hardmax
// CHECK-NEXT: ge.Const
// CHECK-NEXT: ge.Trilu
// CHECK-NEXT: func.return
func.func @unchanged(%x: tensor<*xf32>, %m: tensor<3x3xf32>) -> (tensor<*xf32>, tensor<3x3xf32>) {
  %y = ge.Hardmax(%x) : (tensor<*xf32>) -> tensor<*xf32>
  %k = ge.Const dense<1> : tensor<i64>
  %z = ge.Trilu(%m, %k) : (tensor<3x3xf32>, tensor<i64>) -> tensor<3x3xf32>
  func.return %y, %z : tensor<*xf32>, tensor<3x3xf32>
}

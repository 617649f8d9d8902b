// RUN: ge-opt %s --decompose --verify-numerics | filecheck %s

!t = tensor<4x6xf32>

// CHECK-LABEL: @main
// CHECK-NOT: {{ge.SplitD|ge.Einsum|ge.Pow}}
// CHECK: ge.StridedSlice
// CHECK: ge.StridedSlice
// CHECK: ge.BatchMatMulV2
// CHECK: ge.Square
// A diagonal is left to NumPy.
// CHECK-NEXT: ge.Einsum{{.*}}"ii->i"
func.func @main(%x: !t) -> tensor<4xf32> {
  %two = ge.Const dense<2.0> : tensor<f32>
  %a, %b = ge.SplitD(%x) {split_dim = 1, num_split = 2} : (!t) -> (tensor<4x3xf32>, tensor<4x3xf32>)
  %0 = ge.Einsum(%a, %b) {equation = "ik,jk->ij"} : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x4xf32>
  %1 = ge.Pow(%0, %two) : (tensor<4x4xf32>, tensor<f32>) -> tensor<4x4xf32>
  %2 = ge.Einsum(%1) {equation = "ii->i"} : (tensor<4x4xf32>) -> tensor<4xf32>
  func.return %2 : tensor<4xf32>
}

// CHECK-LABEL: @dynamic_shapes_are_left
// CHECK-NEXT: ge.Pack
func.func @dynamic_shapes_are_left(%x: tensor<?xf32>) -> tensor<2x?xf32> {
  %0 = ge.Pack(%x, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<2x?xf32>
  func.return %0 : tensor<2x?xf32>
}

// CHECK-LABEL: @log_of_sum
// CHECK-NEXT: ge.Const
// CHECK-NEXT: ge.ReduceLogSum
// The sum is wanted too, so it stays.
// CHECK-NEXT: ge.ReduceSum
// CHECK-NEXT: ge.Log
func.func @log_of_sum(%x: !t, %y: !t) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %axes = ge.Const dense<1> : tensor<1xi32>
  %0 = ge.ReduceSum(%x, %axes) : (!t, tensor<1xi32>) -> tensor<4xf32>
  %1 = ge.Log(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = ge.ReduceSum(%y, %axes) : (!t, tensor<1xi32>) -> tensor<4xf32>
  %3 = ge.Log(%2) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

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

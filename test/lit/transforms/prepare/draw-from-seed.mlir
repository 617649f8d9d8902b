// RUN: ge-opt %s --draw-from-seed --draw-from-seed --split-input-file | filecheck %s

// The seed is added once, however often the pass runs.
// CHECK-LABEL: func.func @main(%x: tensor<3xf32>, %{{[^:]*}}: tensor<ui64> {{[{][^%]*}}"<seed>"{{[^%]*$}}
// CHECK-NOT: ge.Random
// CHECK: ge.BitwiseXor
// CHECK-NOT: ge.Random
// CHECK: func.return
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = ge.RandomUniformLike(%x) : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// CHECK-LABEL: func.func @main(%x: tensor<3xf32>) -> tensor<3xf32>
// CHECK-NEXT: ge.Neg
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = ge.Neg(%x) : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

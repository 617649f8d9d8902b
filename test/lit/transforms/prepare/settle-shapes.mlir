// RUN: ge-opt %s --split-input-file --settle-shapes | filecheck %s

// CHECK-LABEL: @known
// CHECK-NOT: ge.Shape
// CHECK: ge.Reshape{{.*}} -> tensor<3x2xf32>
func.func @known(%x: tensor<6xf32>, %like: tensor<3x2xf32>) -> tensor<?x?xf32> {
  %shape = ge.Shape(%like) : (tensor<3x2xf32>) -> tensor<2xi32>
  %y = ge.Reshape(%x, %shape) : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

// -----

// CHECK-LABEL: @open
// CHECK-NEXT: ge.Reshape(%x, %shape){{.*}} -> tensor<?x?xf32>
func.func @open(%x: tensor<6xf32>, %shape: tensor<2xi32>) -> tensor<?x?xf32> {
  %y = ge.Reshape(%x, %shape) : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

// -----

// As [-1, 2], the shape would also take an x whose rows are not as many as those of `like`.
// CHECK-LABEL: @still_checked
// CHECK: ge.Reshape(%x, %shape)
func.func @still_checked(%x: tensor<?x2xf32>, %like: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %shape = ge.Shape(%like) : (tensor<?x2xf32>) -> tensor<2xi32>
  %y = ge.Reshape(%x, %shape) : (tensor<?x2xf32>, tensor<2xi32>) -> tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}

// RUN: ge-opt %s --split-input-file --decompose --fuse-groups | filecheck %s

!half = tensor<4x3xf32>

// Equal pieces are cut outside their groups, which are then equal too.
// CHECK-LABEL: @equal
// CHECK: ge.{{.*}}Slice{{.*}}(%x,
// CHECK-NEXT: ge.fusion_group
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<4x3xf32>)
// CHECK-NEXT: ge.SoftmaxV2
// CHECK: ge.{{.*}}Slice{{.*}}(%x,
// CHECK-NEXT: ge.fusion_group
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<4x3xf32>)
// CHECK-NEXT: ge.SoftmaxV2
func.func @equal(%x: tensor<4x6xf32>) -> (!half, !half) {
  %0, %1 = ge.SplitD(%x) {split_dim = 1, num_split = 2} : (tensor<4x6xf32>) -> (!half, !half)
  %a = ge.SoftmaxV2(%0) : (!half) -> !half
  %b = ge.SoftmaxV2(%1) : (!half) -> !half
  func.return %a, %b : !half, !half
}

// -----

// Unequal ones could share nothing, so each stays in its group.
// CHECK-LABEL: @unequal
// CHECK-NEXT: ge.fusion_group(%x)
// CHECK: Slice
// CHECK: ge.fusion_group(%x)
// CHECK: Slice
func.func @unequal(%x: tensor<4x6xf32>) -> (tensor<4x2xf32>, tensor<4x4xf32>) {
  %0, %1 = ge.SplitVD(%x) {size_splits = [2, 4], split_dim = 1, num_split = 2} : (tensor<4x6xf32>) -> (tensor<4x2xf32>, tensor<4x4xf32>)
  %a = ge.SoftmaxV2(%0) : (tensor<4x2xf32>) -> tensor<4x2xf32>
  %b = ge.SoftmaxV2(%1) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  func.return %a, %b : tensor<4x2xf32>, tensor<4x4xf32>
}

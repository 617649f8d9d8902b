// Each stage shows the sizes, and the next stage starts from its text.
// RUN: ge-opt %s --bind-sizes -o %t.bound.mlir
// RUN: ge-opt %t.bound.mlir --fuse-groups -o %t.fused.mlir && filecheck %s --check-prefix=FUSED < %t.fused.mlir
// RUN: ge-opt %t.fused.mlir --lower-groups=target=cpu:avx2 -o %t.lowered.mlir && filecheck %s --check-prefix=KERNEL < %t.lowered.mlir
// RUN: ge-opt %t.lowered.mlir --build-instructions -o %t.program.mlir && filecheck %s --check-prefix=PROGRAM < %t.program.mlir
// RUN: ge-opt %t.program.mlir --mlir-print-op-generic | ge-opt | filecheck %s --check-prefix=PROGRAM

// A group has variables of its own, so groups of the same form are equal whatever their sizes.
// FUSED: ge.SoftmaxV2{{.*}} -> tensor<?x4xf32, #ge.sizes<"s0">>
// FUSED: sizes = ["s0 = depth"]
// FUSED: ge.require_sizes() {left = "k", relation = "equal", right = "depth"
// FUSED: ge.SoftmaxV2{{.*}} -> tensor<?x4xf32, #ge.sizes<"s0">>
// FUSED: sizes = ["s0 = m"]

// KERNEL: func.func @softmaxv2_
// KERNEL-SAME: %in0: memref<?xf32>
// KERNEL-SAME: %sizes: memref<1xi64> {ge.sizes = ["s0"]}
// KERNEL-SAME: ge.work_items = "{{.*}}s0{{.*}}"
// KERNEL: memref.load %sizes
// KERNEL-NOT: func.func @softmaxv2_

// PROGRAM: ge.buffer "input"[0] at 0 for "k*m" : memref<?xf32>
// PROGRAM: ge.buffer "arena"[0] at 0 for "4*m" : memref<?xf32>
// PROGRAM: ge.plan {
// PROGRAM-NEXT: ge.require_sizes
// PROGRAM-NEXT: ge.allocate "output"[0] as ["m", "4"]
// PROGRAM-NEXT: ge.allocate "output"[1] as ["depth", "4"]
// PROGRAM-NEXT: ge.allocate "arena"[0]
// PROGRAM: ge.launch @[[SOFTMAX:softmaxv2_[0-9a-f]+]]{{.*}} sizes = ["s0 = depth"]
// PROGRAM: ge.launch @[[SOFTMAX]]{{.*}} sizes = ["s0 = m"]
func.func @main(%x: tensor<?x?xf32> {ge.dims = ["m", "k"]}, %w: tensor<?x4xf32> {ge.dims = ["depth", ""]}) -> (tensor<?x4xf32>, tensor<?x4xf32>) {
  %b = ge.SoftmaxV2(%w) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  %p = ge.MatMulV2(%x, %w) : (tensor<?x?xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %a = ge.SoftmaxV2(%p) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  func.return %a, %b : tensor<?x4xf32>, tensor<?x4xf32>
}

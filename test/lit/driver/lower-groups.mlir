// RUN: ge-opt %s --fuse-groups --lower-groups=target=cpu:avx2 -o %t && filecheck %s < %t
// RUN: ge-opt %t --lower-groups=target=cpu:avx2 -o %t.again && diff %t.again %t
// RUN: ge-opt %t --build-instructions | ge-opt | filecheck %s --check-prefix=PROGRAM

!t = tensor<3x7xf32>

// Equal groups share a kernel, and a group without one is left as it is.
// CHECK: kernel = "[[KERNEL:add_relu_[0-9a-f]+]]"
// CHECK: kernel = "[[KERNEL]]"
// CHECK: ge.Hardmax
// CHECK-NOT: kernel =

// The 21 elements are one run: two whole vectors, and five more.
// CHECK: func.func @[[KERNEL]](%in0: memref<21xf32> {ge.operand = 0 : i64}
// CHECK-DAG: arith.addf {{.*}} : vector<8xf32>
// CHECK-DAG: arith.addf {{.*}} : vector<5xf32>
// CHECK-NOT: func.func

// PROGRAM: ge.program @main : {{.*}}arena_size = 128
// PROGRAM: [[A:%[0-9]+]] = ge.buffer "input"[0] at 0 : memref<21xf32>
// PROGRAM: [[FIRST:%[0-9]+]] = ge.buffer "output"[0] at 0
// PROGRAM: [[INNER:%[0-9]+]] = ge.buffer "arena" at 0
// PROGRAM: ge.launch @add_relu_{{.*}}[[FIRST]])
// PROGRAM-NEXT: ge.launch @add_relu_{{.*}}[[INNER]])
// PROGRAM-NEXT: ge.launch @numpy_step_2([[INNER]], {{.*}}numpy
// PROGRAM-NEXT: memref.copy{{.*}}[[A]]
// PROGRAM: func.func private @numpy_step_2
func.func @main(%a: !t, %b: !t) -> (!t, !t, !t) {
  %0 = ge.Add(%a, %b) : (!t, !t) -> !t
  %1 = ge.Relu(%0) : (!t) -> !t
  %2 = ge.Add(%1, %b) : (!t, !t) -> !t
  %3 = ge.Relu(%2) : (!t) -> !t
  %4 = ge.Hardmax(%3) : (!t) -> !t
  func.return %1, %4, %a : !t, !t, !t
}

// RUN: ge-opt %s --fuse-groups -o %t && filecheck %s < %t
// RUN: ge-opt %t --fuse-groups -o %t.again && diff %t.again %t

!t = tensor<8x8xf32>
!row = tensor<8xf32>

// CHECK-LABEL: @prologue_and_epilogue
// CHECK-NEXT: ge.fusion_group
// CHECK: ge.Abs
// CHECK-NEXT: ge.MatMulV2
// CHECK-NEXT: ge.Add
// CHECK-NEXT: ge.Sigmoid
// CHECK-NEXT: ge.Mul
// CHECK-NEXT: ge.yield
// CHECK-NOT: ge.fusion_group
func.func @prologue_and_epilogue(%x: !t, %w: !t, %b: !row) -> !t {
  %0 = ge.Abs(%x) : (!t) -> !t
  %1 = ge.MatMulV2(%0, %w) : (!t, !t) -> !t
  %2 = ge.Add(%1, %b) : (!t, !row) -> !t
  %3 = ge.Sigmoid(%2) : (!t) -> !t
  %4 = ge.Mul(%2, %3) : (!t, !t) -> !t
  func.return %4 : !t
}

// The Add must not join the first product: the path through the second would close a cycle.
// CHECK-LABEL: @no_cycle
// CHECK: ge.MatMulV2
// CHECK-NEXT: ge.yield
// CHECK: ge.MatMulV2
// CHECK-NEXT: ge.Add
// CHECK-NEXT: ge.yield
func.func @no_cycle(%x: !t, %w: !t) -> !t {
  %0 = ge.MatMulV2(%x, %w) : (!t, !t) -> !t
  %1 = ge.MatMulV2(%0, %w) : (!t, !t) -> !t
  %2 = ge.Add(%0, %1) : (!t, !t) -> !t
  func.return %2 : !t
}

// CHECK-LABEL: @reduction_takes_its_producers
// CHECK: ge.Transpose
// CHECK-NEXT: ge.Exp
// CHECK-NEXT: ge.ReduceSum
// CHECK-NEXT: ge.Sqrt
// CHECK-NEXT: ge.yield
func.func @reduction_takes_its_producers(%x: !t) -> !row {
  %perm = ge.Const dense<[1, 0]> : tensor<2xi32>
  %axis = ge.Const dense<1> : tensor<i32>
  %0 = ge.Transpose(%x, %perm) : (!t, tensor<2xi32>) -> !t
  %1 = ge.Exp(%0) : (!t) -> !t
  %2 = ge.ReduceSum(%1, %axis) : (!t, tensor<i32>) -> !row
  %3 = ge.Sqrt(%2) : (!row) -> !row
  func.return %3 : !row
}

// CHECK-LABEL: @arithmetic_is_not_repeated
// CHECK: ge.Exp
// CHECK-NEXT: ge.yield
// CHECK: ge.Add
// CHECK-NEXT: ge.yield
func.func @arithmetic_is_not_repeated(%x: !t, %b: !row) -> !t {
  %0 = ge.Exp(%b) : (!row) -> !row
  %1 = ge.Add(%x, %0) : (!t, !row) -> !t
  func.return %1 : !t
}

// CHECK-LABEL: @a_view_is_no_group
// CHECK-NEXT: ge.Flatten(%x)
// CHECK-NEXT: func.return
func.func @a_view_is_no_group(%x: !t) -> tensor<1x64xf32> {
  %0 = ge.Flatten(%x) {axis = 0} : (!t) -> tensor<1x64xf32>
  func.return %0 : tensor<1x64xf32>
}

// A producer writes its slice. An argument, and a value that already has a place, are copied.
// CHECK-LABEL: @concat_in_place
// CHECK: ge.Relu
// CHECK: strides = {{.*}}[24, 1]]
// CHECK: ge.TensorMove
// CHECK: ge.TensorMove
// CHECK: strides = {{.*}}[24, 1], [24, 1]]
// CHECK-NEXT: ge.ConcatD
// CHECK-NEXT: func.return
func.func @concat_in_place(%x: !t) -> tensor<8x24xf32> {
  %0 = ge.Relu(%x) : (!t) -> !t
  %1 = ge.ConcatD(%0, %x, %0) {concat_dim = 1} : (!t, !t, !t) -> tensor<8x24xf32>
  func.return %1 : tensor<8x24xf32>
}

// CHECK-LABEL: @an_op_without_a_kernel_stays_alone
// CHECK: ge.Relu
// CHECK-NEXT: ge.yield
// CHECK: ge.Hardmax
// CHECK-NEXT: ge.yield
// CHECK: ge.Neg
func.func @an_op_without_a_kernel_stays_alone(%x: !t) -> !t {
  %0 = ge.Relu(%x) : (!t) -> !t
  %1 = ge.Hardmax(%0) : (!t) -> !t
  %2 = ge.Neg(%1) : (!t) -> !t
  func.return %2 : !t
}

// RUN: ge-opt %s --fold-shapes --verify-numerics --remarks --verify-diagnostics | filecheck %s

!t = tensor<?x?x6xf32>
!one = tensor<1xi64>

// CHECK-LABEL: @a_static_size_of_a_dynamic_tensor
// CHECK-NEXT: %n = ge.Const dense<6> : tensor<i64>
// CHECK-NEXT: func.return %n
func.func @a_static_size_of_a_dynamic_tensor(%x: !t) -> tensor<i64> {
  %last = ge.Const dense<-1> : tensor<i64>
  %s = ge.Shape(%x) {dtype = 9} : (!t) -> tensor<3xi64>
  %n = ge.Gather(%s, %last) {negative_index_support = true} : (tensor<3xi64>, tensor<i64>) -> tensor<i64>
  func.return %n : tensor<i64>
}

// CHECK-LABEL: @split_into_heads
// CHECK-NEXT: %[[SHAPE:.*]] = ge.Const dense<[0, 0, 3, 2]>
// CHECK-NEXT: %y = ge.Reshape(%x, %[[SHAPE]]) :
func.func @split_into_heads(%x: !t) -> tensor<?x?x?x?xf32> {
  %tail = ge.Const dense<[-1, 2]> : tensor<2xi64>
  %head = ge.Shape(%x) {dtype = 9, end = 2} : (!t) -> tensor<2xi64>
  %shape = ge.ConcatD(%head, %tail) {concat_dim = 0} : (tensor<2xi64>, tensor<2xi64>) -> tensor<4xi64>
  %y = ge.Reshape(%x, %shape) {allowzero = 1} : (!t, tensor<4xi64>) -> tensor<?x?x?x?xf32>
  func.return %y : tensor<?x?x?x?xf32>
}

// CHECK-LABEL: @swapped_sizes_stay_computed
// CHECK: ge.Reshape(%x, %shape)
func.func @swapped_sizes_stay_computed(%x: !t) -> !t {
  %order = ge.Const dense<[1, 0, 2]> : tensor<3xi64>
  %s = ge.Shape(%x) {dtype = 9} : (!t) -> tensor<3xi64>
  %shape = ge.Gather(%s, %order) : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi64>
  // expected-remark @below {{the shape stays computed}}
  %y = ge.Reshape(%x, %shape) : (!t, tensor<3xi64>) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @equal_sizes_are_measured_once
// CHECK-NOT: ge.Relu
// CHECK: func.return %a, %a, %other
func.func @equal_sizes_are_measured_once(%x: !t, %z: !t) -> (!one, !one, !one) {
  %a = ge.Shape(%x) {dtype = 9, end = 1} : (!t) -> !one
  %r = ge.Relu(%x) : (!t) -> !t
  %b = ge.Shape(%r) {dtype = 9, end = 1} : (!t) -> !one
  %other = ge.Shape(%z) {dtype = 9, end = 1} : (!t) -> !one
  func.return %a, %b, %other : !one, !one, !one
}

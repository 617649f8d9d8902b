// RUN: ge-opt %s --collapse-slices --verify-numerics --remarks --verify-diagnostics | filecheck %s

!one = tensor<1xi64>
!t = tensor<2x3xf32>
!wide = tensor<2x6xf32>

// CHECK-LABEL: @on_one_axis
// CHECK-NEXT: ge.Const dense<7>
// CHECK-NEXT: ge.Const dense<0>
// CHECK-NEXT: ge.Const dense<0>
// CHECK-NEXT: ge.Const dense<-2>
// CHECK-NEXT: %y = ge.StridedSliceV2(%x,
func.func @on_one_axis(%x: tensor<9xf32>) -> tensor<4xf32> {
  %one = ge.Const dense<1> : !one
  %two = ge.Const dense<2> : !one
  %end = ge.Const dense<99> : !one
  %back = ge.Const dense<-1> : !one
  %front = ge.Const dense<-99> : !one
  %odd = ge.StridedSlice(%x, %one, %end, %two) : (tensor<9xf32>, !one, !one, !one) -> tensor<4xf32>
  %y = ge.StridedSlice(%odd, %back, %front, %back) : (tensor<4xf32>, !one, !one, !one) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @on_dynamic_axes
// CHECK: %b = ge.StridedSliceV2(%x,
// CHECK: %c = ge.StridedSliceV2(%b,
func.func @on_dynamic_axes(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %zero = ge.Const dense<0> : !one
  %one = ge.Const dense<1> : !one
  %back = ge.Const dense<-1> : !one
  %a = ge.StridedSliceV2(%x, %zero, %back, %zero) : (tensor<?x?xf32>, !one, !one, !one) -> tensor<?x?xf32>
  %b = ge.StridedSliceV2(%a, %zero, %back, %one) : (tensor<?x?xf32>, !one, !one, !one) -> tensor<?x?xf32>
  // expected-remark @below {{axis 1 is known only at run time}}
  %c = ge.StridedSliceV2(%b, %zero, %back, %one) : (tensor<?x?xf32>, !one, !one, !one) -> tensor<?x?xf32>
  func.return %c : tensor<?x?xf32>
}

// CHECK-LABEL: @a_slice_that_is_one_input
// CHECK: func.return %b, %across
func.func @a_slice_that_is_one_input(%a: !t, %b: !t) -> (!t, !t) {
  %one = ge.Const dense<1> : !one
  %three = ge.Const dense<3> : !one
  %four = ge.Const dense<4> : !one
  %end = ge.Const dense<99> : !one
  %c = ge.ConcatD(%a, %b) {concat_dim = -1} : (!t, !t) -> !wide
  %right = ge.StridedSliceV2(%c, %three, %end, %one) : (!wide, !one, !one, !one) -> !t
  %across = ge.StridedSliceV2(%c, %one, %four, %one) : (!wide, !one, !one, !one) -> !t
  func.return %right, %across : !t, !t
}

// CHECK-LABEL: @pieces_put_back
// CHECK: func.return %x, %swapped, %x
func.func @pieces_put_back(%x: !wide) -> (!wide, !wide, !wide) {
  %zero = ge.Const dense<0> : !one
  %one = ge.Const dense<1> : !one
  %three = ge.Const dense<3> : !one
  %end = ge.Const dense<99> : !one
  %a, %b = ge.SplitD(%x) {split_dim = -1, num_split = 2} : (!wide) -> (!t, !t)
  %same = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %swapped = ge.ConcatD(%b, %a) {concat_dim = 1} : (!t, !t) -> !wide
  %left = ge.StridedSliceV2(%x, %zero, %three, %one) : (!wide, !one, !one, !one) -> !t
  %right = ge.StridedSliceV2(%x, %three, %end, %one) : (!wide, !one, !one, !one) -> !t
  %again = ge.ConcatD(%left, %right) {concat_dim = 1} : (!t, !t) -> !wide
  func.return %same, %swapped, %again : !wide, !wide, !wide
}

// CHECK-LABEL: @nested_and_empty
// CHECK-NEXT: %y = ge.ConcatD(%a, %a, %a) {concat_dim = -1
// CHECK-NEXT: %z = ge.ConcatD(%flat, %flat)
func.func @nested_and_empty(%a: !t, %thin: tensor<2x0xf32>, %flat: tensor<0x3xf32>) -> (tensor<2x9xf32>, tensor<0x6xf32>) {
  %inner = ge.ConcatD(%a, %thin, %a) {concat_dim = 1} : (!t, tensor<2x0xf32>, !t) -> !wide
  %y = ge.ConcatD(%inner, %a) {concat_dim = -1} : (!wide, !t) -> tensor<2x9xf32>
  %z = ge.ConcatD(%flat, %flat) {concat_dim = 1} : (tensor<0x3xf32>, tensor<0x3xf32>) -> tensor<0x6xf32>
  func.return %y, %z : tensor<2x9xf32>, tensor<0x6xf32>
}

// RUN: ge-opt %s --collapse-moves --verify-numerics --remarks --verify-diagnostics | filecheck %s

!t = tensor<2x3x4xf32>
!three = tensor<3xi64>

// CHECK-LABEL: @transposes
// CHECK: %[[PERM:.*]] = ge.Const dense<[2, 0, 1]>
// CHECK-NEXT: %b = ge.Transpose(%x, %[[PERM]])
// CHECK-NEXT: func.return %b, %x
func.func @transposes(%x: !t) -> (tensor<4x2x3xf32>, !t) {
  %p = ge.Const dense<[1, -1, 0]> : !three
  %a = ge.Transpose(%x, %p) : (!t, !three) -> tensor<3x4x2xf32>
  %b = ge.Transpose(%a, %p) : (tensor<3x4x2xf32>, !three) -> tensor<4x2x3xf32>
  %c = ge.Transpose(%b, %p) : (tensor<4x2x3xf32>, !three) -> !t
  func.return %b, %c : tensor<4x2x3xf32>, !t
}

// CHECK-LABEL: @a_zero_copies_from_the_reshape_before
// CHECK-NEXT: %[[SHAPE:.*]] = ge.Const dense<[4, 6]>
// CHECK-NEXT: %y = ge.Reshape(%x, %[[SHAPE]])
func.func @a_zero_copies_from_the_reshape_before(%x: !t) -> tensor<4x6xf32> {
  %first = ge.Const dense<[4, 3, 2]> : !three
  %second = ge.Const dense<[0, -1]> : tensor<2xi64>
  %a = ge.Reshape(%x, %first) : (!t, !three) -> tensor<4x3x2xf32>
  %y = ge.Reshape(%a, %second) : (tensor<4x3x2xf32>, tensor<2xi64>) -> tensor<4x6xf32>
  func.return %y : tensor<4x6xf32>
}

// CHECK-LABEL: @dynamic_unsqueezes
// CHECK-NEXT: %y = ge.Unsqueeze(%x) {axes = [0, 2]}
func.func @dynamic_unsqueezes(%x: tensor<?x?xf32>) -> tensor<1x?x1x?xf32> {
  %a = ge.Unsqueeze(%x) {axes = [1]} : (tensor<?x?xf32>) -> tensor<?x1x?xf32>
  %y = ge.Unsqueeze(%a) {axes = [0]} : (tensor<?x1x?xf32>) -> tensor<1x?x1x?xf32>
  func.return %y : tensor<1x?x1x?xf32>
}

// CHECK-LABEL: @dynamic_views_that_stay
// CHECK-NEXT: ge.Flatten
// CHECK-NEXT: ge.Unsqueeze
func.func @dynamic_views_that_stay(%x: tensor<?x?x?xf32>) -> tensor<1x?x?xf32> {
  %a = ge.Flatten(%x) : (tensor<?x?x?xf32>) -> tensor<?x?xf32>
  // expected-remark @below {{no one view gives these dynamic sizes}}
  %y = ge.Unsqueeze(%a) {axes = [0]} : (tensor<?x?xf32>) -> tensor<1x?x?xf32>
  func.return %y : tensor<1x?x?xf32>
}

// CHECK-LABEL: @transpose_between_a_merge_and_its_undoing
// CHECK: %[[PERM:.*]] = ge.Const dense<[2, 0, 1]>
// CHECK-NEXT: %y = ge.Transpose(%x, %[[PERM]])
// CHECK: %other = ge.Reshape
func.func @transpose_between_a_merge_and_its_undoing(%x: !t) -> (tensor<4x2x3xf32>, tensor<4x3x2xf32>) {
  %swap = ge.Const dense<[1, 0]> : tensor<2xi64>
  %undo = ge.Const dense<[4, 2, 3]> : !three
  %redo = ge.Const dense<[4, 3, 2]> : !three
  %a = ge.Flatten(%x) {axis = 2} : (!t) -> tensor<6x4xf32>
  %b = ge.Transpose(%a, %swap) : (tensor<6x4xf32>, tensor<2xi64>) -> tensor<4x6xf32>
  %y = ge.Reshape(%b, %undo) : (tensor<4x6xf32>, !three) -> tensor<4x2x3xf32>
  %c = ge.Transpose(%a, %swap) : (tensor<6x4xf32>, tensor<2xi64>) -> tensor<4x6xf32>
  %other = ge.Reshape(%c, %redo) : (tensor<4x6xf32>, !three) -> tensor<4x3x2xf32>
  func.return %y, %other : tensor<4x2x3xf32>, tensor<4x3x2xf32>
}

// CHECK-LABEL: @views_around_an_activation
// CHECK-NEXT: %[[Y:.*]] = ge.Relu(%x)
// CHECK-NEXT: func.return %[[Y]]
func.func @views_around_an_activation(%x: !t) -> !t {
  %back = ge.Const dense<[2, 3, 4]> : !three
  %a = ge.Flatten(%x) : (!t) -> tensor<2x12xf32>
  %b = ge.Relu(%a) : (tensor<2x12xf32>) -> tensor<2x12xf32>
  %y = ge.Reshape(%b, %back) : (tensor<2x12xf32>, !three) -> !t
  func.return %y : !t
}

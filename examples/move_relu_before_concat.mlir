// RUN: ge-opt %s --load-pass-plugin %S/move_relu_before_concat.py --run-ge-passes \
// RUN:   --verify-numerics 2> %t.log | filecheck %s
// RUN: filecheck %s --check-prefix LOG < %t.log
// The built-in pass gives the same graph.
// RUN: ge-opt %s --move-relu-before-concat | filecheck %s

// LOG: PythonMoveReluBeforeConcatPass
// LOG-NEXT: Replacement of PythonMoveReluBeforeConcatPass succeeded

// CHECK-LABEL: @three_inputs
// CHECK-NEXT: %axis = ge.Const
// CHECK-NEXT: [[A:%\w+]] = ge.Relu(%a)
// CHECK-NEXT: [[B:%\w+]] = ge.Relu(%b)
// CHECK-NEXT: [[C:%\w+]] = ge.Relu(%c)
// CHECK-NEXT: %y = ge.ConcatV2([[A]], [[B]], [[C]], %axis)
// CHECK-NEXT: func.return %y
func.func @three_inputs(%a: tensor<8x4xf32>, %b: tensor<2x4xf32>, %c: tensor<6x4xf32>) -> tensor<16x4xf32> {
  %axis = ge.Const dense<0> : tensor<i32>
  %cat = ge.ConcatV2(%a, %b, %c, %axis) : (tensor<8x4xf32>, tensor<2x4xf32>, tensor<6x4xf32>, tensor<i32>) -> tensor<16x4xf32>
  %y = ge.Relu(%cat) : (tensor<16x4xf32>) -> tensor<16x4xf32>
  func.return %y : tensor<16x4xf32>
}

// CHECK-LABEL: @nested_with_a_repeated_input
// CHECK-NEXT: [[A:%\w+]] = ge.Relu(%a)
// CHECK-NEXT: [[INNER:%\w+]] = ge.ConcatD([[A]], [[A]])
// CHECK-NEXT: [[B:%\w+]] = ge.Relu(%b)
// CHECK-NEXT: %y = ge.ConcatD([[INNER]], [[B]])
// CHECK-NEXT: func.return %y, %y
func.func @nested_with_a_repeated_input(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %inner = ge.ConcatD(%a, %a) {concat_dim = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %cat = ge.ConcatD(%inner, %b) {concat_dim = 0} : (tensor<4xf32>, tensor<2xf32>) -> tensor<6xf32>
  %y = ge.Relu(%cat) : (tensor<6xf32>) -> tensor<6xf32>
  %z = ge.Relu(%cat) : (tensor<6xf32>) -> tensor<6xf32>
  func.return %y, %z : tensor<6xf32>, tensor<6xf32>
}

// CHECK-LABEL: @also_read_without_a_relu
// CHECK-NEXT: %cat = ge.ConcatD(%a, %b)
// CHECK-NEXT: %y = ge.Relu(%cat)
func.func @also_read_without_a_relu(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %cat = ge.ConcatD(%a, %b) {concat_dim = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %y = ge.Relu(%cat) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y, %cat : tensor<4xf32>, tensor<4xf32>
}

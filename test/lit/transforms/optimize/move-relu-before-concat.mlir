// RUN: ge-opt %s --move-relu-before-concat | filecheck %s
// RUN: ge-opt %s --move-relu-before-concat -o %t.once
// RUN: ge-opt %t.once --move-relu-before-concat -o %t.twice
// RUN: diff %t.once %t.twice

!t = tensor<2x4xf32>
!wide = tensor<2x8xf32>

// CHECK-LABEL: @concat_v2
// CHECK-NEXT: %axis = ge.Const dense<0> : tensor<i32>
// CHECK-NEXT: %a_relu = ge.Relu(%a) : (tensor<8x64xf32>) -> tensor<8x64xf32>
// CHECK-NEXT: %b_relu = ge.Relu(%b) : (tensor<2x64xf32>) -> tensor<2x64xf32>
// CHECK-NEXT: %y = ge.ConcatV2(%a_relu, %b_relu, %axis)
// CHECK-NEXT: func.return %y
func.func @concat_v2(%a: tensor<8x64xf32>, %b: tensor<2x64xf32>) -> tensor<10x64xf32> {
  %axis = ge.Const dense<0> : tensor<i32>
  %cat = ge.ConcatV2(%a, %b, %axis) : (tensor<8x64xf32>, tensor<2x64xf32>, tensor<i32>) -> tensor<10x64xf32>
  %y = ge.Relu(%cat) : (tensor<10x64xf32>) -> tensor<10x64xf32>
  func.return %y : tensor<10x64xf32>
}

// CHECK-LABEL: @axis_first_and_not_constant
// CHECK-NEXT: %a_relu = ge.Relu(%a)
// CHECK-NEXT: %b_relu = ge.Relu(%b)
// CHECK-NEXT: %y = ge.Concat(%axis, %a_relu, %b_relu) {N = 2 : i64}
// CHECK-NEXT: func.return %y
func.func @axis_first_and_not_constant(%a: !t, %b: !t, %axis: tensor<i64>) -> tensor<?x?xf32> {
  %cat = ge.Concat(%axis, %a, %b) {N = 2} : (tensor<i64>, !t, !t) -> tensor<?x?xf32>
  %y = ge.Relu(%cat) : (tensor<?x?xf32>) -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

// CHECK-LABEL: @negative_axis_and_dynamic_shapes
// CHECK-NEXT: ge.Relu(%a) : (tensor<?x4xf32>) -> tensor<?x4xf32>
// CHECK-NEXT: ge.Relu(%b) : (tensor<*xf32>) -> tensor<*xf32>
// CHECK-NEXT: %y = ge.ConcatV2D(%a_relu, %b_relu) {concat_dim = -1 : i64} {{.*}} -> tensor<*xf32>
// CHECK-NEXT: func.return %y
func.func @negative_axis_and_dynamic_shapes(%a: tensor<?x4xf32>, %b: tensor<*xf32>) -> tensor<*xf32> {
  %cat = ge.ConcatV2D(%a, %b) {concat_dim = -1} : (tensor<?x4xf32>, tensor<*xf32>) -> tensor<?x?xf32>
  %y = ge.Relu(%cat) : (tensor<?x?xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// CHECK-LABEL: @repeated_input_and_input_that_is_a_relu
// CHECK-NEXT: %r = ge.Relu(%b)
// CHECK-NEXT: %a_relu = ge.Relu(%a)
// CHECK-NEXT: %y = ge.ConcatD(%a_relu, %r, %a_relu)
// CHECK-NEXT: func.return %y
func.func @repeated_input_and_input_that_is_a_relu(%a: !t, %b: !t) -> tensor<2x12xf32> {
  %r = ge.Relu(%b) : (!t) -> !t
  %cat = ge.ConcatD(%a, %r, %a) {concat_dim = 1} : (!t, !t, !t) -> tensor<2x12xf32>
  %y = ge.Relu(%cat) : (tensor<2x12xf32>) -> tensor<2x12xf32>
  func.return %y : tensor<2x12xf32>
}

// CHECK-LABEL: @several_relus_leave_one_concat
// CHECK-NEXT: ge.Relu(%a)
// CHECK-NEXT: ge.Relu(%b)
// CHECK-NEXT: %y = ge.ConcatD
// CHECK-NEXT: %[[OTHER:.*]] = ge.Identity(%y) : (tensor<2x8xf32>) -> tensor<?x8xf32>
// CHECK-NEXT: func.return %y, %y, %[[OTHER]]
func.func @several_relus_leave_one_concat(%a: !t, %b: !t) -> (!wide, !wide, tensor<?x8xf32>) {
  %cat = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %y = ge.Relu(%cat) : (!wide) -> !wide
  %z = ge.Relu(%cat) : (!wide) -> !wide
  %w = ge.Relu(%cat) : (!wide) -> tensor<?x8xf32>
  func.return %y, %z, %w : !wide, !wide, tensor<?x8xf32>
}

// CHECK-LABEL: @nested
// CHECK-NEXT: %a_relu = ge.Relu(%a)
// CHECK-NEXT: %b_relu = ge.Relu(%b)
// CHECK-NEXT: %[[INNER:.*]] = ge.ConcatD(%a_relu, %b_relu)
// CHECK-NEXT: %c_relu = ge.Relu(%c)
// CHECK-NEXT: %y = ge.ConcatD(%[[INNER]], %c_relu)
// CHECK-NEXT: func.return %y
func.func @nested(%a: !t, %b: !t, %c: !wide) -> tensor<4x8xf32> {
  %inner = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %outer = ge.ConcatD(%inner, %c) {concat_dim = 0} : (!wide, !wide) -> tensor<4x8xf32>
  %y = ge.Relu(%outer) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @inside_a_region
// CHECK-NEXT: scf.if
// CHECK-NEXT: ge.Relu(%a)
// CHECK-NEXT: ge.Relu(%b)
// CHECK-NEXT: %y = ge.ConcatD
// CHECK-NEXT: scf.yield %y
func.func @inside_a_region(%flag: i1, %a: !t, %b: !t, %c: !wide) -> !wide {
  %r = scf.if %flag -> (!wide) {
    %cat = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
    %y = ge.Relu(%cat) : (!wide) -> !wide
    scf.yield %y : !wide
  } else {
    scf.yield %c : !wide
  }
  func.return %r : !wide
}

// CHECK-LABEL: @names_carry_over
// CHECK-NEXT: ge.Relu(%a) {ge.name = "act_0"}
// CHECK-NEXT: ge.Relu(%b) {ge.name = "act_1"}
// CHECK-NEXT: %y = ge.ConcatD(%a_relu, %b_relu) {concat_dim = 1 : i64, ge.name = "join"}
func.func @names_carry_over(%a: !t, %b: !t) -> !wide {
  %cat = ge.ConcatD(%a, %b) {concat_dim = 1, ge.name = "join"} : (!t, !t) -> !wide
  %y = ge.Relu(%cat) {ge.name = "act"} : (!wide) -> !wide
  func.return %y : !wide
}

// Nothing below may change.

// CHECK-LABEL: @other_reader_after_the_relu
// CHECK-NEXT: %cat = ge.ConcatD(%a, %b)
// CHECK-NEXT: %y = ge.Relu(%cat)
// CHECK-NEXT: func.return %y, %cat
func.func @other_reader_after_the_relu(%a: !t, %b: !t) -> (!wide, !wide) {
  %cat = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %y = ge.Relu(%cat) : (!wide) -> !wide
  func.return %y, %cat : !wide, !wide
}

// CHECK-LABEL: @other_reader_before_the_relu
// CHECK-NEXT: %cat = ge.ConcatD(%a, %b)
// CHECK-NEXT: %unused = ge.Sigmoid(%cat)
// CHECK-NEXT: %y = ge.Relu(%cat)
func.func @other_reader_before_the_relu(%a: !t, %b: !t) -> !wide {
  %cat = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %unused = ge.Sigmoid(%cat) : (!wide) -> !wide
  %y = ge.Relu(%cat) : (!wide) -> !wide
  func.return %y : !wide
}

// CHECK-LABEL: @another_activation
// CHECK-NEXT: %cat = ge.ConcatD(%a, %b)
// CHECK-NEXT: %y = ge.LeakyRelu(%cat)
func.func @another_activation(%a: !t, %b: !t) -> !wide {
  %cat = ge.ConcatD(%a, %b) {concat_dim = 1} : (!t, !t) -> !wide
  %y = ge.LeakyRelu(%cat) : (!wide) -> !wide
  func.return %y : !wide
}

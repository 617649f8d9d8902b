// RUN: ge-opt %s --split-input-file --bind-sizes -o %t && filecheck %s < %t
// RUN: ge-opt %t --split-input-file --bind-sizes | diff - %t

// A variable takes the name of its dimension, or else that of its input and axis.
// CHECK-LABEL: @arithmetic
// CHECK-SAME: #ge.sizes<"batch", "x_1">
// CHECK: ge.ConcatD{{.*}} -> tensor<?x?x8xf32, #ge.sizes<"batch", "2*x_1">>
// CHECK: ge.Reshape{{.*}} -> tensor<?x4xf32, #ge.sizes<"4*batch*x_1">>
func.func @arithmetic(%x: tensor<?x?x8xf32> {ge.dims = ["batch", "", ""]}) -> tensor<?x4xf32> {
  %both = ge.ConcatD(%x, %x) {concat_dim = 1} : (tensor<?x?x8xf32>, tensor<?x?x8xf32>) -> tensor<?x?x8xf32>
  %shape = ge.Const dense<[-1, 4]> : tensor<2xi64>
  %y = ge.Reshape(%both, %shape) : (tensor<?x?x8xf32>, tensor<2xi64>) -> tensor<?x4xf32>
  func.return %y : tensor<?x4xf32>
}

// -----

// What a shape rule takes for granted is checked, once.
// CHECK-LABEL: @checked
// CHECK: ge.require_sizes() {left = "a_1", relation = "equal", right = "b_0", needed_by = "'ge.MatMulV2' op"}
// CHECK-NOT: ge.require_sizes
func.func @checked(%a: tensor<2x?xf32>, %b: tensor<?x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %0 = ge.MatMulV2(%a, %b) : (tensor<2x?xf32>, tensor<?x3xf32>) -> tensor<2x3xf32>
  %1 = ge.MatMulV2(%a, %b) : (tensor<2x?xf32>, tensor<?x3xf32>) -> tensor<2x3xf32>
  func.return %0, %1 : tensor<2x3xf32>, tensor<2x3xf32>
}

// -----

// CHECK-LABEL: @either_may_broadcast
// CHECK: relation = "broadcast with"
// CHECK: ge.BroadcastTo(%a,
// CHECK: ge.BroadcastTo(%b,
// CHECK: ge.Add{{.*}} -> tensor<?xf32, #ge.sizes<"broadcast(a_0, b_0)">>
func.func @either_may_broadcast(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %y = ge.Add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: @one_name_is_one_size
// CHECK-NEXT: ge.Add(%a, %b)
func.func @one_name_is_one_size(%a: tensor<?xf32> {ge.dims = ["n"]}, %b: tensor<?xf32> {ge.dims = ["n"]}) -> tensor<?xf32> {
  %y = ge.Add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: @shapes_become_formulas
// CHECK-NOT: ge.Shape
// CHECK: ge.require_sizes() {left = 2147483647 : i64, relation = "be at least", right = "2*x_0", assumed = true
// CHECK: ge.sizes() {values = ["2*x_0", 6]}
// CHECK-NOT: ge.Add
func.func @shapes_become_formulas(%x: tensor<?x3xf32>) -> tensor<2xi32> {
  %shape = ge.Shape(%x) : (tensor<?x3xf32>) -> tensor<2xi32>
  %y = ge.Add(%shape, %shape) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}

// -----

// CHECK-LABEL: @from_the_data
// CHECK: %[[COUNT:.*]] = ge.ReduceSum
// CHECK: ge.read_sizes(%[[COUNT]]) {variables = ["data"]}
// CHECK: ge.NonZero{{.*}} -> tensor<1x?xi64, #ge.sizes<"data">>
func.func @from_the_data(%x: tensor<6xi1>) -> tensor<1x?xi64> {
  %y = ge.NonZero(%x) : (tensor<6xi1>) -> tensor<1x?xi64>
  func.return %y : tensor<1x?xi64>
}

// -----

// A graph with static shapes does not change, nor one whose input has no rank.
// CHECK-LABEL: @static
// CHECK-NEXT: ge.Shape(%x)
// CHECK-LABEL: @unranked
// CHECK-NOT: ge.sizes
func.func @static(%x: tensor<2x3xf32>) -> tensor<2xi32> {
  %y = ge.Shape(%x) : (tensor<2x3xf32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}

func.func @unranked(%x: tensor<*xf32>, %y: tensor<?xf32>) -> tensor<*xf32> {
  %z = ge.Add(%x, %y) : (tensor<*xf32>, tensor<?xf32>) -> tensor<*xf32>
  func.return %z : tensor<*xf32>
}

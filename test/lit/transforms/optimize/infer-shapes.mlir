// RUN: ge-opt %s --infer-shapes --allow-unregistered-dialect | filecheck %s

!any = tensor<*xf32>

// CHECK-LABEL: @through_to_the_result({{.*}}) -> tensor<?x8xf32>
// CHECK: ge.ConcatD{{.*}} -> tensor<?x8xf32>
// CHECK: ge.Relu{{.*}} -> tensor<?x8xf32>
func.func @through_to_the_result(%x: tensor<?x4xf32>) -> !any {
  %a = ge.ConcatD(%x, %x) {concat_dim = 1} : (tensor<?x4xf32>, tensor<?x4xf32>) -> !any
  %y = ge.Relu(%a) : (!any) -> !any
  func.return %y : !any
}

// CHECK-LABEL: @symbols_cancel
// CHECK: ge.Reshape{{.*}} -> tensor<?x12xf32>
func.func @symbols_cancel(%x: tensor<?x3x4xf32>) -> !any {
  %shape = ge.Const dense<[0, -1]> : tensor<2xi64>
  %y = ge.Reshape(%x, %shape) : (tensor<?x3x4xf32>, tensor<2xi64>) -> !any
  func.return %y : !any
}

// CHECK-LABEL: @other_dialects_keep_their_types
// CHECK-NEXT: ge.Relu{{.*}} -> tensor<*xf32>
func.func @other_dialects_keep_their_types(%x: tensor<4xf32>) {
  %y = ge.Relu(%x) : (tensor<4xf32>) -> !any
  "other.use"(%y) : (!any) -> ()
  func.return
}

// CHECK-LABEL: @callee({{.*}}) -> tensor<*xf32>
func.func private @callee(%x: tensor<4xf32>) -> !any {
  %y = ge.Relu(%x) : (tensor<4xf32>) -> !any
  func.return %y : !any
}

func.func @caller(%x: tensor<4xf32>) -> !any {
  %y = func.call @callee(%x) : (tensor<4xf32>) -> !any
  func.return %y : !any
}

// Sizes that only share a name are not known to be equal.
// CHECK-LABEL: @names_prove_nothing
// CHECK: ge.Fill{{.*}} -> tensor<?xf32>
func.func @names_prove_nothing(%a: tensor<?xf32> {ge.dims = ["n"]}, %b: tensor<?xf32> {ge.dims = ["n"]}) -> !any {
  %one = ge.Const dense<1.0> : tensor<f32>
  %m = ge.Shape(%a) : (tensor<?xf32>) -> tensor<1xi32>
  %n = ge.Shape(%b) : (tensor<?xf32>) -> tensor<1xi32>
  %gap = ge.Sub(%m, %n) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  %y = ge.Fill(%gap, %one) : (tensor<1xi32>, tensor<f32>) -> !any
  func.return %y : !any
}

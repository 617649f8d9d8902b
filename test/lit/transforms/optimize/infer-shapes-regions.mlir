// RUN: ge-opt %s --infer-shapes --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @a_check_stands_for_the_if
// CHECK-NOT: ge.If
// CHECK: %[[OTHER:.*]] = ge.LogicalNot
// CHECK-NEXT: ge.Check(%[[OTHER]]) {message = "'ge.Add' op expected shapes that broadcast, found [3] and [4]"}
// CHECK-NEXT: ge.Neg(%x)
func.func @a_check_stands_for_the_if(%c: tensor<i1>, %x: tensor<3xf32>, %z: tensor<4xf32>) -> tensor<?xf32> {
  %y = ge.If(%c, %x, %z) ({
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    %sum = ge.Add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    ge.yield %sum : tensor<?xf32>
  }, {
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    %n = ge.Neg(%a) : (tensor<?xf32>) -> tensor<?xf32>
    ge.yield %n : tensor<?xf32>
  }) : (tensor<i1>, tensor<3xf32>, tensor<4xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: @a_case_keeps_its_branches
// CHECK: ge.Case
// CHECK: ge.Check
// CHECK-NEXT: ge.Neg
// CHECK-NOT: ge.Check
// CHECK: ge.Neg
func.func @a_case_keeps_its_branches(%i: tensor<i32>, %x: tensor<3xf32>, %z: tensor<4xf32>) -> tensor<?xf32> {
  %y = ge.Case(%i, %x, %z) ({
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    %sum = ge.Add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    ge.yield %sum : tensor<?xf32>
  }, {
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    %n = ge.Neg(%a) : (tensor<?xf32>) -> tensor<?xf32>
    ge.yield %n : tensor<?xf32>
  }) : (tensor<i32>, tensor<3xf32>, tensor<4xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: @a_branch_that_may_fit_stays
// CHECK: ge.If
// CHECK-NOT: ge.Check
// CHECK: func.return
func.func @a_branch_that_may_fit_stays(%c: tensor<i1>, %x: tensor<3xf32>, %z: tensor<?xf32>) -> tensor<?xf32> {
  %y = ge.If(%c, %x, %z) ({
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    %sum = ge.Add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    ge.yield %sum : tensor<?xf32>
  }, {
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    ge.yield %a : tensor<?xf32>
  }) : (tensor<i1>, tensor<3xf32>, tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

func.func @no_branch_fits(%c: tensor<i1>, %x: tensor<3xf32>, %z: tensor<4xf32>) -> tensor<?xf32> {
  %y = ge.If(%c, %x, %z) ({
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    // expected-error @below {{stands for a 'Reshape' that fails: 3 elements are not 5}}
    %r = ge.Opaque(%a) {type = "Reshape", fault = "3 elements are not 5"} : (tensor<?xf32>) -> tensor<?xf32>
    ge.yield %r : tensor<?xf32>
  }, {
  ^bb0(%a: tensor<?xf32>, %b: tensor<?xf32>):
    %sum = ge.Add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    ge.yield %sum : tensor<?xf32>
  }) : (tensor<i1>, tensor<3xf32>, tensor<4xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// RUN: ge-opt %s --split-at=2,4 --split-input-file --verify-diagnostics --verify-numerics | filecheck %s
// RUN: ge-opt %s -p 'split-at{points=4,2,4}' --split-input-file --verify-diagnostics | filecheck %s
// RUN: not ge-opt %s --split-at=0 --split-input-file 2>&1 | filecheck %s --check-prefix=ZERO
// RUN: not ge-opt %s --split-at=a 2>&1 | filecheck %s --check-prefix=WORD

// ZERO: cannot split at 0: a split point lies between two of the 5 compute ops
// WORD: bad options 'a' for the pass 'split-at': expected 'points' to be a list in which each item is an integer, found 'a'

// Equal segments share a function. A constant that differs is passed, and one that does not is not.
// CHECK-LABEL: @main
// CHECK-NEXT: %a = ge.Const dense<2.0
// CHECK-NEXT: %b = ge.Const dense<3.0
// CHECK-NEXT: %[[FIRST:.*]] = func.call @segment_0(%x, %a)
// CHECK-NEXT: %[[SECOND:.*]] = func.call @segment_0(%[[FIRST]], %b)
// CHECK-NEXT: %y = func.call @segment_1(%[[SECOND]], %x)
// CHECK-NEXT: func.return %y
// CHECK: func.func private @segment_0(%x: tensor<2xf32>, %a: tensor<2xf32>)
// CHECK-NEXT: ge.Mul(%x, %a) :
// CHECK-NEXT: %one = ge.Const dense<1.0
// CHECK-NEXT: ge.Add
// CHECK: func.func private @segment_1
// CHECK-NEXT: ge.Sub({{.*}}) {ge.name = "last"}
!t = tensor<2xf32>
func.func @main(%x: !t) -> !t {
  %one = ge.Const dense<1.0> : !t
  %a = ge.Const dense<2.0> : !t
  %b = ge.Const dense<3.0> : !t
  %0 = ge.Mul(%x, %a) {ge.name = "first"} : (!t, !t) -> !t
  %1 = ge.Add(%0, %one) : (!t, !t) -> !t
  %2 = ge.Mul(%1, %b) {ge.name = "second"} : (!t, !t) -> !t
  %3 = ge.Add(%2, %one) : (!t, !t) -> !t
  %y = ge.Sub(%3, %x) {ge.name = "last"} : (!t, !t) -> !t
  func.return %y : !t
}

// -----

// One constant read twice in the first segment stands for two in the second.
// CHECK-LABEL: @shared_constant
// CHECK: func.call @segment_0(%x, %a, %a)
// CHECK: func.call @segment_0(%{{.*}}, %b, %c)
!t = tensor<2xf32>
func.func @shared_constant(%x: !t) -> !t {
  %a = ge.Const dense<2.0> : !t
  %b = ge.Const dense<3.0> : !t
  %c = ge.Const dense<5.0> : !t
  %0 = ge.Mul(%x, %a) : (!t, !t) -> !t
  %1 = ge.Add(%0, %a) : (!t, !t) -> !t
  %2 = ge.Mul(%1, %b) : (!t, !t) -> !t
  %3 = ge.Add(%2, %c) : (!t, !t) -> !t
  %4 = ge.Neg(%3) : (!t) -> !t
  func.return %4 : !t
}

// -----

// CHECK-LABEL: @other_wiring
// CHECK-NEXT: func.call @segment_0
// CHECK-NEXT: func.call @segment_1
!t = tensor<2xf32>
func.func @other_wiring(%x: !t) -> !t {
  %0 = ge.Relu(%x) : (!t) -> !t
  %1 = ge.Sub(%0, %x) : (!t, !t) -> !t
  %2 = ge.Relu(%1) : (!t) -> !t
  %3 = ge.Sub(%1, %2) : (!t, !t) -> !t
  %4 = ge.Neg(%3) : (!t) -> !t
  func.return %4 : !t
}

// -----

// CHECK-LABEL: @other_attribute
// CHECK-NEXT: func.call @segment_0
// CHECK-NEXT: func.call @segment_1
!t = tensor<2xf32>
func.func @other_attribute(%x: !t) -> !t {
  %0 = ge.Neg(%x) : (!t) -> !t
  %1 = ge.LeakyRelu(%0) {negative_slope = 0.5 : f32} : (!t) -> !t
  %2 = ge.Neg(%1) : (!t) -> !t
  %3 = ge.LeakyRelu(%2) {negative_slope = 0.25 : f32} : (!t) -> !t
  %4 = ge.Neg(%3) : (!t) -> !t
  func.return %4 : !t
}

// -----

// A permutation stays a constant, so these cannot share.
// CHECK-LABEL: @other_permutation
// CHECK-NEXT: func.call @segment_0(%x)
// CHECK-NEXT: func.call @segment_1
!t = tensor<2x2x2xf32>
func.func @other_permutation(%x: !t) -> !t {
  %p = ge.Const dense<[1, 0, 2]> : tensor<3xi32>
  %q = ge.Const dense<[0, 2, 1]> : tensor<3xi32>
  %0 = ge.Transpose(%x, %p) : (!t, tensor<3xi32>) -> !t
  %1 = ge.Neg(%0) : (!t) -> !t
  %2 = ge.Transpose(%1, %q) : (!t, tensor<3xi32>) -> !t
  %3 = ge.Neg(%2) : (!t) -> !t
  %4 = ge.Neg(%3) : (!t) -> !t
  func.return %4 : !t
}

// -----

// What is made of constants alone is a weight, and is not counted. A name that is taken is skipped.
// CHECK-LABEL: @main
// CHECK: %w = ge.Neg(%a)
// CHECK-NEXT: %[[FIRST:.*]], %[[SECOND:.*]] = func.call @segment_1(%x, %w)
// CHECK-NEXT: func.call @segment_2(%[[SECOND]])
// CHECK-NEXT: func.call @segment_3(%{{.*}}, %[[FIRST]])
!t = tensor<2xf32>
func.func @main(%x: !t) -> !t {
  %a = ge.Const dense<2.0> : !t
  %0 = ge.Relu(%x) : (!t) -> !t
  %w = ge.Neg(%a) : (!t) -> !t
  %1 = ge.Mul(%0, %w) : (!t, !t) -> !t
  %2 = func.call @segment_0(%1) : (!t) -> !t
  %3 = ge.Abs(%2) : (!t) -> !t
  %4 = ge.Add(%3, %0) : (!t, !t) -> !t
  func.return %4 : !t
}
func.func private @segment_0(%x: !t) -> !t {
  func.return %x : !t
}

// -----

// Ops with regions are equal only if their regions are.
// CHECK-LABEL: @other_region
// CHECK-NEXT: func.call @segment_0
// CHECK-NEXT: func.call @segment_1
!t = tensor<2xf32>
func.func @other_region(%x: !t) -> !t {
  %0 = ge.Neg(%x) : (!t) -> !t
  %1 = "ge.PartitionedCall"(%0) ({
  ^bb0(%a: !t):
    %r = ge.Relu(%a) : (!t) -> !t
    ge.yield %r : !t
  }) : (!t) -> !t
  %2 = ge.Neg(%1) : (!t) -> !t
  %3 = "ge.PartitionedCall"(%2) ({
  ^bb0(%a: !t):
    %r = ge.Relu(%a) : (!t) -> !t
    ge.yield %a : !t
  }) : (!t) -> !t
  %4 = ge.Neg(%3) : (!t) -> !t
  func.return %4 : !t
}

// -----

!t = tensor<2xf32>
// expected-error @below {{cannot split at 4: a split point lies between two of the 4 compute ops, which count from 0}}
func.func @too_short(%x: !t) -> !t {
  %0 = ge.Neg(%x) : (!t) -> !t
  %1 = ge.Neg(%0) : (!t) -> !t
  %2 = ge.Neg(%1) : (!t) -> !t
  %3 = ge.Neg(%2) : (!t) -> !t
  func.return %3 : !t
}

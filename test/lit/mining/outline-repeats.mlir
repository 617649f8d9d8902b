// RUN: ge-opt %s --outline-repeats --split-input-file --verify-numerics | filecheck %s
// RUN: ge-opt %s --outline-repeats=match=ops --split-input-file --verify-numerics \
// RUN:   | filecheck %s --check-prefix=OPS
// RUN: not ge-opt %s --outline-repeats=match=names 2>&1 | filecheck %s --check-prefix=MATCH
// RUN: not ge-opt %s --outline-repeats='window=2 min-ops=3' 2>&1 | filecheck %s --check-prefix=WINDOW
// RUN: not ge-opt %s --outline-repeats=min-ops=0 2>&1 | filecheck %s --check-prefix=MIN

// MATCH: expected match to be one of ops, attrs, shapes, found 'names'
// WINDOW: expected a window of at least min-ops, which is 3, found 2
// MIN: expected min-ops of 1 or more, found 0

// CHECK-LABEL: @blocks
// CHECK: ge.Abs
// CHECK-NEXT: func.call @segment_0
// CHECK-NEXT: func.call @segment_0
// CHECK-NEXT: ge.Exp
// CHECK: func.func private @segment_0
// CHECK-NEXT: ge.Mul
// CHECK-NEXT: ge.Add
// CHECK-NEXT: ge.Relu
// CHECK-NEXT: func.return
// CHECK-NOT: @segment_1
!t = tensor<2xf32>
func.func @blocks(%x: !t) -> !t {
  %a = ge.Const dense<0.25> : !t
  %b = ge.Const dense<0.5> : !t
  %0 = ge.Abs(%x) : (!t) -> !t
  %1 = ge.Mul(%0, %a) : (!t, !t) -> !t
  %2 = ge.Add(%1, %0) : (!t, !t) -> !t
  %3 = ge.Relu(%2) : (!t) -> !t
  %4 = ge.Mul(%3, %b) : (!t, !t) -> !t
  %5 = ge.Add(%4, %3) : (!t, !t) -> !t
  %6 = ge.Relu(%5) : (!t) -> !t
  %7 = ge.Exp(%6) : (!t) -> !t
  func.return %7 : !t
}

// -----

// Segments of other shapes cannot share a function, so by default they are no repeats.
// CHECK-LABEL: @other_shapes
// CHECK-NOT: func.call
// OPS-LABEL: @other_shapes
// OPS-NEXT: func.call @segment_0
// OPS-NEXT: func.call @segment_1
!t = tensor<2xf32>
!u = tensor<3xf32>
func.func @other_shapes(%x: !t, %y: !u) -> (!t, !u) {
  %0 = ge.Abs(%x) : (!t) -> !t
  %1 = ge.Exp(%0) : (!t) -> !t
  %2 = ge.Abs(%y) : (!u) -> !u
  %3 = ge.Exp(%2) : (!u) -> !u
  func.return %1, %3 : !t, !u
}

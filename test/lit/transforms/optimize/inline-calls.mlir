// RUN: ge-opt %s --inline-calls --split-input-file --verify-diagnostics | filecheck %s
// RUN: ge-opt %s --inline-calls=keep-callees=true --split-input-file --verify-diagnostics \
// RUN:   | filecheck %s --check-prefix=KEEP

// CHECK-LABEL: @main
// CHECK-NEXT: ge.Neg
// CHECK-NEXT: ge.Neg
// CHECK-NEXT: func.return
// CHECK-NOT: @twice
// CHECK: @public
// CHECK: @never_called
// KEEP: func.func private @twice
!t = tensor<2xf32>
func.func @main(%x: !t) -> !t {
  %y = func.call @twice(%x) : (!t) -> !t
  func.return %y : !t
}
func.func private @twice(%x: !t) -> !t {
  %0 = func.call @public(%x) : (!t) -> !t
  %1 = func.call @public(%0) : (!t) -> !t
  func.return %1 : !t
}
func.func @public(%x: !t) -> !t {
  %y = ge.Neg(%x) : (!t) -> !t
  func.return %y : !t
}
func.func private @never_called(%x: !t) -> !t {
  func.return %x : !t
}

// -----

func.func @main() {
  // expected-error @below {{cannot be compiled: @ping is recursive}}
  func.call @ping() : () -> ()
  func.return
}
func.func private @ping() {
  func.call @pong() : () -> ()
  func.return
}
func.func private @pong() {
  func.call @ping() : () -> ()
  func.return
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics --check-target=cpu | filecheck %s -DT=cpu
// RUN: ge-opt %s --split-input-file --verify-diagnostics --check-target=ptx | filecheck %s -DT=ptx

// What the passes remove, fold or decompose is no concern. No IR is printed.
// CHECK-NOT: func
// CHECK:     [[T]]: every op would be native
func.func @main(%x: tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<3xf32>) {
  %dead = ge.Hardmax(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  %c = ge.Const dense<[1.0, 3.0, 2.0]> : tensor<3xf32>
  %folded = ge.Hardmax(%c) : (tensor<3xf32>) -> tensor<3xf32>
  %a, %b = ge.SplitD(%x) {split_dim = 1, num_split = 2} : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  func.return %b, %folded : tensor<2x2xf32>, tensor<3xf32>
}

// -----

// CHECK-NEXT: [[T]]: 2 ops would fail, and 1 op would run by NumPy
func.func @main(%x: tensor<4xf32>, %axis: tensor<i64>) -> tensor<4xf32> {
  // expected-error @+1 {{'ge.Opaque' op cannot be compiled: 'vendor.First' is not modelled}}
  %a = ge.Opaque(%x) {type = "First", domain = "vendor"} : (tensor<4xf32>) -> tensor<4xf32>
  %b = ge.Relu(%a) : (tensor<4xf32>) -> tensor<4xf32>
  // expected-warning @+1 {{'ge.Cumsum' op would run by NumPy: its operand 'axis' is not a constant}}
  %c = ge.Cumsum(%b, %axis) : (tensor<4xf32>, tensor<i64>) -> tensor<4xf32>
  // expected-error @+1 {{'arith.addf' op cannot be compiled: it is not an op of the ge dialect}}
  %d = arith.addf %c, %x : tensor<4xf32>
  func.return %d : tensor<4xf32>
}

// -----

// CHECK-NEXT: [[T]]: 1 op would run by NumPy
func.func @main(%index: tensor<i32>, %x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-warning @+1 {{'ge.Case' op would run by NumPy}}
  %y = ge.Case(%index, %x) ({
  ^bb0(%a: tensor<3xf32>):
    %n = ge.Neg(%a) : (tensor<3xf32>) -> tensor<3xf32>
    ge.yield %n : tensor<3xf32>
  }, {
  ^bb0(%a: tensor<3xf32>):
    ge.yield %a : tensor<3xf32>
  }) : (tensor<i32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// A group that was written by hand.
// CHECK-NEXT: [[T]]: 2 ops would run by NumPy
func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %y, %z = ge.fusion_group(%x) ({
  ^bb0(%a: tensor<3xf32>):
    // expected-warning @+1 {{would run by NumPy: its group has no schedule}}
    %n = ge.Neg(%a) : (tensor<3xf32>) -> tensor<3xf32>
    // expected-warning @+1 {{would run by NumPy: its group has no schedule}}
    %e = ge.Exp(%a) : (tensor<3xf32>) -> tensor<3xf32>
    ge.yield %n, %e : tensor<3xf32>, tensor<3xf32>
  }) : (tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  func.return %y, %z : tensor<3xf32>, tensor<3xf32>
}

// -----

// CHECK-NEXT: [[T]]: 1 op would fail; which would run by NumPy is unknown until --input-shape
func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{'Odd' is not modelled}}
  %y = ge.Opaque(%x) {type = "Odd"} : (tensor<*xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// -----

// One line stands for the ops that share a cause.
// CHECK-NEXT: [[T]]: 3 ops would fail
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'Odd' is not modelled; export without it, or define it by a function in the model (the first of 3)}}
  %a = ge.Opaque(%x) {type = "Odd"} : (tensor<4xf32>) -> tensor<4xf32>
  %b = ge.Opaque(%a) {type = "Odd"} : (tensor<4xf32>) -> tensor<4xf32>
  %c = ge.Opaque(%b) {type = "Odd"} : (tensor<4xf32>) -> tensor<4xf32>
  func.return %c : tensor<4xf32>
}

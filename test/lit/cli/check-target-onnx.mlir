// RUN: ge-opt %s --split-input-file --verify-diagnostics --check-target=onnx | filecheck %s

// An op that is not modelled leaves as it came.
// CHECK: onnx: every op can be written
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = ge.Opaque(%x) {type = "First", domain = "vendor"} : (tensor<4xf32>) -> tensor<4xf32>
  %b = ge.Hardmax(%a) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %b : tensor<4xf32>
}

// -----

// An export would stop at the last of these.
// CHECK-NEXT: onnx: 3 ops would fail
module attributes {onnx.opset = 8} {
  func.func @main(%c: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @+1 {{'ge.Erf' op cannot be written as ONNX: expected opset 9 or later}}
    %a = ge.Erf(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %b = ge.If(%c, %a) ({
    ^bb0(%v: tensor<4xf32>):
      // expected-error @+1 {{'ge.Round' op cannot be written as ONNX: expected opset 11 or later}}
      %r = ge.Round(%v) : (tensor<4xf32>) -> tensor<4xf32>
      ge.yield %r : tensor<4xf32>
    }, {
    ^bb0(%v: tensor<4xf32>):
      ge.yield %v : tensor<4xf32>
    }) : (tensor<i1>, tensor<4xf32>) -> tensor<4xf32>
    // expected-error @+1 {{'arith.addf' op has no form in ONNX}}
    %d = arith.addf %b, %x : tensor<4xf32>
    func.return %d : tensor<4xf32>
  }
}

// -----

// CHECK-NEXT: onnx: 1 op would fail
func.func @main(%x: tensor<4xui64>) -> tensor<4xui64> {
  // ONNX has neither op on ui64, but a Neg can be computed in i64.
  %a = ge.Neg(%x) : (tensor<4xui64>) -> tensor<4xui64>
  // expected-error @+1 {{is written as a Pow node on ui64, which opset 21 does not allow}}
  %b = ge.Pow(%a, %x) : (tensor<4xui64>, tensor<4xui64>) -> tensor<4xui64>
  func.return %b : tensor<4xui64>
}

// -----

// CHECK-NEXT: onnx: 1 op would fail
// expected-error @+1 {{cannot be written as ONNX: expected one tensor called 'x', found a second}}
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32> {ge.name = "x"}) {
  %y = ge.Relu(%x) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

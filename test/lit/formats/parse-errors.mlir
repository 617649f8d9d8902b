// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{unknown op 'ge.ReLU'; did you mean 'ge.Relu'?}}
  %0 = ge.ReLU(%x) : (tensor<2xf32>) -> tensor<2xf32>
}

// -----

// expected-error @+1 {{--allow-unregistered-dialect accepts ops of unknown dialects}}
"mystery.thing"() : () -> ()

// -----

func.func @main() -> tensor<2xf32> {
  func.return %lost : tensor<2xf32> // expected-error {{use of the undefined value '%lost'}}
}

// -----

%0 = ge.Const #ge.weight<"missing.weights", offset = 0, size = 4> : tensor<1xf32>
// expected-error @above {{'missing.weights': cannot read the weights file: No such file}}

// -----

%0 = ge.Const #ge.weight<"../lit.cfg.py", offset = 0, size = 4> : tensor<1xf32>
// expected-error @-1 {{the weights file '../lit.cfg.py' is outside the model's folder}}

// -----

// expected-error @+1 {{is too short: expected 4 bytes at offset 999999}}
%0 = ge.Const #ge.weight<"parse-errors.mlir", offset = 999999, size = 4> : tensor<1xf32>

// -----

// expected-error @unknown {{expected format version 1 to 2, found 3; a newer release}}
builtin.module attributes {ge.format_version = 3} {
}

// -----

// expected-error @+1 {{expected an operation}}
42

// RUN: ge-opt %s --split-input-file --verify-diagnostics

!t = tensor<2xf32>
func.func @cycle() -> !t {
  // expected-error @below {{operand #0 does not dominate this use}}
  %a = ge.Relu(%b) : (!t) -> !t
  %b = ge.Relu(%a) : (!t) -> !t
  func.return %b : !t
}

// -----

!t = tensor<2xf32>
func.func @captured(%x: !t) -> !t {
  %0 = ge.fusion_group() ({
    // expected-error @below {{operand #0 is defined outside the 'ge.fusion_group' that holds this use}}
    ge.yield %x : !t
  }) : () -> !t
  func.return %0 : !t
}

// -----

// expected-error @below {{expected each block to end in a terminator, found 'ge.Const'}}
func.func @unfinished() {
  %0 = ge.Const dense<0> : tensor<i32>
}

// -----

func.func @other_dialects_have_locations_too(%x: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error-re @below {{'func.return' op {{.*}}same types}}
  func.return %x : tensor<2xf32>
}

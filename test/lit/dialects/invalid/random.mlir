// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{'ge.RandomNormal' op expected 'shape' to hold no negative size, found [-1]}}
  %y = ge.RandomNormal() {shape = [-1]} : () -> tensor<?xf32>
  func.return
}

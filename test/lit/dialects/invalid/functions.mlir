// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Exp' op expected a positive 'base', or -1 for e, found 0.0}}
  %0 = ge.Exp(%x) {base = 0.000000e+00 : f32} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @+1 {{'ge.Sqrt' op expected 'x' to hold a floating-point type, found tensor<2xi32>}}
  %0 = ge.Sqrt(%x) : (tensor<2xi32>) -> tensor<*xf32>
  func.return
}

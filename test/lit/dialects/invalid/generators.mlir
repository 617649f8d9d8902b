// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%value: tensor<2x3xf32>) {
  %dims = ge.Const dense<2> : tensor<1xi32>
  // expected-error @+1 {{'ge.Fill' op expected 'value' to hold one element, found tensor<2x3xf32>}}
  %0 = ge.Fill(%dims, %value) : (tensor<1xi32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%value: tensor<f32>) {
  %dims = ge.Const dense<-2> : tensor<1xi32>
  // expected-error @+1 {{'ge.Fill' op expected 'dims' to hold no negative size, found [-2]}}
  %0 = ge.Fill(%dims, %value) : (tensor<1xi32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f() {
  %start = ge.Const dense<0> : tensor<i32>
  %limit = ge.Const dense<1> : tensor<i32>
  %delta = ge.Const dense<0> : tensor<i32>
  // expected-error @+1 {{'ge.Range' op expected a 'delta' other than 0, found 0}}
  %0 = ge.Range(%start, %limit, %delta) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f() {
  %start = ge.Const dense<0.000000e+00> : tensor<f32>
  %limit = ge.Const dense<0x7F800000> : tensor<f32>
  %delta = ge.Const dense<1.000000e+00> : tensor<f32>
  // expected-error @+1 {{'ge.Range' op expected a finite range, found 0.0 to inf by 1.0}}
  %0 = ge.Range(%start, %limit, %delta) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%start: tensor<2x3xf32>, %limit: tensor<2x3xf32>, %delta: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Range' op expected 'start' to hold one element, found tensor<2x3xf32>}}
  %0 = ge.Range(%start, %limit, %delta) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

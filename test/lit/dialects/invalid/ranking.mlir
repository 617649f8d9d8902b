// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<0xf32>) {
  %dimension = ge.Const dense<0> : tensor<i32>
  // expected-error @+1 {{'ge.ArgMaxV2' op expected at least 1 element on axis 0, found tensor<0xf32>}}
  %0 = ge.ArgMaxV2(%x, %dimension) : (tensor<0xf32>, tensor<i32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %k = ge.Const dense<4> : tensor<i32>
  // expected-error @+1 {{'ge.TopKV2' op expected 'k' in [0, 3], found 4}}
  %0, %1 = ge.TopKV2(%x, %k) : (tensor<2x3xf32>, tensor<i32>) -> (tensor<*xf32>, tensor<*xf32>)
  func.return
}

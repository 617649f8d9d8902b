// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%condition: tensor<2xi1>, %x1: tensor<2x3xf32>, %x2: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Select' op expected 'x1' and 'x2' of one type, found tensor<2x3xf32> and tensor<4xf32>}}
  %0 = ge.Select(%condition, %x1, %x2) : (tensor<2xi1>, tensor<2x3xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%condition: tensor<3xi1>, %x1: tensor<2x3xf32>, %x2: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Select' op expected a condition of type tensor<2xi1>, found tensor<3xi1>}}
  %0 = ge.Select(%condition, %x1, %x2) : (tensor<3xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.ArgMaxV2(
func.func @ArgMaxV2(%x: tensor<2x3xf32>) -> tensor<2xi64> {
  %dimension = ge.Const dense<1> : tensor<i32>
  %y = ge.ArgMaxV2(%x, %dimension) : (tensor<2x3xf32>, tensor<i32>) -> tensor<2xi64>
  func.return %y : tensor<2xi64>
}

// CHECK: ge.ArgMin(
func.func @ArgMin(%x: tensor<2x3xf32>) -> tensor<2xi64> {
  %dimension = ge.Const dense<1> : tensor<i32>
  %y = ge.ArgMin(%x, %dimension) : (tensor<2x3xf32>, tensor<i32>) -> tensor<2xi64>
  func.return %y : tensor<2xi64>
}

// CHECK: ge.TopKV2(
func.func @TopKV2(%x: tensor<2x5xf32>) -> (tensor<2x2xf32>, tensor<2x2xi32>) {
  %k = ge.Const dense<2> : tensor<i32>
  %values, %indices = ge.TopKV2(%x, %k) : (tensor<2x5xf32>, tensor<i32>) -> (tensor<2x2xf32>, tensor<2x2xi32>)
  func.return %values, %indices : tensor<2x2xf32>, tensor<2x2xi32>
}

// CHECK: ge.TopK(
func.func @TopK(%x: tensor<2x5xf32>) -> (tensor<2x2xf32>, tensor<2x2xi32>) {
  %k = ge.Const dense<2> : tensor<i32>
  %values, %indices = ge.TopK(%x, %k) : (tensor<2x5xf32>, tensor<i32>) -> (tensor<2x2xf32>, tensor<2x2xi32>)
  func.return %values, %indices : tensor<2x2xf32>, tensor<2x2xi32>
}

// CHECK: ge.Cumsum(
func.func @Cumsum(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %axis = ge.Const dense<1> : tensor<i32>
  %y = ge.Cumsum(%x, %axis) {exclusive = true, reverse = true} : (tensor<2x3xf32>, tensor<i32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Cumprod(
func.func @Cumprod(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %axis = ge.Const dense<1> : tensor<i32>
  %y = ge.Cumprod(%x, %axis) {exclusive = true, reverse = true} : (tensor<2x3xf32>, tensor<i32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.ReduceSum(
func.func @ReduceSum(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceSum(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceMean(
func.func @ReduceMean(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceMean(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceMax(
func.func @ReduceMax(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceMax(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceMin(
func.func @ReduceMin(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceMin(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceProd(
func.func @ReduceProd(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceProd(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceSumSquare(
func.func @ReduceSumSquare(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceSumSquare(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceL1(
func.func @ReduceL1(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceL1(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceL2(
func.func @ReduceL2(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceL2(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceLogSum(
func.func @ReduceLogSum(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceLogSum(%x, %axes) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceLogSumExp(
func.func @ReduceLogSumExp(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %axes = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.ReduceLogSumExp(%x, %axes) {noop_with_empty_axes = false} : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.ReduceSum(
func.func @ReduceSum_no_axes(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %axes = ge.Const dense<> : tensor<0xi32>
  %y = ge.ReduceSum(%x, %axes) : (tensor<2x3xf32>, tensor<0xi32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.ReduceSumD(
func.func @ReduceSumD(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %y = ge.ReduceSumD(%x) {axes = [1], keep_dims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}

// CHECK: ge.ReduceMeanD(
func.func @ReduceMeanD(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %y = ge.ReduceMeanD(%x) {axes = [1], keep_dims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}

// CHECK: ge.GlobalAveragePool(
func.func @GlobalAveragePool(%x: tensor<1x4x5x6xf32>) -> tensor<1x4x1x1xf32> {
  %y = ge.GlobalAveragePool(%x) : (tensor<1x4x5x6xf32>) -> tensor<1x4x1x1xf32>
  func.return %y : tensor<1x4x1x1xf32>
}

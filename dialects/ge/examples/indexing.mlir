// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Gather(
func.func @Gather(%x: tensor<4x3xf32>) -> tensor<2x3xf32> {
  %indices = ge.Const dense<[3, 0]> : tensor<2xi32>
  %y = ge.Gather(%x, %indices) : (tensor<4x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.GatherV2(
func.func @GatherV2(%x: tensor<2x3xf32>) -> tensor<2x1x2xf32> {
  %indices = ge.Const dense<[[-1, 0]]> : tensor<1x2xi32>
  %axis = ge.Const dense<1> : tensor<i32>
  %y = ge.GatherV2(%x, %indices, %axis) : (tensor<2x3xf32>, tensor<1x2xi32>, tensor<i32>) -> tensor<2x1x2xf32>
  func.return %y : tensor<2x1x2xf32>
}

// CHECK: ge.GatherV2(
func.func @GatherV2_batched(%x: tensor<2x3x4xf32>) -> tensor<2x3x2xf32> {
  %indices = ge.Const dense<[[3, 0], [1, 1]]> : tensor<2x2xi32>
  %axis = ge.Const dense<2> : tensor<i32>
  %y = ge.GatherV2(%x, %indices, %axis) {batch_dims = 1 : i64} : (tensor<2x3x4xf32>, tensor<2x2xi32>, tensor<i32>) -> tensor<2x3x2xf32>
  func.return %y : tensor<2x3x2xf32>
}

// CHECK: ge.GatherElements(
func.func @GatherElements(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %index = ge.Const dense<[[2, 0], [1, 1]]> : tensor<2x2xi32>
  %y = ge.GatherElements(%x, %index) {dim = 1 : i64} : (tensor<2x3xf32>, tensor<2x2xi32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// CHECK: ge.GatherNd(
func.func @GatherNd(%x: tensor<2x3x4xf32>) -> tensor<2x4xf32> {
  %indices = ge.Const dense<[[1, 2], [0, -1]]> : tensor<2x2xi32>
  %y = ge.GatherNd(%x, %indices) : (tensor<2x3x4xf32>, tensor<2x2xi32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// CHECK: ge.ScatterElements(
func.func @ScatterElements(%data: tensor<2x3xf32>, %updates: tensor<2x1xf32>) -> tensor<2x3xf32> {
  %indices = ge.Const dense<[[2], [0]]> : tensor<2x1xi32>
  %y = ge.ScatterElements(%data, %indices, %updates) {axis = 1 : i64} : (tensor<2x3xf32>, tensor<2x1xi32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.TensorScatterUpdate(
func.func @TensorScatterUpdate(%data: tensor<4x3xf32>, %updates: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %indices = ge.Const dense<1> : tensor<2x1xi32>
  %y = ge.TensorScatterUpdate(%data, %indices, %updates) {reduction = "add"} : (tensor<4x3xf32>, tensor<2x1xi32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

// CHECK: ge.OnnxOneHot(
func.func @OnnxOneHot(%values: tensor<2xf32>) -> tensor<3x4xf32> {
  %x = ge.Const dense<[0, 2, -1]> : tensor<3xi64>
  %depth = ge.Const dense<4> : tensor<i64>
  %y = ge.OnnxOneHot(%x, %depth, %values) : (tensor<3xi64>, tensor<i64>, tensor<2xf32>) -> tensor<3x4xf32>
  func.return %y : tensor<3x4xf32>
}

// CHECK: ge.NonZero(
func.func @NonZero(%x: tensor<2x3xi1>) -> tensor<2x?xi64> {
  %y = ge.NonZero(%x) {transpose = true} : (tensor<2x3xi1>) -> tensor<2x?xi64>
  func.return %y : tensor<2x?xi64>
}

// CHECK: ge.NonZero(
func.func @NonZero_rows(%x: tensor<2x3xi1>) -> tensor<?x2xi32> {
  %y = ge.NonZero(%x) {transpose = false, dtype = 3} : (tensor<2x3xi1>) -> tensor<?x2xi32>
  func.return %y : tensor<?x2xi32>
}

// CHECK: ge.OneHot(
func.func @OneHot(%on: tensor<f32>, %off: tensor<1xf32>) -> tensor<4x3xf32> {
  %x = ge.Const dense<[0, 2, -1]> : tensor<3xi64>
  %depth = ge.Const dense<4> : tensor<i32>
  %y = ge.OneHot(%x, %depth, %on, %off) {axis = 0} : (tensor<3xi64>, tensor<i32>, tensor<f32>, tensor<1xf32>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Identity(
func.func @Identity(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %y = ge.Identity(%x) : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  func.return %y : tensor<2x3x4xf32>
}

// CHECK: ge.Flatten(
func.func @Flatten(%x: tensor<2x3x4xf32>) -> tensor<2x12xf32> {
  %y = ge.Flatten(%x) : (tensor<2x3x4xf32>) -> tensor<2x12xf32>
  func.return %y : tensor<2x12xf32>
}

// CHECK: ge.Reshape(
func.func @Reshape(%x: tensor<2x3x4xf32>) -> tensor<2x12xf32> {
  %shape = ge.Const dense<[0, -1]> : tensor<2xi32>
  %y = ge.Reshape(%x, %shape) : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<2x12xf32>
  func.return %y : tensor<2x12xf32>
}

// CHECK: ge.Reshape(
func.func @Reshape_part(%x: tensor<2x6x4xf32>) -> tensor<2x3x2x4xf32> {
  %shape = ge.Const dense<[3, 2]> : tensor<2xi32>
  %y = ge.Reshape(%x, %shape) {axis = 1 : i64, num_axes = 1 : i64} : (tensor<2x6x4xf32>, tensor<2xi32>) -> tensor<2x3x2x4xf32>
  func.return %y : tensor<2x3x2x4xf32>
}

// CHECK: ge.Squeeze(
func.func @Squeeze(%x: tensor<1x3x1xf32>) -> tensor<1x3xf32> {
  %y = ge.Squeeze(%x) {axis = [-1]} : (tensor<1x3x1xf32>) -> tensor<1x3xf32>
  func.return %y : tensor<1x3xf32>
}

// CHECK: ge.SqueezeV3(
func.func @SqueezeV3(%x: tensor<1x3x1xf32>) -> tensor<3x1xf32> {
  %axes = ge.Const dense<0> : tensor<1xi32>
  %y = ge.SqueezeV3(%x, %axes) : (tensor<1x3x1xf32>, tensor<1xi32>) -> tensor<3x1xf32>
  func.return %y : tensor<3x1xf32>
}

// CHECK: ge.Unsqueeze(
func.func @Unsqueeze(%x: tensor<2x3xf32>) -> tensor<1x2x3x1xf32> {
  %y = ge.Unsqueeze(%x) {axes = [0, -1]} : (tensor<2x3xf32>) -> tensor<1x2x3x1xf32>
  func.return %y : tensor<1x2x3x1xf32>
}

// CHECK: ge.UnsqueezeV3(
func.func @UnsqueezeV3(%x: tensor<2x3xf32>) -> tensor<2x1x3xf32> {
  %axes = ge.Const dense<1> : tensor<1xi32>
  %y = ge.UnsqueezeV3(%x, %axes) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x1x3xf32>
  func.return %y : tensor<2x1x3xf32>
}

// CHECK: ge.ExpandDims(
func.func @ExpandDims(%x: tensor<2x3xf32>) -> tensor<2x3x1xf32> {
  %axis = ge.Const dense<-1> : tensor<i32>
  %y = ge.ExpandDims(%x, %axis) : (tensor<2x3xf32>, tensor<i32>) -> tensor<2x3x1xf32>
  func.return %y : tensor<2x3x1xf32>
}

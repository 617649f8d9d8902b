// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Relu(
func.func @Relu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Relu(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Relu6(
func.func @Relu6(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Relu6(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.ThresholdedRelu(
func.func @ThresholdedRelu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.ThresholdedRelu(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Elu(
func.func @Elu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Elu(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Celu(
func.func @Celu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Celu(%x) {alpha1 = 2.0 : f32, alpha2 = 2.0 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Celu(
func.func @Celu_scaled(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Celu(%x) {alpha1 = 2.0 : f32, alpha2 = 0.5 : f32, alpha3 = 3.0 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Sigmoid(
func.func @Sigmoid(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Sigmoid(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.HardSigmoid(
func.func @HardSigmoid(%input_x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %output_y = ge.HardSigmoid(%input_x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %output_y : tensor<2x3xf32>
}

// CHECK: ge.HardSwish(
func.func @HardSwish(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.HardSwish(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Swish(
func.func @Swish(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Swish(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Softplus(
func.func @Softplus(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Softplus(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Softsign(
func.func @Softsign(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Softsign(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Mish(
func.func @Mish(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Mish(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.FastGelu(
func.func @FastGelu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.FastGelu(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Gelu(
func.func @Gelu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Gelu(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.GeluV2(
func.func @GeluV2(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.GeluV2(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.SoftmaxV2(
func.func @SoftmaxV2(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.SoftmaxV2(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.LogSoftmaxV2(
func.func @LogSoftmaxV2(%logits: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %logsoftmax = ge.LogSoftmaxV2(%logits) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %logsoftmax : tensor<2x3xf32>
}

// CHECK: ge.Hardmax(
func.func @Hardmax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Hardmax(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.LeakyRelu(
func.func @LeakyRelu(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.LeakyRelu(%x) {negative_slope = 1.250000e-01 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Elu(
func.func @Elu_scaled(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Elu(%x) {alpha = 5.000000e-01 : f32, scale = 2.000000e+00 : f32, input_scale = 1.500000e+00 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.GeluV2(
func.func @GeluV2_tanh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.GeluV2(%x) {approximate = "tanh"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.PRelu(
func.func @PRelu(%x: tensor<2x3xf32>, %weight: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.PRelu(%x, %weight) {per_channel = true} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.PRelu(
func.func @PRelu_per_channel(%x: tensor<1x4x5x6xf32>, %weight: tensor<4xf32>) -> tensor<1x4x5x6xf32> {
  %y = ge.PRelu(%x, %weight) {per_channel = true} : (tensor<1x4x5x6xf32>, tensor<4xf32>) -> tensor<1x4x5x6xf32>
  func.return %y : tensor<1x4x5x6xf32>
}

// CHECK: ge.SoftmaxV2(
func.func @SoftmaxV2_axes(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %y = ge.SoftmaxV2(%x) {axes = [0, 2]} : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  func.return %y : tensor<2x3x4xf32>
}

// CHECK: ge.LogSoftmaxV2(
func.func @LogSoftmaxV2_axes(%logits: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %logsoftmax = ge.LogSoftmaxV2(%logits) {axes = [0, 2]} : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  func.return %logsoftmax : tensor<2x3x4xf32>
}

// CHECK: ge.HardMax(
func.func @HardMax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.HardMax(%x) {axis = 0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.CommonLSTM(
func.func @CommonLSTM(%x: tensor<4x2x5xf32>, %w: tensor<2x12x5xf32>, %r: tensor<2x12x3xf32>, %b: tensor<2x24xf32>) -> (tensor<4x2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>) {
  %y, %h, %c = ge.CommonLSTM(%x, %w, %r, %b) {hidden_size = 3, direction = "bidirectional"} : (tensor<4x2x5xf32>, tensor<2x12x5xf32>, tensor<2x12x3xf32>, tensor<2x24xf32>) -> (tensor<4x2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>)
  func.return %y, %h, %c : tensor<4x2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>
}

// CHECK: ge.CommonGRU(
func.func @CommonGRU(%x: tensor<4x2x5xf32>, %w: tensor<2x9x5xf32>, %r: tensor<2x9x3xf32>, %b: tensor<2x18xf32>) -> (tensor<4x2x2x3xf32>, tensor<2x2x3xf32>) {
  %y, %h = ge.CommonGRU(%x, %w, %r, %b) {hidden_size = 3, direction = "bidirectional", linear_before_reset = 1} : (tensor<4x2x5xf32>, tensor<2x9x5xf32>, tensor<2x9x3xf32>, tensor<2x18xf32>) -> (tensor<4x2x2x3xf32>, tensor<2x2x3xf32>)
  func.return %y, %h : tensor<4x2x2x3xf32>, tensor<2x2x3xf32>
}

// CHECK: ge.OnnxRNN(
func.func @OnnxRNN(%x: tensor<4x2x5xf32>, %w: tensor<2x3x5xf32>, %r: tensor<2x3x3xf32>, %b: tensor<2x6xf32>) -> (tensor<4x2x2x3xf32>, tensor<2x2x3xf32>) {
  %y, %h = ge.OnnxRNN(%x, %w, %r, %b) {hidden_size = 3, direction = "bidirectional"} : (tensor<4x2x5xf32>, tensor<2x3x5xf32>, tensor<2x3x3xf32>, tensor<2x6xf32>) -> (tensor<4x2x2x3xf32>, tensor<2x2x3xf32>)
  func.return %y, %h : tensor<4x2x2x3xf32>, tensor<2x2x3xf32>
}

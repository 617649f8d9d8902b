// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<1x1x0x2xf32>) {
  // expected-error @+1 {{'ge.MaxPoolV3' op expected at least 1 element to pool, found tensor<1x1x0x2xf32>}}
  %0 = ge.MaxPoolV3(%x) {ksize = [1, 1, 1, 1], strides = [1, 1, 1, 1], global_pooling = true} : (tensor<1x1x0x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  // expected-error @+1 {{'ge.AdaptiveAvgPool2d' op expected 2 positive output sizes, found [0, 1]}}
  %0 = ge.AdaptiveAvgPool2d(%x) {output_size = [0, 1]} : (tensor<1x4x5x6xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.AdaptiveAvgPool2d' op expected 'x' to have rank 3 or 4, found tensor<2x3xf32>}}
  %0 = ge.AdaptiveAvgPool2d(%x) {output_size = [1, 1]} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>, %scale: tensor<4xf32>, %offset: tensor<4xf32>) {
  // expected-error @+1 {{'ge.BatchNorm' op expected 'x' to have rank 2 or more, found tensor<4xf32>}}
  %0 = ge.BatchNorm(%x, %scale, %offset) : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %scale: tensor<4xf32>, %offset: tensor<4xf32>) {
  // expected-error @+1 {{'ge.BatchNorm' op expected 'scale' to have one element per channel, 3, found tensor<4xf32>}}
  %0 = ge.BatchNorm(%x, %scale, %offset) : (tensor<2x3xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %scale: tensor<4xf32>, %offset: tensor<4xf32>) {
  // expected-error @+1 {{'ge.BatchNorm' op expected 'mean' unless 'is_training' is set, found none}}
  %0 = ge.BatchNorm(%x, %scale, %offset) {is_training = false} : (tensor<2x3xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %gamma: tensor<4xf32>, %beta: tensor<4xf32>) {
  // expected-error @+1 {{'ge.GroupNorm' op expected 'num_groups' to divide the 4 channels, found 3}}
  %0 = ge.GroupNorm(%x, %gamma, %beta) {num_groups = 3 : i64} : (tensor<1x4x5x6xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  // expected-error @+1 {{'ge.LRN' op expected a 'depth_radius' of 0 or more, found -1}}
  %0 = ge.LRN(%x) {depth_radius = -1 : i64} : (tensor<1x4x5x6xf32>) -> tensor<*xf32>
  func.return
}

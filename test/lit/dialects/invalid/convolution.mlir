// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected 4 entries in 'strides', found [1, 1]}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1]} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected positive entries in 'strides', found [1, 1, 0, 1]}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 0, 1]} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected 'strides' to be 1 on the N and C axes of NCHW, found [1, 2, 1, 1]}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 2, 1, 1]} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected 4 entries in 'pads', found [0, 0]}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0]} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected no negative entry in 'pads', found [0, 0, -1, 0]}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0, -1, 0]} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected a padded size of at least the window's, 7, found 5}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1]} : (tensor<1x4x5x6xf32>, tensor<2x4x7x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x0x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected a filter with at least 1 element per axis, found tensor<2x4x0x3xf32>}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1]} : (tensor<1x4x5x6xf32>, tensor<2x4x0x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected 'groups' to be positive, found 0}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1], groups = 0 : i64} : (tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x3x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected 3 input channels for the NCHW filter tensor<2x3x3x3xf32>, found 4 in the NCHW input tensor<1x4x5x6xf32>}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1]} : (tensor<1x4x5x6xf32>, tensor<2x3x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{'ge.Conv2DV2' op expected output channels that 2 groups share, found 3}}
  %0 = ge.Conv2DV2(%x, %filter) {strides = [1, 1, 1, 1], groups = 2 : i64} : (tensor<1x4x5x6xf32>, tensor<3x2x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<4x2x3x3xf32>) {
  %input_size = ge.Const dense<0> : tensor<4xi32>
  // expected-error @+1 {{'ge.Conv2DTranspose' op expected 'groups' to be positive, found 0}}
  %0 = ge.Conv2DTranspose(%input_size, %x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW", groups = 0 : i64} : (tensor<4xi32>, tensor<1x4x5x6xf32>, tensor<4x2x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<4x2x3x3xf32>) {
  %input_size = ge.Const dense<0> : tensor<4xi32>
  // expected-error @+1 {{'ge.Conv2DTranspose' op expected 4 entries of 0 or more in 'output_padding', found [0]}}
  %0 = ge.Conv2DTranspose(%input_size, %x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW", output_padding = [0]} : (tensor<4xi32>, tensor<1x4x5x6xf32>, tensor<4x2x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<4x2x3x3xf32>) {
  %input_size = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.Conv2DTranspose' op expected 4 entries in 'input_size', found tensor<1xi32>}}
  %0 = ge.Conv2DTranspose(%input_size, %x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (tensor<1xi32>, tensor<1x4x5x6xf32>, tensor<4x2x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<2x4x3x3xf32>) {
  %input_size = ge.Const dense<0> : tensor<4xi32>
  // expected-error @+1 {{'ge.Conv2DTranspose' op expected 2 input channels in 1 equal groups for tensor<2x4x3x3xf32>, found 4}}
  %0 = ge.Conv2DTranspose(%input_size, %x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (tensor<4xi32>, tensor<1x4x5x6xf32>, tensor<2x4x3x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>, %filter: tensor<4x2x3x3xf32>) {
  %input_size = ge.Const dense<[1, 2, 6, 8]> : tensor<4xi32>
  // expected-error @+1 {{'ge.Conv2DTranspose' op expected a result of at least 7 elements on each axis, found 6}}
  %0 = ge.Conv2DTranspose(%input_size, %x, %filter) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], data_format = "NCHW"} : (tensor<4xi32>, tensor<1x4x5x6xf32>, tensor<4x2x3x3xf32>) -> tensor<*xf32>
  func.return
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Resize' op expected either 'scales' or 'sizes', found neither}}
  %0 = ge.Resize(%x) : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %scales = ge.Const dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
  %sizes = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.Resize' op expected either 'scales' or 'sizes', found both}}
  %0 = ge.Resize(%x, %scales, %sizes) {operandSegmentSizes = array<i32: 1, 0, 1, 1>} : (tensor<2x3xf32>, tensor<2xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %scales = ge.Const dense<2.000000e+00> : tensor<1xf32>
  // expected-error @+1 {{'ge.Resize' op expected 2 scales or sizes, found 1}}
  %0 = ge.Resize(%x, %scales) {operandSegmentSizes = array<i32: 1, 0, 1, 0>} : (tensor<2x3xf32>, tensor<1xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %scales = ge.Const dense<[1.000000e+00, 0.000000e+00]> : tensor<2xf32>
  // expected-error @+1 {{'ge.Resize' op expected positive, finite scales, found 0.0}}
  %0 = ge.Resize(%x, %scales) {operandSegmentSizes = array<i32: 1, 0, 1, 0>} : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  %scales = ge.Const dense<2.000000e+00> : tensor<1xf32>
  // expected-error @+1 {{'ge.Resize' op expected floats in the mode 'linear', found tensor<2xi32>}}
  %0 = ge.Resize(%x, %scales) {operandSegmentSizes = array<i32: 1, 0, 1, 0>, mode = "linear"} : (tensor<2xi32>, tensor<1xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  %size = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.ResizeNearestNeighborV2' op expected 'align_corners' or 'half_pixel_centers', found both}}
  %0 = ge.ResizeNearestNeighborV2(%x, %size) {align_corners = true, half_pixel_centers = true} : (tensor<1x4x5x6xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  %size = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.ResizeNearestNeighborV2' op expected 'scales' of 0, found [2.0, 2.0]}}
  %0 = ge.ResizeNearestNeighborV2(%x, %size) {scales = [2.000000e+00 : f32, 2.000000e+00 : f32]} : (tensor<1x4x5x6xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  %size = ge.Const dense<1> : tensor<1xi32>
  // expected-error @+1 {{'ge.ResizeNearestNeighborV2' op expected a height and a width in 'size', found tensor<1xi32>}}
  %0 = ge.ResizeNearestNeighborV2(%x, %size) : (tensor<1x4x5x6xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x1x0x1xf32>) {
  %size = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.ResizeNearestNeighborV2' op expected elements to resample, found tensor<1x1x0x1xf32>}}
  %0 = ge.ResizeNearestNeighborV2(%x, %size) : (tensor<1x1x0x1xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

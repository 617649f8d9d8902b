// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  %offsets = ge.Const dense<0> : tensor<2xi32>
  %size = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.Slice' op expected bounds of one length, found [2, 1]}}
  %0 = ge.Slice(%x, %offsets, %size) : (tensor<2x3xf32>, tensor<2xi32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %offsets = ge.Const dense<0> : tensor<1xi32>
  %size = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.Slice' op expected 2 offsets, found 1}}
  %0 = ge.Slice(%x, %offsets, %size) : (tensor<2x3xf32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %offsets = ge.Const dense<1> : tensor<2xi32>
  %size = ge.Const dense<[2, 1]> : tensor<2xi32>
  // expected-error @+1 {{'ge.Slice' op expected a slice within tensor<2x3xf32>, found offset 1 and size 2}}
  %0 = ge.Slice(%x, %offsets, %size) : (tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %begin = ge.Const dense<0> : tensor<1xi32>
  %end = ge.Const dense<0> : tensor<1xi32>
  %strides = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.StridedSlice' op expected no stride of 0, found 0}}
  %0 = ge.StridedSlice(%x, %begin, %end, %strides) : (tensor<2x3xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %begin = ge.Const dense<2> : tensor<1xi32>
  %end = ge.Const dense<0> : tensor<1xi32>
  %strides = ge.Const dense<1> : tensor<1xi32>
  // expected-error @+1 {{'ge.StridedSlice' op expected an index in [-2, 1], found 2}}
  %0 = ge.StridedSlice(%x, %begin, %end, %strides) {shrink_axis_mask = 1 : i64} : (tensor<2x3xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %begin = ge.Const dense<0> : tensor<2xi32>
  %end = ge.Const dense<0> : tensor<2xi32>
  %strides = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.StridedSlice' op expected at most 1 ellipsis, found 2}}
  %0 = ge.StridedSlice(%x, %begin, %end, %strides) {ellipsis_mask = 3 : i64} : (tensor<2x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %begin = ge.Const dense<0> : tensor<2xi32>
  %end = ge.Const dense<0> : tensor<2xi32>
  %strides = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.StridedSlice' op expected bounds for at most 1 axes, found 2}}
  %0 = ge.StridedSlice(%x, %begin, %end, %strides) : (tensor<4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %begin = ge.Const dense<0> : tensor<1xi32>
  %end = ge.Const dense<0> : tensor<1xi32>
  %axes = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.StridedSliceV2' op expected no ellipsis or new axis beside 'axes', found one}}
  %0 = ge.StridedSliceV2(%x, %begin, %end, %axes) {new_axis_mask = 1 : i64} : (tensor<2x3xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

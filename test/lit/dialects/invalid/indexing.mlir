// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  %indices = ge.Const dense<0> : tensor<1xi32>
  %axis = ge.Const dense<0> : tensor<i32>
  // expected-error @+1 {{'ge.GatherV2' op expected 'batch_dims' in [0, 0], found 1}}
  %0 = ge.GatherV2(%x, %indices, %axis) {batch_dims = 1 : i64} : (tensor<2x3xf32>, tensor<1xi32>, tensor<i32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %indices: tensor<3x1xi32>) {
  %axis = ge.Const dense<1> : tensor<i32>
  // expected-error @+1 {{'ge.GatherV2' op expected the first 1 sizes to be equal, found tensor<2x3xf32> and tensor<3x1xi32>}}
  %0 = ge.GatherV2(%x, %indices, %axis) {batch_dims = 1 : i64} : (tensor<2x3xf32>, tensor<3x1xi32>, tensor<i32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %index = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.GatherElements' op expected indices of the rank of tensor<2x3xf32>, found tensor<1xi32>}}
  %0 = ge.GatherElements(%x, %index) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %index: tensor<2x4xi32>) {
  // expected-error @+1 {{'ge.GatherElements' op expected indices no larger than tensor<2x3xf32> on axis 1, found tensor<2x4xi32>}}
  %0 = ge.GatherElements(%x, %index) : (tensor<2x3xf32>, tensor<2x4xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %indices = ge.Const dense<0> : tensor<i32>
  // expected-error @+1 {{'ge.GatherNd' op expected indices of rank 1 or more, found tensor<i32>}}
  %0 = ge.GatherNd(%x, %indices) : (tensor<2x3xf32>, tensor<i32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %indices: tensor<1x3xi32>) {
  // expected-error @+1 {{'ge.GatherNd' op expected 1 to 2 coordinates in each index into tensor<2x3xf32>, found 3}}
  %0 = ge.GatherNd(%x, %indices) : (tensor<2x3xf32>, tensor<1x3xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%data: tensor<2x3xf32>, %indices: tensor<1x3xi32>, %updates: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.ScatterElements' op expected updates of type tensor<1x3xf32>, found tensor<2x3xf32>}}
  %0 = ge.ScatterElements(%data, %indices, %updates) : (tensor<2x3xf32>, tensor<1x3xi32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%values: tensor<2x3xf32>) {
  %x = ge.Const dense<0> : tensor<1xi32>
  %depth = ge.Const dense<2> : tensor<i32>
  // expected-error @+1 {{'ge.OnnxOneHot' op expected 'values' to hold two elements, found tensor<2x3xf32>}}
  %0 = ge.OnnxOneHot(%x, %depth, %values) : (tensor<1xi32>, tensor<i32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%values: tensor<2xf32>) {
  %x = ge.Const dense<0> : tensor<1xi32>
  %depth = ge.Const dense<-2> : tensor<i32>
  // expected-error @+1 {{'ge.OnnxOneHot' op expected a 'depth' of 0 or more, found -2}}
  %0 = ge.OnnxOneHot(%x, %depth, %values) : (tensor<1xi32>, tensor<i32>, tensor<2xf32>) -> tensor<*xf32>
  func.return
}

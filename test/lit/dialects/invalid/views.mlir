// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  %shape = ge.Const dense<-1> : tensor<2xi32>
  // expected-error @+1 {{'ge.Reshape' op expected at most one -1 in the shape, found [-1, -1]}}
  %0 = ge.Reshape(%x, %shape) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %shape = ge.Const dense<-2> : tensor<1xi32>
  // expected-error @+1 {{'ge.Reshape' op expected sizes of -1 or more, found [-2]}}
  %0 = ge.Reshape(%x, %shape) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %shape = ge.Const dense<[6, 1, 0]> : tensor<3xi32>
  // expected-error @+1 {{'ge.Reshape' op expected 0 only on an axis of tensor<2x3xf32>, found [6, 1, 0]}}
  %0 = ge.Reshape(%x, %shape) : (tensor<2x3xf32>, tensor<3xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %shape = ge.Const dense<[4, -1]> : tensor<2xi32>
  // expected-error @+1 {{'ge.Reshape' op expected a shape that holds the 6 elements of tensor<2x3xf32>, found [4, -1]}}
  %0 = ge.Reshape(%x, %shape) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %shape = ge.Const dense<6> : tensor<1xi32>
  // expected-error @+1 {{'ge.Reshape' op expected a range of the axes of tensor<2x3xf32>, found axis 3 and num_axes -1}}
  %0 = ge.Reshape(%x, %shape) {axis = 3 : i64} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Flatten' op expected an axis in [-2, 2], found 3}}
  %0 = ge.Flatten(%x) {axis = 3 : i64} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Squeeze' op expected size 1 on axis 0, found tensor<2x3xf32>}}
  %0 = ge.Squeeze(%x) {axis = [0]} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

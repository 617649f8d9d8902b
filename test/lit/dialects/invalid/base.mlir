// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Relu' op expected 1 operand, found 2}}
  %y = ge.Relu(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.ConcatV2' op expected at least 1 operand, found 0}}
  %y = ge.ConcatV2() : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.MatMul' op expected 2 to 3 operands, found 1}}
  %y = ge.MatMul(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Relu' op expected 1 result, found 2}}
  %y, %z = ge.Relu(%x) : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>)
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Relu' op expected the result type tensor<2x3xf32>, found tensor<3x2xf32>}}
  %y = ge.Relu(%x) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  func.return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{'ge.Relu' op expected a tensor of booleans, integers or floats, found f32}}
  %y = ge.Relu(%x) : (f32) -> f32
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Muls' op expected the attribute 'value', found none}}
  %y = ge.Muls(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Muls' op expected 'value' to be a float, found "two"}}
  %y = ge.Muls(%x) {value = "two"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.GeluV2' op expected 'approximate' to be one of none, tanh, found "fast"}}
  %y = ge.GeluV2(%x) {approximate = "fast"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Cast' op expected 'dst_type' to be an element type's number in GE's DataType, found 13 : i64}}
  %y = ge.Cast(%x) {dst_type = 13} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.LeakyRelu' op has no attribute 'negative_slop'; did you mean 'negative_slope'?}}
  %y = "ge.LeakyRelu"(%x) <{negative_slop = 1.0}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.MatMul' op expected 'operandSegmentSizes' to divide 2 operands among the ports, found [2, 0, 0]}}
  %y = ge.MatMul(%x, %x) {operandSegmentSizes = array<i32: 2, 0, 0>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.PartitionedCall' op expected 1 region, found 0}}
  %y = ge.PartitionedCall(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SplitD' op expected 2 results, found 1}}
  %y = ge.SplitD(%x) {split_dim = 0, num_split = 2} : (tensor<2x3xf32>) -> tensor<1x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Const' op expected the result type tensor<2xf32>, found tensor<2x3xf32>}}
  %y = "ge.Const"() {value = dense<1.0> : tensor<2xf32>} : () -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Const' op expected 24 bytes for tensor<2x3xf32>, found 8}}
  %y = ge.Const #ge.weight<unsaved, size = 8> : tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Const' op expected a static shape, found tensor<?xf32>}}
  %y = ge.Const #ge.weight<unsaved, size = 8> : tensor<?xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Opaque' op expected an operand for each of 1 capture, found 0}}
  %y = ge.Opaque() {type = "Scan", captures = ["a"]} : () -> tensor<2x3xf32>
  func.return
}

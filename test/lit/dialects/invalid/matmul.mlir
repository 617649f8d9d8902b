// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x1: tensor<2x3xf32>, %x2: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.MatMul' op expected equal contracted sizes, found 3 in tensor<2x3xf32> and 2 in tensor<2x3xf32>}}
  %0 = ge.MatMul(%x1, %x2) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x1: tensor<4xf32>, %x2: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.MatMul' op expected 'x1' to have rank 2, found tensor<4xf32>}}
  %0 = ge.MatMul(%x1, %x2) : (tensor<4xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x1: tensor<f32>, %x2: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.BatchMatMul' op expected operands of rank 1 or more, found tensor<f32> and tensor<2x3xf32>}}
  %0 = ge.BatchMatMul(%x1, %x2) : (tensor<f32>, tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x1: tensor<2x3xf32>, %x2: tensor<3x2xf32>, %bias: tensor<4xf32>) {
  // expected-error @+1 {{'ge.MatMul' op expected a bias of 2 elements, found tensor<4xf32>}}
  %0 = ge.MatMul(%x1, %x2, %bias) : (tensor<2x3xf32>, tensor<3x2xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x1: tensor<2x3xf32>, %x2: tensor<3x2xf32>) {
  // expected-error @+1 {{'ge.MatMulV2' op expected no quantisation offsets, found offset_x = 1}}
  %0 = ge.MatMulV2(%x1, %x2) {offset_x = 1 : i64} : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<4xf32>, %alpha: tensor<f32>, %beta: tensor<f32>) {
  // expected-error @+1 {{'ge.GEMM' op expected equal contracted sizes, found 3 in tensor<2x3xf32> and 2 in tensor<2x3xf32>}}
  %0 = ge.GEMM(%a, %b, %c, %alpha, %beta) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x1xf32>, %c: tensor<4xf32>, %alpha: tensor<f32>, %beta: tensor<f32>) {
  // expected-error @+1 {{'ge.GEMM' op expected 'c' to broadcast to tensor<2x1xf32>, found tensor<4xf32>}}
  %0 = ge.GEMM(%a, %b, %c, %alpha, %beta) : (tensor<2x3xf32>, tensor<3x1xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<4xf32>, %alpha: tensor<4xf32>, %beta: tensor<f32>) {
  // expected-error @+1 {{'ge.GEMM' op expected 'alpha' to hold one element, found tensor<4xf32>}}
  %0 = ge.GEMM(%a, %b, %c, %alpha, %beta) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<4xf32>, tensor<4xf32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Einsum' op expected an equation such as 'ij,jk->ik', found 'i2'}}
  %0 = ge.Einsum(%xa) {equation = "i2"} : (tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Einsum' op expected a result of distinct labels that the operands have, found 'j'}}
  %0 = ge.Einsum(%xa) {equation = "i->j"} : (tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Einsum' op expected 1 terms in the equation, found 2}}
  %0 = ge.Einsum(%xa) {equation = "i,i"} : (tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Einsum' op expected an axis per label of 'ij', found tensor<4xf32>}}
  %0 = ge.Einsum(%xa) {equation = "ij"} : (tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Einsum' op expected one size for the label 'i', found tensor<2x3xf32>}}
  %0 = ge.Einsum(%xa) {equation = "ii"} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.Einsum' op expected an ellipsis in the result, found 'i'}}
  %0 = ge.Einsum(%xa) {equation = "...i->i"} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

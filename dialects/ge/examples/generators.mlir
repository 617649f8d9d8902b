// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Shape(
func.func @Shape(%x: tensor<2x3xf32>) -> tensor<2xi32> {
  %y = ge.Shape(%x) : (tensor<2x3xf32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}

// CHECK: ge.Size(
func.func @Size(%x: tensor<2x3xf32>) -> tensor<i32> {
  %y = ge.Size(%x) : (tensor<2x3xf32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK: ge.ZerosLike(
func.func @ZerosLike(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.ZerosLike(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.OnesLike(
func.func @OnesLike(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.OnesLike(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Fill(
func.func @Fill(%value: tensor<f32>) -> tensor<2x3xf32> {
  %dims = ge.Const dense<[2, 3]> : tensor<2xi32>
  %y = ge.Fill(%dims, %value) : (tensor<2xi32>, tensor<f32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Range(
func.func @Range() -> tensor<3xi32> {
  %start = ge.Const dense<1> : tensor<i32>
  %limit = ge.Const dense<7> : tensor<i32>
  %delta = ge.Const dense<2> : tensor<i32>
  %y = ge.Range(%start, %limit, %delta) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// CHECK: ge.Range(
func.func @Range_closed() -> tensor<4xi32> {
  %start = ge.Const dense<7> : tensor<i32>
  %limit = ge.Const dense<1> : tensor<i32>
  %delta = ge.Const dense<-2> : tensor<i32>
  %y = ge.Range(%start, %limit, %delta) {is_closed = true} : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<4xi32>
  func.return %y : tensor<4xi32>
}

// CHECK: ge.Range(
func.func @Range_floats() -> tensor<5xf32> {
  %start = ge.Const dense<0.000000e+00> : tensor<f32>
  %limit = ge.Const dense<1.000000e+00> : tensor<f32>
  %delta = ge.Const dense<2.500000e-01> : tensor<f32>
  %y = ge.Range(%start, %limit, %delta) {is_closed = true} : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<5xf32>
  func.return %y : tensor<5xf32>
}

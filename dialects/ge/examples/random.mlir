// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.OnnxRandomUniform(
func.func @OnnxRandomUniform() -> tensor<100x100xf32> {
  %y = ge.OnnxRandomUniform() {shape = [100, 100], low = -1.0 : f32, high = 3.0 : f32} : () -> tensor<100x100xf32>
  func.return %y : tensor<100x100xf32>
}

// CHECK: ge.RandomUniformLike(
func.func @RandomUniformLike(%x: tensor<100x100xi32>) -> tensor<100x100xf32> {
  %y = ge.RandomUniformLike(%x) : (tensor<100x100xi32>) -> tensor<100x100xf32>
  func.return %y : tensor<100x100xf32>
}

// CHECK: ge.RandomNormal(
func.func @RandomNormal() -> tensor<100x100xf64> {
  %y = ge.RandomNormal() {shape = [100, 100], dtype = 11 : i64} : () -> tensor<100x100xf64>
  func.return %y : tensor<100x100xf64>
}

// CHECK: ge.RandomNormalLike(
func.func @RandomNormalLike(%x: tensor<100x100xf32>) -> tensor<100x100xf32> {
  %y = ge.RandomNormalLike(%x) {mean = 5.0 : f32, scale = 2.0 : f32} : (tensor<100x100xf32>) -> tensor<100x100xf32>
  func.return %y : tensor<100x100xf32>
}

// CHECK: ge.RandomUniform(
func.func @RandomUniform() -> tensor<100x100xf32> {
  %shape = ge.Const dense<100> : tensor<2xi32>
  %y = ge.RandomUniform(%shape) {dtype = 0} : (tensor<2xi32>) -> tensor<100x100xf32>
  func.return %y : tensor<100x100xf32>
}

// CHECK: ge.RandomStandardNormal(
func.func @RandomStandardNormal() -> tensor<100x100xf32> {
  %shape = ge.Const dense<100> : tensor<2xi32>
  %y = ge.RandomStandardNormal(%shape) {dtype = 0} : (tensor<2xi32>) -> tensor<100x100xf32>
  func.return %y : tensor<100x100xf32>
}

// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Exp(
func.func @Exp(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Exp(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Log(
func.func @Log(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Log(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Neg(
func.func @Neg(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Neg(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Abs(
func.func @Abs(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Abs(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Sign(
func.func @Sign(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Sign(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Square(
func.func @Square(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Square(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Sqrt(
func.func @Sqrt(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Sqrt(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Rsqrt(
func.func @Rsqrt(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Rsqrt(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Reciprocal(
func.func @Reciprocal(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Reciprocal(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Erf(
func.func @Erf(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Erf(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Expm1(
func.func @Expm1(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Expm1(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Log1p(
func.func @Log1p(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Log1p(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Floor(
func.func @Floor(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Floor(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Ceil(
func.func @Ceil(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Ceil(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Round(
func.func @Round(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Round(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Sin(
func.func @Sin(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Sin(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Cos(
func.func @Cos(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Cos(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Tan(
func.func @Tan(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Tan(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Asin(
func.func @Asin(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Asin(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Acos(
func.func @Acos(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Acos(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Atan(
func.func @Atan(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Atan(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Sinh(
func.func @Sinh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Sinh(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Cosh(
func.func @Cosh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Cosh(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Tanh(
func.func @Tanh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Tanh(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Asinh(
func.func @Asinh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Asinh(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Acosh(
func.func @Acosh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Acosh(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Atanh(
func.func @Atanh(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Atanh(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Exp(
func.func @Exp_base(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Exp(%x) {base = 2.000000e+00 : f32, scale = 5.000000e-01 : f32, shift = 3.000000e+00 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Log(
func.func @Log_base(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Log(%x) {base = 2.000000e+00 : f32, scale = 5.000000e-01 : f32, shift = 3.000000e+00 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

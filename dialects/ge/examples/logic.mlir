// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Equal(
func.func @Equal(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi1> {
  %y = ge.Equal(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.NotEqual(
func.func @NotEqual(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi1> {
  %y = ge.NotEqual(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.Greater(
func.func @Greater(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi1> {
  %y = ge.Greater(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.GreaterEqual(
func.func @GreaterEqual(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi1> {
  %y = ge.GreaterEqual(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.Less(
func.func @Less(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi1> {
  %y = ge.Less(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.LessEqual(
func.func @LessEqual(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi1> {
  %y = ge.LessEqual(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.BitwiseAnd(
func.func @BitwiseAnd(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi32> {
  %y = ge.BitwiseAnd(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.BitwiseOr(
func.func @BitwiseOr(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi32> {
  %y = ge.BitwiseOr(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.BitwiseXor(
func.func @BitwiseXor(%x1: tensor<2x3xi32>, %x2: tensor<3xi32>) -> tensor<2x3xi32> {
  %y = ge.BitwiseXor(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.LogicalAnd(
func.func @LogicalAnd(%x1: tensor<2x3xi1>, %x2: tensor<3xi1>) -> tensor<2x3xi1> {
  %y = ge.LogicalAnd(%x1, %x2) : (tensor<2x3xi1>, tensor<3xi1>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.LogicalOr(
func.func @LogicalOr(%x1: tensor<2x3xi1>, %x2: tensor<3xi1>) -> tensor<2x3xi1> {
  %y = ge.LogicalOr(%x1, %x2) : (tensor<2x3xi1>, tensor<3xi1>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.LogicalXor(
func.func @LogicalXor(%x1: tensor<2x3xi1>, %x2: tensor<3xi1>) -> tensor<2x3xi1> {
  %y = ge.LogicalXor(%x1, %x2) : (tensor<2x3xi1>, tensor<3xi1>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.LogicalNot(
func.func @LogicalNot(%x: tensor<3xi1>) -> tensor<3xi1> {
  %y = ge.LogicalNot(%x) : (tensor<3xi1>) -> tensor<3xi1>
  func.return %y : tensor<3xi1>
}

// CHECK: ge.Invert(
func.func @Invert(%x: tensor<3xi32>) -> tensor<3xi32> {
  %y = ge.Invert(%x) : (tensor<3xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// CHECK: ge.LeftShift(
func.func @LeftShift(%x1: tensor<3xui8>) -> tensor<3xui8> {
  %x2 = ge.Const dense<[0, 1, 3]> : tensor<3xui8>
  %y = ge.LeftShift(%x1, %x2) : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  func.return %y : tensor<3xui8>
}

// CHECK: ge.RightShift(
func.func @RightShift(%x1: tensor<3xui8>) -> tensor<3xui8> {
  %x2 = ge.Const dense<[0, 1, 3]> : tensor<3xui8>
  %y = ge.RightShift(%x1, %x2) : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
  func.return %y : tensor<3xui8>
}

// CHECK: ge.IsNan(
func.func @IsNan(%x: tensor<2x3xf32>) -> tensor<2x3xi1> {
  %y = ge.IsNan(%x) : (tensor<2x3xf32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.IsInf(
func.func @IsInf(%x: tensor<2x3xf32>) -> tensor<2x3xi1> {
  %y = ge.IsInf(%x) : (tensor<2x3xf32>) -> tensor<2x3xi1>
  func.return %y : tensor<2x3xi1>
}

// CHECK: ge.SelectV2(
func.func @SelectV2(%condition: tensor<3xi1>, %then: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %else = ge.Const dense<0.000000e+00> : tensor<f32>
  %result = ge.SelectV2(%condition, %then, %else) : (tensor<3xi1>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  func.return %result : tensor<2x3xf32>
}

// CHECK: ge.Select(
func.func @Select(%condition: tensor<2xi1>, %x1: tensor<2x3xf32>, %x2: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Select(%condition, %x1, %x2) : (tensor<2xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.MaskedFill(
func.func @MaskedFill(%x: tensor<2x3xf32>, %mask: tensor<3xi1>) -> tensor<2x3xf32> {
  %value = ge.Const dense<0xFF800000> : tensor<f32>
  %y = ge.MaskedFill(%x, %mask, %value) : (tensor<2x3xf32>, tensor<3xi1>, tensor<f32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Cast(
func.func @Cast(%x: tensor<2x3xf32>) -> tensor<2x3xi32> {
  %y = ge.Cast(%x) {dst_type = 3 : i64} : (tensor<2x3xf32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

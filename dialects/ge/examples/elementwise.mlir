// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Add(
func.func @Add(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Add(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.AddV2(
func.func @AddV2(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.AddV2(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Sub(
func.func @Sub(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Sub(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Mul(
func.func @Mul(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Mul(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Div(
func.func @Div(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Div(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.RealDiv(
func.func @RealDiv(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.RealDiv(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.FloorDiv(
func.func @FloorDiv(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.FloorDiv(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.FloorMod(
func.func @FloorMod(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.FloorMod(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Mod(
func.func @Mod(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Mod(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Pow(
func.func @Pow(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Pow(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Maximum(
func.func @Maximum(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Maximum(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Minimum(
func.func @Minimum(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = ge.Minimum(%x1, %x2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Div(
func.func @Div_integers(%x1: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %x2 = ge.Const dense<[2, -3, 4]> : tensor<3xi32>
  %y = ge.Div(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.FloorDiv(
func.func @FloorDiv_integers(%x1: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %x2 = ge.Const dense<[2, -3, 4]> : tensor<3xi32>
  %y = ge.FloorDiv(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.FloorMod(
func.func @FloorMod_integers(%x1: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %x2 = ge.Const dense<[2, -3, 4]> : tensor<3xi32>
  %y = ge.FloorMod(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.Mod(
func.func @Mod_integers(%x1: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %x2 = ge.Const dense<[2, -3, 4]> : tensor<3xi32>
  %y = ge.Mod(%x1, %x2) : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.Adds(
func.func @Adds(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Adds(%x) {value = 1.500000e+00 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Muls(
func.func @Muls(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Muls(%x) {value = 1.500000e+00 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.Muls(
func.func @Muls_integers(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %y = ge.Muls(%x) {value = 1.500000e+00 : f32} : (tensor<2x3xi32>) -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}

// CHECK: ge.AccumulateNV2(
func.func @AccumulateNV2(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>, %xc: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.AccumulateNV2(%xa, %xb, %xc) {N = 3 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.AddN(
func.func @AddN(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>, %xc: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.AddN(%xa, %xb, %xc) {N = 3 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.MeanN(
func.func @MeanN(%xa: tensor<2x3xf32>, %xb: tensor<2x3xf32>, %xc: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.MeanN(%xa, %xb, %xc) {N = 3 : i64} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.AddN(
func.func @AddN_integers(%xa: tensor<3xi32>, %xb: tensor<3xi32>) -> tensor<3xi32> {
  %y = ge.AddN(%xa, %xb) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// CHECK: ge.ClipByValue(
func.func @ClipByValue(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %clip_value_min = ge.Const dense<-5.000000e-01> : tensor<f32>
  %clip_value_max = ge.Const dense<5.000000e-01> : tensor<f32>
  %y = ge.ClipByValue(%x, %clip_value_min, %clip_value_max) : (tensor<2x3xf32>, tensor<f32>, tensor<f32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.ClipByValue(
func.func @ClipByValue_broadcast(%x: tensor<2x3xf32>, %clip_value_min: tensor<3xf32>) -> tensor<2x3xf32> {
  %clip_value_max = ge.Const dense<5.000000e-01> : tensor<f32>
  %y = ge.ClipByValue(%x, %clip_value_min, %clip_value_max) : (tensor<2x3xf32>, tensor<3xf32>, tensor<f32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK: ge.BiasAdd(
func.func @BiasAdd(%x: tensor<1x5x6x4xf32>, %bias: tensor<4xf32>) -> tensor<1x5x6x4xf32> {
  %y = ge.BiasAdd(%x, %bias) : (tensor<1x5x6x4xf32>, tensor<4xf32>) -> tensor<1x5x6x4xf32>
  func.return %y : tensor<1x5x6x4xf32>
}

// CHECK: ge.BiasAdd(
func.func @BiasAdd_nchw(%x: tensor<1x4x5x6xf32>, %bias: tensor<4xf32>) -> tensor<1x4x5x6xf32> {
  %y = ge.BiasAdd(%x, %bias) {data_format = "NCHW"} : (tensor<1x4x5x6xf32>, tensor<4xf32>) -> tensor<1x4x5x6xf32>
  func.return %y : tensor<1x4x5x6xf32>
}

// CHECK: ge.FusedMulAdd(
func.func @FusedMulAdd(%x1: tensor<2x3xf32>, %x2: tensor<3xf32>, %x3: tensor<2x1xf32>) -> tensor<2x3xf32> {
  %y = ge.FusedMulAdd(%x1, %x2, %x3) : (tensor<2x3xf32>, tensor<3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

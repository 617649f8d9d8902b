// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Const dense<[1.500000e+00, -0.000000e+00, 0xFF800000, 0x7FC00001]> : tensor<4xf32>
func.func @Const() -> tensor<4xf32> {
  %y = ge.Const dense<[1.5, -0.0, 0xFF800000, 0x7FC00001]> : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK: ge.Constant dense<7> : tensor<2x2xi64>
func.func @Constant() -> tensor<2x2xi64> {
  %y = ge.Constant dense<7> : tensor<2x2xi64>
  func.return %y : tensor<2x2xi64>
}

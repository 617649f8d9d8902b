// RUN: xdsl-opt %s -p ge-move-relu-before-concat,ge-cse | xdsl-opt --print-op-generic | xdsl-opt | ge-opt | filecheck %s

// Stock xdsl-opt has our dialect and passes, and keeps every bit of a constant in both forms.
// CHECK: ge.Const dense<[0xFF800000, 0x7FC00001, -0.000000e+00, 1.234568e+08]> : tensor<4xf32>
// CHECK: ge.Const dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf16>
// CHECK: ge.Const dense<0xFF800000> : tensor<f32>
// CHECK: ge.Relu
// CHECK-NEXT: ge.ConcatD
func.func @main() -> (tensor<8xf32>, tensor<2xf16>, tensor<f32>) {
  %0 = ge.Const dense<[0xFF800000, 0x7FC00001, -0.0, 123456800.0]> : tensor<4xf32>
  %1 = ge.Const dense<[0.0, -0.0]> : tensor<2xf16>
  %2 = "ge.Const"() {value = dense<0xFF800000> : tensor<f32>} : () -> tensor<f32>
  %3 = "ge.ConcatD"(%0, %0) <{concat_dim = 0}> : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %4 = ge.Relu(%3) : (tensor<8xf32>) -> tensor<8xf32>
  func.return %4, %1, %2 : tensor<8xf32>, tensor<2xf16>, tensor<f32>
}

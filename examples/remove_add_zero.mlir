// RUN: ge-opt %s --load-pass-plugin %S/remove_add_zero.py --run-ge-passes --verify-numerics \
// RUN:   | filecheck %s

// CHECK-LABEL: @zero
// CHECK-NEXT: %y = ge.Relu(%x)
func.func @zero(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = ge.Const dense<0.0> : tensor<f32>
  %sum = ge.Add(%x, %zero) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %y = ge.Relu(%sum) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @not_all_zero
// CHECK: ge.Add
func.func @not_all_zero(%x: tensor<2xf32>) -> tensor<2xf32> {
  %some = ge.Const dense<[0.0, 1.0]> : tensor<2xf32>
  %y = ge.Add(%x, %some) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @broadcasts
// CHECK: ge.Add
func.func @broadcasts(%x: tensor<2xf32>) -> tensor<3x2xf32> {
  %zeros = ge.Const dense<0.0> : tensor<3x2xf32>
  %y = ge.Add(%x, %zeros) : (tensor<2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

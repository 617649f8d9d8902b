// RUN: env ASCEND_GE_PY_PASS_PATH=%root/test/e2e/cann/samples/add_zero.py \
// RUN:   ge-opt %s --run-ge-passes --split-input-file --verify-diagnostics | filecheck %s

// CHECK-NOT: AddZero_add_zero_pattern
// CHECK-LABEL: @constant_first
// CHECK: ge.Add
func.func @constant_first(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = ge.Const dense<0.0> : tensor<f32>
  // expected-remark @+1 {{input 1 of Add 'y' comes from Data 'x', but the pattern has Const}}
  %y = ge.Add(%zero, %x) : (tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK-LABEL: @shared_constant
// CHECK: ge.Add
func.func @shared_constant(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = ge.Const dense<0.0> : tensor<f32>
  // expected-remark @+1 {{Const 'zero' is also read from outside, by Maximum 'y'}}
  %sum = ge.Add(%x, %zero) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %y = ge.Maximum(%sum, %zero) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

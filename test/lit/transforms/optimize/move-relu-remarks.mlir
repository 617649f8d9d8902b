// RUN: ge-opt %s --move-relu-before-concat --verify-diagnostics
// RUN: ge-opt %s --move-relu-before-concat --remarks 2>&1 | filecheck %s
// RUN: ge-opt %s --move-relu-before-concat 2>&1 | filecheck %s --check-prefix=QUIET

// CHECK: move-relu-remarks.mlir:9:3: remark: Relu is not moved
// QUIET-NOT: remark:
func.func @main(%a: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  // expected-remark @below {{its result is also read without a Relu, by 'ge.Sigmoid' on line 11}}
  %cat = ge.ConcatD(%a, %a) {concat_dim = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %0 = ge.Relu(%cat) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = ge.Sigmoid(%cat) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// RUN: rm -f %t && not ge-opt %s --load-pass-plugin %root/test/e2e/cann/samples/add_zero.py \
// RUN:   --run-ge-passes -o %t 2>&1 | filecheck %s
// RUN: test ! -e %t

// CHECK: add_zero.py:{{.*}}error: node 'y': AddZero: the replacement is refused: it changes the shape of output 0
func.func @broadcasts(%x: tensor<2xf32>) -> tensor<1x2xf32> {
  %zero = ge.Const dense<0.0> : tensor<1x1xf32>
  %y = ge.Add(%x, %zero) : (tensor<2xf32>, tensor<1x1xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

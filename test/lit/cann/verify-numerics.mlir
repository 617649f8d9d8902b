// DEFINE: %{opt} = ge-opt %s --load-pass-plugin %root/test/e2e/cann/samples/matmul_add.py
// RUN: not %{opt} --run-ge-passes --verify-numerics 2>&1 | filecheck %s
// RUN: not %{opt} --optimize --verify-numerics 2>&1 | filecheck %s
// RUN: not %{opt} --MatMulAdd --verify-numerics 2>&1 | filecheck %s

// The pass drops the transpose flag, and square matrices hide that from the shape check.
// CHECK: verify-numerics.mlir:11:3: error: {{.*}}the pass 'MatMulAdd' changed the result
!square = tensor<3x3xf32>
func.func @main(%a: !square, %b: !square, %c: !square) -> !square {
  %product = ge.MatMul(%a, %b) {transpose_x1 = true} : (!square, !square) -> !square
  %y = ge.Add(%product, %c) : (!square, !square) -> !square
  func.return %y : !square
}

// RUN: ge-opt %s --load-pass-plugin %S/matmul_add_to_gemm.py --run-ge-passes --verify-numerics \
// RUN:   | filecheck %s

!square = tensor<3x3xf32>

// CHECK-LABEL: @keeps_the_transpose
// CHECK-NOT: ge.MatMul
// CHECK: %y = ge.GEMM(%a, %b, %c, {{.*}}) {transpose_b = true
// CHECK-NEXT: func.return %y
func.func @keeps_the_transpose(%a: !square, %b: !square, %c: tensor<3xf32>) -> !square {
  %product = ge.MatMul(%a, %b) {transpose_x2 = true} : (!square, !square) -> !square
  %y = ge.Add(%product, %c) : (!square, tensor<3xf32>) -> !square
  func.return %y : !square
}

// CHECK-LABEL: @batched
// CHECK-NEXT: ge.BatchMatMulV2
// CHECK-NEXT: ge.Add
func.func @batched(%a: tensor<2x3x3xf32>, %b: !square, %c: !square) -> tensor<2x3x3xf32> {
  %product = ge.BatchMatMulV2(%a, %b) : (tensor<2x3x3xf32>, !square) -> tensor<2x3x3xf32>
  %y = ge.Add(%product, %c) : (tensor<2x3x3xf32>, !square) -> tensor<2x3x3xf32>
  func.return %y : tensor<2x3x3xf32>
}

// CHECK-LABEL: @product_has_another_reader
// CHECK-NEXT: ge.MatMulV2
// CHECK-NEXT: ge.Add
func.func @product_has_another_reader(%a: !square, %b: !square) -> (!square, !square) {
  %product = ge.MatMulV2(%a, %b) : (!square, !square) -> !square
  %y = ge.Add(%product, %a) : (!square, !square) -> !square
  func.return %y, %product : !square, !square
}

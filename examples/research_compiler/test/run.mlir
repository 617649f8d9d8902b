// RUN: %python -c "import numpy, sys; numpy.save(sys.argv[1], numpy.float32([[1, -0.5]]))" %t.npy
// RUN: %snake %s --run %t.npy | filecheck %s
// RUN: %snake %s --run %t.npy --own-policies | filecheck %s --check-prefix=APART
// RUN: %snake %s --pass lower-snake --run %t.npy | filecheck %s --check-prefix=LOWERED

// The activation becomes the epilogue of the product, which is 0 and -0.5.
// CHECK: kernels:
// CHECK-NEXT: MatMulV2 + snake.activate
// -0.5 + sin(-1)² / 2 is -0.1460.
// CHECK-NEXT: result: 0.0000 -0.1460

// APART: MatMulV2
// APART-NEXT: snake.activate
// APART-NEXT: result: 0.0000 -0.1460

// LOWERED: MatMulV2 + Mul + Sin + Square + RealDiv + Add
// LOWERED-NEXT: result: 0.0000 -0.1460
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = ge.Const dense<[[1.0, 1.0], [2.0, 3.0]]> : tensor<2x2xf32>
  %p = ge.MatMulV2(%x, %w) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %y = snake.activate %p frequency 2.0 : f32 on tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

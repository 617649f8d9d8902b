// RUN: %python -c "import numpy, sys; numpy.save(sys.argv[1], numpy.float32([[8, 1, 0, -1, 3]]))" %t.npy
// RUN: %snake %s --run %t.npy | filecheck %s
// RUN: %snake %s --pass infer-shapes | filecheck %s --check-prefix=SHAPES

// The op's own kernel serves any length.
// CHECK: kernels:
// CHECK-NEXT: snake.envelope
// CHECK-NEXT: result: 4.0000 1.0000

// SHAPES: snake.envelope {{.*}} -> tensor<1x?xf32>
func.func @main(%x: tensor<1x?xf32>) -> tensor<?x?xf32> {
  %y = snake.envelope %x hop 2 decay 0.5 : f32 on tensor<1x?xf32> -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

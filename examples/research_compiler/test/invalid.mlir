// RUN: not %snake %s 2>&1 | filecheck %s

func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  // CHECK: invalid.mlir:[[# @LINE + 1]]:3: error: 'snake.activate' op expected a frequency other than 0
  %y = snake.activate %x frequency 0.0 : f32 on tensor<8xf32>
  func.return %y : tensor<8xf32>
}

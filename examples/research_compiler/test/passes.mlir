// RUN: %snake %s --pass sink-activations | filecheck %s
// RUN: %snake %s --pass lower-snake --pass cse | filecheck %s --check-prefix=LOWERED

// CHECK-LABEL: @sinks
// CHECK: %[[PART:.*]] = ge.Slice(%x,
// CHECK-NEXT: snake.activate %[[PART]] frequency 2.000000e+00 : f32 on tensor<2xf32>

// LOWERED-LABEL: @sinks
// LOWERED-NOT: snake.activate
// LOWERED: ge.Sin
// LOWERED-NOT: snake.activate
func.func @sinks(%x: tensor<8xf32>) -> tensor<2xf32> {
  %two = ge.Const dense<2> : tensor<1xi64>
  %a = snake.activate %x frequency 2.0 : f32 on tensor<8xf32>
  %y = ge.Slice(%a, %two, %two) : (tensor<8xf32>, tensor<1xi64>, tensor<1xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @read_whole
// CHECK: %a = snake.activate %x
// CHECK-NEXT: ge.Slice(%a,
func.func @read_whole(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<2xf32>) {
  %two = ge.Const dense<2> : tensor<1xi64>
  %a = snake.activate %x frequency 2.0 : f32 on tensor<8xf32>
  %y = ge.Slice(%a, %two, %two) : (tensor<8xf32>, tensor<1xi64>, tensor<1xi64>) -> tensor<2xf32>
  func.return %a, %y : tensor<8xf32>, tensor<2xf32>
}

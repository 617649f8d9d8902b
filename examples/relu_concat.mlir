// Try: ge-opt examples/relu_concat.mlir --move-relu-before-concat
func.func @main(%a: tensor<8x64xf32>, %b: tensor<2x64xf32>) -> tensor<10x64xf32> {
  %axis = ge.Const dense<0> : tensor<i32>
  %cat = ge.ConcatV2(%a, %b, %axis) : (tensor<8x64xf32>, tensor<2x64xf32>, tensor<i32>) -> tensor<10x64xf32>
  %y = ge.Relu(%cat) : (tensor<10x64xf32>) -> tensor<10x64xf32>
  func.return %y : tensor<10x64xf32>
}

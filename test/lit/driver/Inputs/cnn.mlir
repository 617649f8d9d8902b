!x = tensor<1x8x6x6xf32>
!w = tensor<8x8x3x3xf32>
!joined = tensor<1x16x6x6xf32>

func.func @main(%x: !x {ge.name = "im\"age"}) -> (tensor<1x16xf32> {ge.name = "scores"}) {
  %w1 = ge.Const dense<0.25> : !w
  %w2 = ge.Const dense<-0.125> : !w
  %a = ge.Conv2D(%x, %w1) {strides = [1, 1, 1, 1], pads = [1, 1, 1, 1], data_format = "NCHW", ge.name = "left"} : (!x, !w) -> !x
  %b = ge.Conv2D(%x, %w2) {strides = [1, 1, 1, 1], pads = [1, 1, 1, 1], data_format = "NCHW", ge.name = "right"} : (!x, !w) -> !x
  %cat = ge.ConcatD(%a, %b) {concat_dim = 1} : (!x, !x) -> !joined
  %relu = ge.Relu(%cat) : (!joined) -> !joined
  %mean = ge.GlobalAveragePool(%relu) : (!joined) -> tensor<1x16x1x1xf32>
  %flat = ge.Flatten(%mean) : (tensor<1x16x1x1xf32>) -> tensor<1x16xf32>
  %y = ge.SoftmaxV2(%flat) : (tensor<1x16xf32>) -> tensor<1x16xf32>
  func.return %y : tensor<1x16xf32>
}

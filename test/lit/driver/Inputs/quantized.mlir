// An integer product with a residual and a Relu, and then one with weights of 4 bits.

!q = tensor<8x32xui8>
!x = tensor<8x32xf32>
!s = tensor<f32>

func.func @main(%q: !q) -> tensor<8x16xf32> {
  %scale = ge.Const dense<0.03> : !s
  %zero = ge.Const dense<7> : tensor<ui8>
  %codes = ge.Const dense<-3> : tensor<32x32xi8>
  %x = ge.DequantizeLinear(%q, %scale, %zero) : (!q, !s, tensor<ui8>) -> !x
  %w = ge.DequantizeLinear(%codes, %scale) : (tensor<32x32xi8>, !s) -> tensor<32x32xf32>
  %product = ge.MatMulV2(%x, %w) : (!x, tensor<32x32xf32>) -> !x
  %sum = ge.Add(%product, %x) : (!x, !x) -> !x
  %relu = ge.Relu(%sum) : (!x) -> !x
  %inner = ge.QuantizeLinear(%relu, %scale) : (!x, !s) -> !q
  %again = ge.DequantizeLinear(%inner, %scale) : (!q, !s) -> !x
  %blocks = ge.Const dense<90> : tensor<16x1x16xui8>
  %scales = ge.Const dense<0.5> : tensor<16x1xf32>
  %y = ge.MatMulNBits(%again, %blocks, %scales) {K = 32, N = 16, block_size = 32} : (!x, tensor<16x1x16xui8>, tensor<16x1xf32>) -> tensor<8x16xf32>
  func.return %y : tensor<8x16xf32>
}

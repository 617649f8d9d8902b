// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x6xf32>) {
  %s = ge.Const dense<0.0> : tensor<f32>
  // expected-error @+1 {{'ge.QuantizeLinear' op expected 'scale' to be finite and not 0, found 0.0}}
  %0 = ge.QuantizeLinear(%x, %s) : (tensor<4x6xf32>, tensor<f32>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>) {
  %s = ge.Const dense<[1.0, 2.0, 0x7F800000, 1.0, 1.0, 1.0]> : tensor<6xf32>
  // expected-error @+1 {{'ge.DequantizeLinear' op expected 'scale' to be finite, found inf}}
  %0 = ge.DequantizeLinear(%x, %s) : (tensor<4x6xi8>, tensor<6xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected 'block_size' to be 0 or more, found -1}}
  %0 = ge.QuantizeLinear(%x, %s) {block_size = -1} : (tensor<4x6xf32>, tensor<f32>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<6xf32>, %z: tensor<4xui8>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected 'zero_point' to have the shape of 'scale', tensor<6xf32>, found tensor<4xui8>}}
  %0 = ge.QuantizeLinear(%x, %s, %z) : (tensor<4x6xf32>, tensor<6xf32>, tensor<4xui8>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<4x3xf32>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected a 'block_size' for a scale of rank 2 or more, found tensor<4x3xf32>}}
  %0 = ge.QuantizeLinear(%x, %s) : (tensor<4x6xf32>, tensor<4x3xf32>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<4xf32>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected 1 scale, or one for each element on axis 1 of tensor<4x6xf32>, found tensor<4xf32>}}
  %0 = ge.QuantizeLinear(%x, %s) : (tensor<4x6xf32>, tensor<4xf32>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<6xf32>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected an axis in [-2, 1], found 2}}
  %0 = ge.QuantizeLinear(%x, %s) {axis = 2} : (tensor<4x6xf32>, tensor<6xf32>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>, %s: tensor<4x3xf32>) {
  // expected-error @+1 {{'ge.DequantizeLinear' op expected 'scale' to be tensor<4x2xf32> for blocks of 4 in tensor<4x6xi8>, found tensor<4x3xf32>}}
  %0 = ge.DequantizeLinear(%x, %s) {block_size = 4} : (tensor<4x6xi8>, tensor<4x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<f32>, %z: tensor<ui8>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected 'zero_point' to hold i8, found tensor<ui8>}}
  %0 = ge.QuantizeLinear(%x, %s, %z) {output_dtype = "i8"} : (tensor<4x6xf32>, tensor<f32>, tensor<ui8>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4xf64>, %s: tensor<f32>) {
  // expected-error @+1 {{'ge.QuantizeLinear' op expected 'x' to hold f16, bf16, f32 or i32, found tensor<4xf64>}}
  %0 = ge.QuantizeLinear(%x, %s) : (tensor<4xf64>, tensor<f32>) -> tensor<*xui8>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{'ge.DequantizeLinear' op expected 'x' to hold i32, a storage type, or integers of up to 16 bits, found tensor<4x6xf32>}}
  %0 = ge.DequantizeLinear(%x, %s) : (tensor<4x6xf32>, tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>, %s: tensor<f32>, %z: tensor<ui8>) {
  // expected-error @+1 {{'ge.DequantizeLinear' op expected 'zero_point' to hold i8, as 'x' does, found tensor<ui8>}}
  %0 = ge.DequantizeLinear(%x, %s, %z) : (tensor<4x6xi8>, tensor<f32>, tensor<ui8>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf16>) {
  // expected-error @+1 {{'ge.DynamicQuantizeLinear' op expected 'x' to hold f32, found tensor<4xf16>}}
  %0:3 = ge.DynamicQuantizeLinear(%x) : (tensor<4xf16>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  func.return
}

// -----

func.func @f(%x: tensor<4xi4>, %y: tensor<4xi4>) {
  // expected-error @+1 {{'ge.Add' op expected 'x1' to hold a numeric type, found tensor<4xi4>}}
  %0 = ge.Add(%x, %y) : (tensor<4xi4>, tensor<4xi4>) -> tensor<4xi4>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>, %w: tensor<6x3xi8>, %z: tensor<ui8>) {
  // expected-error @+1 {{'ge.MatMulInteger' op expected 'x1_zero_point' to hold i8, found tensor<ui8>}}
  %0 = ge.MatMulInteger(%x, %w, %z) : (tensor<4x6xi8>, tensor<6x3xi8>, tensor<ui8>) -> tensor<*xi32>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>, %w: tensor<6x3xi8>, %z: tensor<6xi8>) {
  // expected-error @+1 {{'ge.MatMulInteger' op expected 'x1_zero_point' to be one number, or one for each element on axis -2 of tensor<4x6xi8>, found tensor<6xi8>}}
  %0 = ge.MatMulInteger(%x, %w, %z) : (tensor<4x6xi8>, tensor<6x3xi8>, tensor<6xi8>) -> tensor<*xi32>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>, %w: tensor<6x3xi8>, %z: tensor<4x6xi8>) {
  // expected-error @+1 {{'ge.MatMulInteger' op expected 'x1_zero_point' to be one number, or one for each element on axis -2 of tensor<4x6xi8>, found tensor<4x6xi8>}}
  %0 = ge.MatMulInteger(%x, %w, %z) : (tensor<4x6xi8>, tensor<6x3xi8>, tensor<4x6xi8>) -> tensor<*xi32>
  func.return
}

// -----

func.func @f(%x: tensor<4x6xi8>, %w: tensor<6x3xi8>, %z: tensor<3x1xi8>) {
  // expected-error @+1 {{'ge.MatMulInteger' op expected 'x1_zero_point' to be one number, or one for each element on axis -2 of tensor<4x6xi8>, found tensor<3x1xi8>}}
  %0 = ge.MatMulInteger(%x, %w, %z) : (tensor<4x6xi8>, tensor<6x3xi8>, tensor<3x1xi8>) -> tensor<*xi32>
  func.return
}

// -----

func.func @f(%x: tensor<1x2x5xui8>, %w: tensor<4x2x3xi8>, %z: tensor<2xui8>) {
  // expected-error @+1 {{'ge.ConvInteger' op expected 'x_zero_point' to be one number, found tensor<2xui8>}}
  %0 = ge.ConvInteger(%x, %w, %z) {strides = [1, 1, 1], pads = [0, 0], dilations = [1, 1, 1], data_format = "NCW"} : (tensor<1x2x5xui8>, tensor<4x2x3xi8>, tensor<2xui8>) -> tensor<*xi32>
  func.return
}

// -----

func.func @f(%x: tensor<1x2x5xui8>, %w: tensor<4x2x3xi8>) {
  // expected-error @+1 {{'ge.ConvInteger' op expected formats of one rank, found NCW and NCHW}}
  %0 = ge.ConvInteger(%x, %w) {strides = [1, 1, 1], pads = [0, 0], dilations = [1, 1, 1], data_format = "NCW", filter_format = "NCHW"} : (tensor<1x2x5xui8>, tensor<4x2x3xi8>) -> tensor<*xi32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'block_size' to be a power of two from 16, found 24}}
  %0 = ge.MatMulNBits(%a, %b, %s) {K = 32, N = 3, block_size = 24} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'K' and 'N' to be positive, found 32 and 0}}
  %0 = ge.MatMulNBits(%a, %b, %s) {K = 32, N = 0, block_size = 16} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'b' to be tensor<3x2x16xui8>, found tensor<3x2x8xui8>}}
  %0 = ge.MatMulNBits(%a, %b, %s) {K = 32, N = 3, block_size = 16, bits = 8} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<5xf32>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'scales' to be tensor<3x2xf32>, found tensor<5xf32>}}
  %0 = ge.MatMulNBits(%a, %b, %s) {K = 32, N = 3, block_size = 16} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<5xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>, %z: tensor<3x1xi8>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'zero_points' to hold ui8 or f32, found tensor<3x1xi8>}}
  %0 = ge.MatMulNBits(%a, %b, %s, %z) {K = 32, N = 3, block_size = 16} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<3x1xi8>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>, %z: tensor<3x2xui8>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'zero_points' to be tensor<3x1xui8>, found tensor<3x2xui8>}}
  %0 = ge.MatMulNBits(%a, %b, %s, %z) {K = 32, N = 3, block_size = 16} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<3x2xui8>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>, %z: tensor<3x1xui8>, %g: tensor<31xi32>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected 32 elements in 'g_idx', found tensor<31xi32>}}
  %0 = ge.MatMulNBits(%a, %b, %s, %z, %g) {K = 32, N = 3, block_size = 16} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<3x1xui8>, tensor<31xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x30xf32>, %b: tensor<3x2x8xui8>, %s: tensor<3x2xf32>) {
  // expected-error @+1 {{'ge.MatMulNBits' op expected a last axis of 32 in 'a', found tensor<2x30xf32>}}
  %0 = ge.MatMulNBits(%a, %b, %s) {K = 32, N = 3, block_size = 16} : (tensor<2x30xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%a: tensor<2x32xf32>, %b: tensor<3x2x8xui8>) {
  %s = ge.Const dense<0x7FC00000> : tensor<3x2xf32>
  // expected-error @+1 {{'ge.MatMulNBits' op expected 'scales' to be finite, found nan}}
  %0 = ge.MatMulNBits(%a, %b, %s) {K = 32, N = 3, block_size = 16} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%d: tensor<5x32xi8>, %i: tensor<2xi64>, %s: tensor<5x2xf32>) {
  // expected-error @+1 {{'ge.GatherBlockQuantized' op expected 'data' to hold ui8, i4 or ui4, found tensor<5x32xi8>}}
  %0 = ge.GatherBlockQuantized(%d, %i, %s) {block_size = 16} : (tensor<5x32xi8>, tensor<2xi64>, tensor<5x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%d: tensor<32x16xui8>, %i: tensor<2xi64>, %s: tensor<5x2xf32>) {
  // expected-error @+1 {{'ge.GatherBlockQuantized' op expected packed blocks along the last axis, found 0}}
  %0 = ge.GatherBlockQuantized(%d, %i, %s) {block_size = 16, quantize_axis = 0} : (tensor<32x16xui8>, tensor<2xi64>, tensor<5x2xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%d: tensor<5x32xi4>, %i: tensor<2xi64>, %s: tensor<5x3xf32>) {
  // expected-error @+1 {{'ge.GatherBlockQuantized' op expected 'scales' to be tensor<5x2xf32>, found tensor<5x3xf32>}}
  %0 = ge.GatherBlockQuantized(%d, %i, %s) {block_size = 16} : (tensor<5x32xi4>, tensor<2xi64>, tensor<5x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%d: tensor<5x32xi4>, %i: tensor<2xi64>, %s: tensor<5x2xf32>, %z: tensor<5x1xi4>) {
  // expected-error @+1 {{'ge.GatherBlockQuantized' op expected 'zero_points' to be tensor<5x2xi4>, found tensor<5x1xi4>}}
  %0 = ge.GatherBlockQuantized(%d, %i, %s, %z) {block_size = 16} : (tensor<5x32xi4>, tensor<2xi64>, tensor<5x2xf32>, tensor<5x1xi4>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{'ge.round_blocks' op expected 'x' to hold f32, and to have an axis, found tensor<f32>}}
  %0 = ge.round_blocks(%x) {block_size = 16} : (tensor<f32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x24xf32>) {
  // expected-error @+1 {{'ge.round_blocks' op expected whole blocks of 16, found tensor<2x24xf32>}}
  %0 = ge.round_blocks(%x) {block_size = 16} : (tensor<2x24xf32>) -> tensor<*xf32>
  func.return
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  %perm = ge.Const dense<0> : tensor<1xi32>
  // expected-error @+1 {{'ge.Transpose' op expected 'perm' to have one entry per axis of tensor<2x3xf32>, found tensor<1xi32>}}
  %0 = ge.Transpose(%x, %perm) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%src: tensor<1x4x5x6xf32>) {
  // expected-error @+1 {{'ge.TransData' op expected layouts of one rank, found NCHW and NCDHW}}
  %0 = ge.TransData(%src) {src_format = "NCHW", dst_format = "NCDHW"} : (tensor<1x4x5x6xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %shape = ge.Const dense<[1, 3]> : tensor<2xi32>
  // expected-error @+1 {{'ge.BroadcastTo' op expected a shape that tensor<2x3xf32> broadcasts to, found tensor<1x3xf32>}}
  %0 = ge.BroadcastTo(%x, %shape) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %multiples = ge.Const dense<2> : tensor<1xi32>
  // expected-error @+1 {{'ge.Tile' op expected a multiple per axis of tensor<2x3xf32>, found tensor<1xi32>}}
  %0 = ge.Tile(%x, %multiples) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%xa: tensor<2x3xf32>, %xb: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Pack' op expected inputs of one type, found tensor<2x3xf32> and tensor<4xf32>}}
  %0 = ge.Pack(%xa, %xb) : (tensor<2x3xf32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  %paddings = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.Pad' op expected two paddings per axis of tensor<2x3xf32>, found tensor<2xi32>}}
  %0 = ge.Pad(%x, %paddings) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %paddings = ge.Const dense<[-3, -2]> : tensor<2xi32>
  // expected-error @+1 {{'ge.Pad' op expected paddings that remove no more than tensor<4xf32> has, found [-3, -2]}}
  %0 = ge.Pad(%x, %paddings) : (tensor<4xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>, %constant_values: tensor<4xf32>) {
  %paddings = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.PadV3' op expected one value to pad with, found tensor<4xf32>}}
  %0 = ge.PadV3(%x, %paddings, %constant_values) : (tensor<4xf32>, tensor<2xi32>, tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<0xf32>) {
  %paddings = ge.Const dense<1> : tensor<2xi32>
  // expected-error @+1 {{'ge.PadV3' op expected elements to repeat in the mode 'edge', found tensor<0xf32>}}
  %0 = ge.PadV3(%x, %paddings) {mode = "edge"} : (tensor<0xf32>, tensor<2xi32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{'ge.Trilu' op expected 'x' to have rank 2 or more, found tensor<4xf32>}}
  %0 = ge.Trilu(%x) : (tensor<4xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  // expected-error @+1 {{'ge.DepthToSpace' op expected a positive 'block_size', found 0}}
  %0 = ge.DepthToSpace(%x) {block_size = 0 : i64} : (tensor<1x4x5x6xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<1x4x5x6xf32>) {
  // expected-error @+1 {{'ge.SpaceToDepth' op expected 2 to divide 5, found tensor<1x4x5x6xf32>}}
  %0 = ge.SpaceToDepth(%x) {block_size = 2 : i64} : (tensor<1x4x5x6xf32>) -> tensor<*xf32>
  func.return
}

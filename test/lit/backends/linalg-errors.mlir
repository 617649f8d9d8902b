// RUN: ge-opt %s --convert-ge-to-linalg --split-input-file --verify-diagnostics

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{'ge.Opaque' op cannot be converted to linalg: 'my.Thing' is not modelled}}
  %y = ge.Opaque(%x) {type = "Thing", domain = "my"} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// expected-error @below {{expected the input 'x' to have a known rank, found tensor<*xf32>}}
func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = ge.Neg(%x) : (tensor<*xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = ge.Neg(%x) : (tensor<2xf32>) -> tensor<2xf32>
  // expected-error @below {{'math.exp' op cannot be converted to linalg: it is not an op of the ge dialect, and has no element formula}}
  %y = math.exp %a : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<2x2xf32>, %axis: tensor<i64>) -> tensor<2x2xf32> {
  // expected-error @below {{its operand 'axis' is not a constant}}
  %y = ge.Cumsum(%x, %axis) : (tensor<2x2xf32>, tensor<i64>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

func.func @main(%x: tensor<?x2xf32>) -> tensor<*xf32> {
  // expected-error @below {{'ge.Squeeze' op cannot be converted to linalg: its code would need x_0 to differ from 1; give --input-shape, or the option asserts}}
  %y = ge.Squeeze(%x) : (tensor<?x2xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %shape: tensor<?xi64>) -> tensor<*xf32> {
  // expected-error @below {{a rank or a size has no formula}}
  %y = ge.Reshape(%x, %shape) : (tensor<4xf32>, tensor<?xi64>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// -----

func.func @main(%x: tensor<1x4x4x1xf32>, %w: tensor<?x?x1x1xf32>) -> tensor<1x?x?x1xf32> {
  // expected-error @below {{the size of its result has no formula}}
  %y = ge.Conv2D(%x, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : (tensor<1x4x4x1xf32>, tensor<?x?x1x1xf32>) -> tensor<1x?x?x1xf32>
  func.return %y : tensor<1x?x?x1xf32>
}

// -----

func.func @main(%x: tensor<1x2x2x1xui64>) -> tensor<1x1x1x1xui64> {
  // expected-error @below {{it has no conversion in this form}}
  %y = ge.MaxPool(%x) {ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"} : (tensor<1x2x2x1xui64>) -> tensor<1x1x1x1xui64>
  func.return %y : tensor<1x1x1x1xui64>
}

// -----

// expected-error @below {{it is in no function}}
ge.require_sizes() {left = 1 : i64, relation = "equal", right = 2 : i64} : () -> ()

// -----

// expected-error @below {{it has more than one block}}
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ge.Neg(%x) : (tensor<2xf32>) -> tensor<2xf32>
  cf.br ^next
^next:
  func.return %y : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<4x2xf32>) -> tensor<*xi64> {
  %n = ge.NonZero(%x) : (tensor<4x2xf32>) -> tensor<?x?xi64>
  // expected-error @below {{its code is wrong for some sizes that the data may give; give the option asserts}}
  %y = ge.Squeeze(%n) : (tensor<?x?xi64>) -> tensor<*xi64>
  func.return %y : tensor<*xi64>
}

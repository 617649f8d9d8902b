// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SplitD' op expected 1 to 1048576 pieces, found 0}}
  %0 = ge.SplitD(%x) {split_dim = 0 : i64, num_split = 0 : i64} : (tensor<2x3xf32>) -> tensor<*xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SplitD' op expected pieces that make up the 3 elements of the axis, found [1, 1]}}
  %0, %1 = ge.SplitD(%x) {split_dim = 1 : i64, num_split = 2 : i64} : (tensor<2x3xf32>) -> (tensor<*xf32>, tensor<*xf32>)
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SplitVD' op expected 2 sizes, found 1}}
  %0, %1 = ge.SplitVD(%x) {size_splits = [3], split_dim = 1 : i64, num_split = 2 : i64} : (tensor<2x3xf32>) -> (tensor<*xf32>, tensor<*xf32>)
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{'ge.SplitVD' op expected at most one size of -1, found [-1, -1]}}
  %0, %1 = ge.SplitVD(%x) {size_splits = [-1, -1], split_dim = 1 : i64, num_split = 2 : i64} : (tensor<2x3xf32>) -> (tensor<*xf32>, tensor<*xf32>)
  func.return
}

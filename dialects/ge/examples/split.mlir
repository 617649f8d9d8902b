// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Split(
func.func @Split(%x: tensor<2x6xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %split_dim = ge.Const dense<1> : tensor<i32>
  %ya, %yb = ge.Split(%split_dim, %x) {num_split = 2 : i64} : (tensor<i32>, tensor<2x6xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>)
  func.return %ya, %yb : tensor<2x3xf32>, tensor<2x3xf32>
}

// CHECK: ge.Split(
func.func @Split_uneven(%x: tensor<5xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<1xf32>) {
  %split_dim = ge.Const dense<0> : tensor<i32>
  %ya, %yb, %yc = ge.Split(%split_dim, %x) {num_split = 3 : i64, uneven = true} : (tensor<i32>, tensor<5xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<1xf32>)
  func.return %ya, %yb, %yc : tensor<2xf32>, tensor<2xf32>, tensor<1xf32>
}

// CHECK: ge.SplitD(
func.func @SplitD(%x: tensor<2x6xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) {
  %ya, %yb, %yc = ge.SplitD(%x) {split_dim = -1 : i64, num_split = 3 : i64} : (tensor<2x6xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>)
  func.return %ya, %yb, %yc : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK: ge.SplitV(
func.func @SplitV(%x: tensor<2x6xf32>) -> (tensor<2x1xf32>, tensor<2x5xf32>) {
  %size_splits = ge.Const dense<[1, -1]> : tensor<2xi32>
  %split_dim = ge.Const dense<1> : tensor<i32>
  %ya, %yb = ge.SplitV(%x, %size_splits, %split_dim) {num_split = 2 : i64} : (tensor<2x6xf32>, tensor<2xi32>, tensor<i32>) -> (tensor<2x1xf32>, tensor<2x5xf32>)
  func.return %ya, %yb : tensor<2x1xf32>, tensor<2x5xf32>
}

// CHECK: ge.SplitVD(
func.func @SplitVD(%x: tensor<2x6xf32>) -> (tensor<2x4xf32>, tensor<2x2xf32>) {
  %ya, %yb = ge.SplitVD(%x) {size_splits = [4, 2], split_dim = 1 : i64, num_split = 2 : i64} : (tensor<2x6xf32>) -> (tensor<2x4xf32>, tensor<2x2xf32>)
  func.return %ya, %yb : tensor<2x4xf32>, tensor<2x2xf32>
}

// CHECK: ge.Unpack(
func.func @Unpack(%x: tensor<2x3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %ya, %yb = ge.Unpack(%x) {num = 2 : i64} : (tensor<2x3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  func.return %ya, %yb : tensor<3xf32>, tensor<3xf32>
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics --check-target=ptx | filecheck %s
// RUN: not ge-opt %s --split-input-file --verify-diagnostics --check-target=cpu | filecheck %s --check-prefix=CPU

// A GPU needs static shapes. For the CPU, only the axes are left to NumPy.
// CPU:      cpu: 1 op would run by NumPy{{$}}
// CPU-NEXT: cpu: every op would be native{{$}}
// CPU-NEXT: cpu: every op would be native{{$}}

// CHECK: ptx: 2 ops would run by NumPy
func.func @main(%x: tensor<2x3xf32>, %axes: tensor<1xi64>) -> (tensor<2xf32>, tensor<i64>) {
  // expected-warning @+1 {{would run by NumPy: its operand 'axes' is not a constant}}
  %sum = ge.ReduceSum(%x, %axes) : (tensor<2x3xf32>, tensor<1xi64>) -> tensor<2xf32>
  // expected-warning @+1 {{would run by NumPy, with all that depends on it: a shape is known only at run time}}
  %places = ge.NonZero(%x) : (tensor<2x3xf32>) -> tensor<2x?xi64>
  %all = ge.Const dense<[0, 1]> : tensor<2xi64>
  %total = ge.ReduceSum(%places, %all) : (tensor<2x?xi64>, tensor<2xi64>) -> tensor<i64>
  %negated = ge.Neg(%total) : (tensor<i64>) -> tensor<i64>
  func.return %sum, %negated : tensor<2xf32>, tensor<i64>
}

// -----

// CHECK-NEXT: ptx: every op would be native; checked for x=32x4, as no --input-shape was given
func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = ge.Relu(%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  func.return %y : tensor<?x4xf32>
}

// -----

// A size that the graph refuses is not the graph's fault.
// CHECK-NEXT: ptx: every op would be native; checked for x=1, as
func.func @main(%x: tensor<?xf32>, %w: tensor<5xf32>) -> tensor<5xf32> {
  %y = ge.Add(%x, %w) : (tensor<?xf32>, tensor<5xf32>) -> tensor<5xf32>
  func.return %y : tensor<5xf32>
}

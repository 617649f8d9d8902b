// RUN: ge-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected a size made of names, integers}}
func.func @f(%x: tensor<?xf32, #ge.sizes<"n / 2">>) {
  func.return
}

// -----

func.func @f(%x: tensor<?x?xf32, #ge.sizes<"n">>) {
  // expected-error @+1 {{expected a formula for each dynamic dimension}}
  %0 = ge.Relu(%x) : (tensor<?x?xf32, #ge.sizes<"n">>) -> tensor<?x?xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a static tensor of integers}}
  %0 = ge.sizes() {values = ["n"]} : () -> tensor<1xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected 2 values, found 1}}
  %0 = ge.sizes() {values = ["n"]} : () -> tensor<2xi64>
  func.return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @+1 {{expected 2 elements of i64, found tensor<2xi32>}}
  ge.read_sizes(%x) {variables = ["a", "b"]} : (tensor<2xi32>) -> ()
  func.return
}

// -----

func.func @f(%x: tensor<?xf32>) {
  // expected-error @+1 {{expected a variable for each axis of tensor<?xf32>, found 2}}
  ge.read_sizes(%x) {variables = ["a", "b"], of = "shape"} : (tensor<?xf32>) -> ()
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{'relation'}}
  ge.require_sizes() {left = "n", relation = "exceed", right = 1} : () -> ()
  func.return
}

// -----

func.func @f(%x: tensor<?xf32, #ge.sizes<"n">>) {
  // expected-error @+1 {{expected 1 typical sizes, found 2}}
  %0 = ge.fusion_group(%x) ({
  ^bb0(%a: tensor<?xf32, #ge.sizes<"s0">>):
    ge.yield %a : tensor<?xf32, #ge.sizes<"s0">>
  }) {sizes = ["s0 = n"], typical = [1, 2]} : (tensor<?xf32, #ge.sizes<"n">>) -> tensor<?xf32, #ge.sizes<"n">>
  func.return
}

// -----

ge.program @main : (tensor<2xi64>) -> () attributes {arena_size = 0} {
  %0 = ge.buffer "input"[0] at 0 : memref<2xi64>
  ge.plan {
    // expected-error @+1 {{expected memref<1xi64>, found memref<2xi64>}}
    ge.read ["n"] from %0 : memref<2xi64>
  }
}

// -----

ge.program @main : (tensor<2xi64>) -> tensor<?xf32> attributes {arena_size = 0} {
  %0 = ge.buffer "input"[0] at 0 : memref<2xi64>
  ge.plan {
    // expected-error @+1 {{expected an output in its rank, or an arena of one size, found output[0] of rank 2}}
    ge.allocate "output"[0] as ["n", "2"]
  }
}

// -----

ge.program @main : (tensor<2xi64>) -> () attributes {arena_size = 0} {
  %0 = ge.buffer "input"[0] at 0 : memref<2xi64>
  // expected-error @+1 {{expected 'sizes' to be a list of strings such as}}
  ge.launch @k(%0) {group = 0, work_items = "n", sizes = ["n"]} : memref<2xi64>
}

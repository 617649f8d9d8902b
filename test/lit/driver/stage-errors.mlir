// RUN: ge-opt %s --build-instructions --split-input-file --verify-diagnostics

// expected-error @below {{expected the input 'x' to have a static shape, found tensor<?xf32>; give one with --input-shape}}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  func.return %x : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{is in no fusion group; run --fuse-groups first}}
  %0 = ge.Relu(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %0 : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{expected a kernel @lost, found none}}
  %0 = ge.fusion_group(%x) ({
  ^bb0(%a: tensor<2xf32>):
    ge.yield %a : tensor<2xf32>
  }) {kernel = "lost"} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %0 : tensor<2xf32>
}

// -----

// expected-error @below {{expected the type (memrefs..., scratch memref, index, index) -> i32}}
func.func @kernel() attributes {ge.work_items = 1} {
  func.return
}

// -----

// expected-error @below {{expected 'ge.operand' to be an integer of 0 or more}}
func.func @kernel(%a: memref<2xf32>, %s: memref<?xi8>, %b: index, %e: index) -> i32 attributes {ge.work_items = 1} {
  %0 = arith.constant 0 : i32
  func.return %0 : i32
}

// -----

// expected-error @below {{expected a body of 1 block, found 2}}
func.func @main() {
  cf.br ^next
^next:
  func.return
}

// -----

// expected-error @below {{expected the sizes as memref<1xi64>, found memref<2xi64>}}
func.func @kernel(%sizes: memref<2xi64> {ge.sizes = ["n"]}, %s: memref<?xi8>, %b: index, %e: index) -> i32 attributes {ge.work_items = "n", ge.scratch_bytes = 0} {
  %ok = arith.constant 0 : i32
  func.return %ok : i32
}
func.func @main() {
  func.return
}

// -----

// expected-error @below {{expected 'ge.work_items' to use only the sizes ['n'], found "m"}}
func.func @kernel(%sizes: memref<1xi64> {ge.sizes = ["n"]}, %s: memref<?xi8>, %b: index, %e: index) -> i32 attributes {ge.work_items = "m", ge.scratch_bytes = 0} {
  %ok = arith.constant 0 : i32
  func.return %ok : i32
}
func.func @main() {
  func.return
}

// RUN: ge-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: ge.branch
// CHECK: } else {
// CHECK: ge.repeat
// CHECK: } do {
ge.program @main : (tensor<i1>) -> () attributes {arena_size = 0} {
  %flag = ge.buffer "input"[0] at 0 : memref<1xi8>
  ge.branch %flag : memref<1xi8> {
    ge.launch @k(%flag) {group = 0, work_items = 1} : memref<1xi8>
  } else {
    ge.repeat %flag : memref<1xi8> {
      ge.launch @k(%flag) {group = 0, work_items = 1} : memref<1xi8>
    } do {
      ge.launch @k(%flag) {group = 0, work_items = 1} : memref<1xi8>
    }
  }
}

// -----

ge.program @main : () -> () attributes {arena_size = 64} {
  // expected-error @below {{expected a range within the 64 bytes of the arena, found 60 to 68}}
  %0 = ge.buffer "arena" at 60 : memref<2xf32>
  // expected-error @below {{expected one of the program's memories, found input[0]}}
  %1 = ge.buffer "input"[0] at 0 : memref<2xf32>
  // expected-error @below {{expected a static memref of numbers, found memref<?xf32>}}
  %2 = ge.buffer "arena" at 0 : memref<?xf32>
  // expected-error @below {{expected 0 or more work items, found -1}}
  ge.launch @k(%0) {group = 0, work_items = -1} : memref<2xf32>
  // expected-error @below {{expected a grid and a block of 1 or more, found 0 and 32}}
  ge.launch @k(%0) {group = 0, grid = 0, block = 32} : memref<2xf32>
  // expected-error @below {{expected either 'work_items', or 'grid' and 'block'}}
  ge.launch @k(%0) {group = 0, work_items = 1, block = 32} : memref<2xf32>
}

// -----

!t = tensor<2xf32>
func.func @main(%x: !t, %i: tensor<2xi32>) {
  // expected-error @below {{expected region arguments of the types (tensor<2xi32>), found (tensor<2xf32>)}}
  %0 = ge.fusion_group(%i) ({ ^bb0(%a: !t): ge.yield %a : !t }) : (tensor<2xi32>) -> !t
  // expected-error @below {{expected 2 lists of strides, found 1}}
  %1 = ge.fusion_group(%x) ({ ^bb0(%a: !t): ge.yield %a : !t }) {strides = [[1]]} : (!t) -> !t
  // expected-error @below {{expected a stride of 0 or more for each axis of tensor<2xf32>, found [1, 1]}}
  %2 = ge.fusion_group(%x) ({ ^bb0(%a: !t): ge.yield %a : !t }) {strides = [[], [1, 1]]} : (!t) -> !t
  // expected-error @below {{expected 'constants' to list operands, found 3}}
  %3 = ge.fusion_group(%x) ({ ^bb0(%a: !t): ge.yield %a : !t }) {constants = [3]} : (!t) -> !t
  func.return
}

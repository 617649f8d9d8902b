// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.If(
func.func @If(%cond: tensor<i1>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %y = ge.If(%cond, %x) ({
  ^bb0(%a: tensor<3xf32>):
    %n = ge.Neg(%a) : (tensor<3xf32>) -> tensor<3xf32>
    ge.yield %n : tensor<3xf32>
  }, {
  ^bb0(%a: tensor<3xf32>):
    ge.yield %a : tensor<3xf32>
  }) : (tensor<i1>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.Case(
func.func @Case(%index: tensor<i32>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %y = ge.Case(%index, %x) ({
  ^bb0(%a: tensor<3xf32>):
    %n = ge.Neg(%a) : (tensor<3xf32>) -> tensor<3xf32>
    ge.yield %n : tensor<3xf32>
  }, {
  ^bb0(%a: tensor<3xf32>):
    %ones = ge.Const dense<1.0> : tensor<3xf32>
    ge.yield %ones : tensor<3xf32>
  }, {
  ^bb0(%a: tensor<3xf32>):
    %r = ge.Relu(%a) : (tensor<3xf32>) -> tensor<3xf32>
    ge.yield %r : tensor<3xf32>
  }) : (tensor<i32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK: ge.PartitionedCall(
func.func @PartitionedCall(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %y, %z = ge.PartitionedCall(%x) ({
  ^bb0(%a: tensor<3xf32>):
    %t = ge.Tanh(%a) : (tensor<3xf32>) -> tensor<3xf32>
    ge.yield %t, %t : tensor<3xf32>, tensor<3xf32>
  }) : (tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
  func.return %y, %z : tensor<3xf32>, tensor<3xf32>
}

// Doubles x until the counter reaches 4.
// CHECK: ge.While(
func.func @While(%start: tensor<i32>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %end, %y = ge.While(%start, %x) ({
  ^bb0(%i: tensor<i32>, %a: tensor<3xf32>):
    %limit = ge.Const dense<4> : tensor<i32>
    %more = ge.Less(%i, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    ge.yield %more : tensor<i1>
  }, {
  ^bb0(%i: tensor<i32>, %a: tensor<3xf32>):
    %one = ge.Const dense<1> : tensor<i32>
    %next = ge.Add(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %twice = ge.Add(%a, %a) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    ge.yield %next, %twice : tensor<i32>, tensor<3xf32>
  }) : (tensor<i32>, tensor<3xf32>) -> (tensor<i32>, tensor<3xf32>)
  func.return %y : tensor<3xf32>
}

// Adds start, start + 2 and so on below 6.
// CHECK: ge.For(
func.func @For(%start: tensor<i32>, %x: tensor<3xi32>) -> tensor<3xi32> {
  %limit = ge.Const dense<6> : tensor<i32>
  %delta = ge.Const dense<2> : tensor<i32>
  %y = ge.For(%start, %limit, %delta, %x) ({
  ^bb0(%i: tensor<i32>, %a: tensor<3xi32>):
    %sum = ge.Add(%a, %i) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
    ge.yield %sum : tensor<3xi32>
  }) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<3xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// Adds `step` three times, and collects every sum.
// CHECK: ge.Loop(
func.func @Loop(%x: tensor<2xf32>, %step: tensor<2xf32>) -> (tensor<2xf32>, tensor<?x2xf32>) {
  %trips = ge.Const dense<3> : tensor<i64>
  %true = ge.Const dense<true> : tensor<i1>
  %last, %all = ge.Loop(%trips, %true, %x, %step) ({
  ^bb0(%i: tensor<i64>, %go: tensor<i1>, %a: tensor<2xf32>, %s: tensor<2xf32>):
    %sum = ge.Add(%a, %s) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    ge.yield %go, %sum, %sum : tensor<i1>, tensor<2xf32>, tensor<2xf32>
  }) {carried = 1 : i64} : (tensor<i64>, tensor<i1>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<?x2xf32>)
  func.return %last, %all : tensor<2xf32>, tensor<?x2xf32>
}

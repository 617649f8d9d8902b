// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.If' op expected 'cond' to hold one element, found tensor<2x3xf32>}}
  %y = ge.If(%x, %x) ({
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }, {
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.If' op expected each branch to yield values of the types (tensor<*xf32>), found (tensor<*xi32>)}}
  %y = ge.If(%c, %x) ({
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }, {
  ^bb0(%a: tensor<2x3xf32>):
    %k = ge.Const dense<1> : tensor<i32>
    ge.yield %k : tensor<i32>
  }) : (tensor<i1>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.PartitionedCall' op expected region arguments of the types (tensor<i32>), found (tensor<2x3xf32>)}}
  %y = ge.PartitionedCall(%i) ({
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }) : (tensor<i32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.PartitionedCall' op expected a region of 1 block, found 0}}
  %y = ge.PartitionedCall(%x) ({}) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.PartitionedCall' op expected a region that ends in ge.yield, found ge.Const}}
  %y = ge.PartitionedCall(%x) ({
  ^bb0(%a: tensor<2x3xf32>):
    %k = ge.Const dense<1> : tensor<i32>
  }) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.Case' op expected at least 1 region, found 0}}
  %y = ge.Case(%i, %x) : (tensor<i32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.While' op expected the body to yield values of the types (tensor<2x3xf32>), found (tensor<i32>)}}
  %y = ge.While(%x) ({
  ^bb0(%a: tensor<2x3xf32>):
    %k = ge.Const dense<1> : tensor<i32>
    ge.yield %k : tensor<i32>
  }, {
  ^bb0(%a: tensor<2x3xf32>):
    %k = ge.Const dense<1> : tensor<i32>
    ge.yield %k : tensor<i32>
  }) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.While' op expected the condition to hold one element, found tensor<2x3xf32>}}
  %y = ge.While(%x) ({
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }, {
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.While' op expected the condition to yield 1 value, found 0}}
  %y = ge.While(%x) ({
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield
  }, {
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.For' op expected the body to yield values of the types (tensor<2x3xf32>), found ()}}
  %y = ge.For(%i, %i, %i, %x) ({
  ^bb0(%n: tensor<i32>, %a: tensor<2x3xf32>):
    ge.yield
  }) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.Loop' op expected 'carried' in [0, 1], found 2}}
  %y = ge.Loop(%i, %c, %x) ({
  ^bb0(%a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }) {carried = 2} : (tensor<i32>, tensor<i1>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %c: tensor<i1>, %i: tensor<i32>) {
  // expected-error @+1 {{'ge.Loop' op expected the body to yield first a condition and 1 value of the types (tensor<*xi1>, tensor<2x3xf32>), found (tensor<2x3xf32>)}}
  %y = ge.Loop(%i, %c, %x) ({
  ^bb0(%n: tensor<i64>, %go: tensor<i1>, %a: tensor<2x3xf32>):
    ge.yield %a : tensor<2x3xf32>
  }) {carried = 1} : (tensor<i32>, tensor<i1>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

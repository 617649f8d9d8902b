// RUN: ge-opt %s --optimize --verify-numerics | filecheck %s
// RUN: ge-opt %s --optimize=goal=compile --verify-numerics | filecheck %s --check-prefix=HOISTED
// RUN: ge-opt %s --optimize='goal=compile disable=hoisting' | filecheck %s
// RUN: ge-opt %s --optimize='goal=compile disable=move-relu-before-concat' | filecheck %s
// RUN: ge-opt %s --optimize=disable=cse,remove-no-ops | filecheck %s --check-prefix=DISABLED
// RUN: ge-opt %s --optimize --input-shape x=5x4 | filecheck %s --check-prefix=STATIC
// RUN: xdsl-opt %s -p ge-optimize | filecheck %s
// RUN: not ge-opt %s --optimize=disable=fold-constant 2>&1 | filecheck %s --check-prefix=NAME
// RUN: not ge-opt %s --optimize=goal=speed 2>&1 | filecheck %s --check-prefix=GOAL

// RUN: ge-opt %s --optimize -o %t.mlir 2>&1 | filecheck %s --check-prefix=TABLE
// RUN: ge-opt %s --optimize --verify-numerics --quiet -o %t.mlir 2> %t.err
// RUN: not grep . %t.err

// CHECK: func.func
// CHECK-NEXT: %a = ge.Tanh(%x)
// CHECK-NEXT: %c = ge.ConcatD(%a, %z)
// CHECK-NEXT: %y = ge.Relu(%c)

// HOISTED-COUNT-2: ge.Relu
// HOISTED-NEXT: %y = ge.ConcatD

// DISABLED: ge.Identity

// STATIC: %n = ge.Const dense<[5, 4]>

// NAME: cannot disable 'fold-constant': 'optimize' has no such pass; did you mean 'fold-constants'?
// GOAL: expected the goal 'file' or 'compile', found 'speed'

// TABLE: op before after
// TABLE-NEXT: Identity 1 0
// TABLE-NEXT: Tanh 2 1
// TABLE-NEXT: others 3 3
// TABLE-NEXT: total ops 6 4
// TABLE-NEXT: constants size 0 B 0 B

!t = tensor<?x4xf32>

func.func @main(%x: !t, %z: !t) -> (!t, tensor<2xi32>) {
  %a = ge.Tanh(%x) : (!t) -> !t
  %dead = ge.Tanh(%z) : (!t) -> !t
  %b = ge.Identity(%a) : (!t) -> !t
  %c = ge.ConcatD(%b, %z) {concat_dim = 0} : (!t, !t) -> !t
  %y = ge.Relu(%c) : (!t) -> !t
  %n = ge.Shape(%x) : (!t) -> tensor<2xi32>
  func.return %y, %n : !t, tensor<2xi32>
}

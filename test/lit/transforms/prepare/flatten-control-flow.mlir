// RUN: ge-opt %s --flatten-control-flow --split-input-file --verify-diagnostics | filecheck %s

!t = tensor<2xf32>
!i = tensor<i32>

func.func private @twice(%x: !t) -> !t {
  %0 = ge.Add(%x, %x) : (!t, !t) -> !t
  func.return %0 : !t
}

// CHECK-LABEL: @main
// CHECK: ge.Add(%x, %x)
// CHECK: ge.While
// CHECK-NEXT: ^bb0({{.*}}: tensor<2xf32>)
// CHECK-NEXT: ge.Less
// CHECK: ge.Neg
func.func @main(%x: !t, %n: !i) -> tensor<?xf32> {
  %zero = ge.Const dense<0> : !i
  %one = ge.Const dense<1> : !i
  %0 = func.call @twice(%x) : (!t) -> !t
  %1 = ge.For(%zero, %n, %one, %0) ({
  ^bb0(%i: !i, %a: tensor<?xf32>):
    %b = ge.Neg(%a) : (tensor<?xf32>) -> tensor<?xf32>
    ge.yield %b : tensor<?xf32>
  }) : (!i, !i, !i, !t) -> tensor<?xf32>
  func.return %1 : tensor<?xf32>
}

// CHECK-LABEL: @a_growing_value_keeps_its_dynamic_type
// CHECK-NOT: ^bb0({{.*}}: tensor<2xf32>)
// CHECK: ge.ConcatD{{.*}}(tensor<?xf32>, tensor<?xf32>)
func.func @a_growing_value_keeps_its_dynamic_type(%x: !t, %n: !i) -> tensor<?xf32> {
  %one = ge.Const dense<1> : !i
  %1 = ge.For(%one, %n, %one, %x) ({
  ^bb0(%i: !i, %a: tensor<?xf32>):
    %b = ge.ConcatD(%a, %a) {concat_dim = 0} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    ge.yield %b : tensor<?xf32>
  }) : (!i, !i, !i, !t) -> tensor<?xf32>
  func.return %1 : tensor<?xf32>
}

// -----

func.func @main() {
  // expected-error @below {{cannot be compiled: @main is recursive}}
  func.call @main() : () -> ()
  func.return
}

// -----

func.func private @elsewhere()
func.func @main() {
  // expected-error @below {{expected @elsewhere to have a body of one block}}
  func.call @elsewhere() : () -> ()
  func.return
}

// -----

// A loop that collects writes a row of a buffer in each turn.
// CHECK-LABEL: @collects
// CHECK-NOT: ge.Loop
// CHECK: ge.While
// CHECK: ge.TensorScatterUpdate
func.func @collects(%n: tensor<i64>, %x: tensor<2xf32>) -> tensor<?x2xf32> {
  %true = ge.Const dense<true> : tensor<i1>
  %last, %all = ge.Loop(%n, %true, %x) ({
  ^bb0(%i: tensor<i64>, %go: tensor<i1>, %a: tensor<2xf32>):
    %b = ge.Neg(%a) : (tensor<2xf32>) -> tensor<2xf32>
    ge.yield %go, %b, %b : tensor<i1>, tensor<2xf32>, tensor<2xf32>
  }) {carried = 1} : (tensor<i64>, tensor<i1>, tensor<2xf32>) -> (tensor<2xf32>, tensor<?x2xf32>)
  func.return %all : tensor<?x2xf32>
}

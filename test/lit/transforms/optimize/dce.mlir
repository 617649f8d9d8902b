// RUN: ge-opt %s --dce --allow-unregistered-dialect | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @whole_chains_go_and_inputs_stay(%x: tensor<4xf32>, %unused: tensor<4xf32>)
// CHECK-NEXT: func.return %x
func.func @whole_chains_go_and_inputs_stay(%x: !t, %unused: !t) -> !t {
  %c = ge.Const dense<1.0> : !t
  %a = ge.Add(%unused, %c) : (!t, !t) -> !t
  %b = ge.Relu(%a) : (!t) -> !t
  func.return %x : !t
}

// CHECK-LABEL: @ops_that_may_have_effects_stay
// CHECK-NEXT: %a = ge.Relu(%x)
// CHECK-NEXT: "other.print"(%a)
// CHECK-NEXT: ge.Opaque(%x)
// CHECK-NEXT: func.return
func.func @ops_that_may_have_effects_stay(%x: !t) {
  %a = ge.Relu(%x) : (!t) -> !t
  "other.print"(%a) : (!t) -> ()
  %b = ge.Opaque(%x) {type = "Log", domain = "vendor"} : (!t) -> !t
  %c = ge.Opaque(%x) {type = "DFT", pure = true} : (!t) -> !t
  func.return
}

// CHECK-LABEL: @inside_regions
// CHECK-NOT: ge.Relu
// CHECK: func.return
func.func @inside_regions(%flag: i1, %x: !t) -> !t {
  %outer = ge.Relu(%x) : (!t) -> !t
  %y = scf.if %flag -> (!t) {
    %dead = ge.Relu(%outer) : (!t) -> !t
    scf.yield %x : !t
  } else {
    scf.yield %x : !t
  }
  func.return %y : !t
}

// RUN: ge-opt %s --collapse-clips --verify-numerics --remarks --verify-diagnostics | filecheck %s

!t = tensor<32xf32>
!s = tensor<f32>

// CHECK-LABEL: @relu_then_clip
// CHECK-NEXT: %[[LOW:.*]] = ge.Const dense<0.000000e+00>
// CHECK-NEXT: %[[HIGH:.*]] = ge.Const dense<5.000000e-01>
// CHECK-NEXT: %y = ge.ClipByValue(%x, %[[LOW]], %[[HIGH]])
// CHECK-NEXT: func.return %y
func.func @relu_then_clip(%x: !t) -> !t {
  %low = ge.Const dense<-0.5> : !s
  %high = ge.Const dense<0.5> : !s
  %a = ge.Relu(%x) : (!t) -> !t
  %b = ge.Relu(%a) : (!t) -> !t
  %y = ge.ClipByValue(%b, %low, %high) : (!t, !s, !s) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @ranges_that_do_not_meet
// CHECK-COUNT-2: ge.Const dense<-5.000000e-01>
// CHECK-NEXT: ge.ClipByValue(%x,
func.func @ranges_that_do_not_meet(%x: !t) -> !t {
  %high = ge.Const dense<-0.5> : !s
  %a = ge.Relu(%x) : (!t) -> !t
  %y = ge.Minimum(%a, %high) : (!t, !s) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @a_bound_that_is_an_input
// CHECK-NEXT: ge.Relu
// CHECK-NEXT: ge.Maximum
func.func @a_bound_that_is_an_input(%x: !t, %low: !s) -> !t {
  %a = ge.Relu(%x) : (!t) -> !t
  %y = ge.Maximum(%a, %low) : (!t, !s) -> !t
  func.return %y : !t
}

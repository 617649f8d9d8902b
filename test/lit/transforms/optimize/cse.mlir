// RUN: ge-opt %s --cse | filecheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @chains_merge_whatever_their_names
// CHECK-NEXT: %a = ge.Relu(%x)
// CHECK-NEXT: %c = ge.Sigmoid(%a)
// CHECK-NEXT: func.return %c, %c
func.func @chains_merge_whatever_their_names(%x: !t) -> (!t, !t) {
  %a = ge.Relu(%x) {ge.name = "a"} : (!t) -> !t
  %b = ge.Relu(%x) {ge.name = "b"} : (!t) -> !t
  %c = ge.Sigmoid(%a) : (!t) -> !t
  %d = ge.Sigmoid(%b) : (!t) -> !t
  func.return %c, %d : !t, !t
}

// CHECK-LABEL: @a_default_is_the_same_written_or_not
// CHECK: func.return %a, %a, %c
func.func @a_default_is_the_same_written_or_not(%x: !t) -> (!t, !t, !t) {
  %a = ge.LeakyRelu(%x) : (!t) -> !t
  %b = ge.LeakyRelu(%x) {negative_slope = 0.0 : f32} : (!t) -> !t
  %c = ge.LeakyRelu(%x) {negative_slope = 0.5 : f32} : (!t) -> !t
  func.return %a, %b, %c : !t, !t, !t
}

// CHECK-LABEL: @signed_zeros_differ
// CHECK: func.return %plus, %minus, %plus
func.func @signed_zeros_differ() -> (!t, !t, !t) {
  %plus = ge.Const dense<0.0> : !t
  %minus = ge.Const dense<-0.0> : !t
  %again = ge.Const dense<0.0> : !t
  func.return %plus, %minus, %again : !t, !t, !t
}

// CHECK-LABEL: @random_and_unknown_ops_stay
// CHECK: func.return %a, %b, %c, %c
func.func @random_and_unknown_ops_stay(%x: !t) -> (!t, !t, !t, !t) {
  %a = ge.Opaque(%x) {type = "RandomUniformLike"} : (!t) -> !t
  %b = ge.Opaque(%x) {type = "RandomUniformLike"} : (!t) -> !t
  %c = ge.Opaque(%x) {type = "DFT", pure = true} : (!t) -> !t
  %d = ge.Opaque(%x) {type = "DFT", pure = true} : (!t) -> !t
  func.return %a, %b, %c, %d : !t, !t, !t, !t
}

// CHECK-LABEL: @branches_see_the_outside_but_not_each_other
// CHECK: scf.if
// CHECK-NEXT: %first = ge.Sigmoid(%outer)
// CHECK: else
// CHECK-NEXT: %second = ge.Sigmoid(%outer)
func.func @branches_see_the_outside_but_not_each_other(%flag: i1, %x: !t) -> !t {
  %outer = ge.Relu(%x) : (!t) -> !t
  %y = scf.if %flag -> (!t) {
    %inner = ge.Relu(%x) : (!t) -> !t
    %first = ge.Sigmoid(%inner) : (!t) -> !t
    scf.yield %first : !t
  } else {
    %second = ge.Sigmoid(%outer) : (!t) -> !t
    scf.yield %second : !t
  }
  func.return %y : !t
}

// RUN: ge-opt %s --recognize-rotary --verify-numerics | filecheck %s

!x = tensor<?x4xf32>
!half = tensor<?x2xf32>
!t = tensor<4xf32>
!i = tensor<1xi64>

// The second formula negates the first half, and the third turns another tensor.
// CHECK: %y = ge.RotaryPositionEmbedding(%x, %cos, %sin)
// CHECK-NOT: ge.RotaryPositionEmbedding
// CHECK: %backwards = ge.Add
// CHECK: %other = ge.Add
func.func @main(%x: !x, %cos: !t, %sin: !t) -> (!x, !x, !x) {
  %c0 = ge.Const dense<0> : !i
  %c2 = ge.Const dense<2> : !i
  %c9 = ge.Const dense<9> : !i
  %axis = ge.Const dense<-1> : !i
  %a = ge.StridedSliceV2(%x, %c0, %c2, %axis) : (!x, !i, !i, !i) -> !half
  %b = ge.StridedSliceV2(%x, %c2, %c9, %axis) : (!x, !i, !i, !i) -> !half
  %minus_b = ge.Neg(%b) : (!half) -> !half
  %turned = ge.ConcatD(%minus_b, %a) {concat_dim = 1} : (!half, !half) -> !x
  %0 = ge.Mul(%cos, %x) : (!t, !x) -> !x
  %1 = ge.Mul(%turned, %sin) : (!x, !t) -> !x
  %y = ge.Add(%1, %0) : (!x, !x) -> !x

  %minus_a = ge.Neg(%a) : (!half) -> !half
  %swapped = ge.ConcatD(%minus_a, %b) {concat_dim = 1} : (!half, !half) -> !x
  %2 = ge.Mul(%x, %cos) : (!x, !t) -> !x
  %3 = ge.Mul(%swapped, %sin) : (!x, !t) -> !x
  %backwards = ge.Add(%2, %3) : (!x, !x) -> !x

  %4 = ge.Mul(%y, %cos) : (!x, !t) -> !x
  %5 = ge.Mul(%turned, %sin) : (!x, !t) -> !x
  %other = ge.Add(%4, %5) : (!x, !x) -> !x
  func.return %y, %backwards, %other : !x, !x, !x
}

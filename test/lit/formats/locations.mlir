// RUN: ge-opt %s --move-relu-before-concat --mlir-print-debuginfo | filecheck %s

// Aliases may follow their uses, and a range counts from its start, as upstream prints them.
// CHECK:      ge.Relu(%a) {{.*}} loc("model.py":9:4)
// CHECK-NEXT: ge.ConcatD{{.*}} loc("join"("model.py":8:2))
// CHECK-NEXT: func.return {{.*}} loc("{{.*}}locations.mlir":10:3)
func.func @main(%a: tensor<2xf32>) -> tensor<4xf32> {
  %0 = ge.ConcatD(%a, %a) {concat_dim = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32> loc(#loc1)
  %1 = ge.Relu(%0) : (tensor<4xf32>) -> tensor<4xf32> loc("model.py":9:4 to :20)
  func.return %1 : tensor<4xf32>
}
#loc = loc("model.py":8:2)
#loc1 = loc("join"(#loc))

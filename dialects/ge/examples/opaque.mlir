// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK: ge.Opaque(%x) {{.*}} -> !ge.opaque<"sequence_type { elem_type { tensor_type { elem_type: 1 } } }">
func.func @Opaque(%x: tensor<2x3xf32>) -> tensor<*xf32> {
  %list = ge.Opaque(%x) {type = "SequenceConstruct", pure = true} : (tensor<2x3xf32>) -> !ge.opaque<"sequence_type { elem_type { tensor_type { elem_type: 1 } } }">
  %y = ge.Opaque(%list) {type = "ConcatFromSequence", attrs = {axis = 0 : i64}, pure = true} : (!ge.opaque<"sequence_type { elem_type { tensor_type { elem_type: 1 } } }">) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// CHECK: ge.Composite(
func.func @Composite(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = ge.Composite(%x) ({
  ^bb0(%a: tensor<2x3xf32>):
    %e = ge.Elu(%a) {alpha = 2.0 : f32, scale = 3.0 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ge.yield %e : tensor<2x3xf32>
  }) {type = "Selu", attrs = {alpha = 2.0 : f32, gamma = 3.0 : f32}} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

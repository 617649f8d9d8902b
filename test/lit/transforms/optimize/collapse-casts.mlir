// RUN: ge-opt %s --collapse-casts --verify-numerics --remarks --verify-diagnostics | filecheck %s

!f = tensor<8xf32>
!h = tensor<8xf16>
!i = tensor<8xi32>

// CHECK-LABEL: @through_a_wider_type
// CHECK-NEXT: %i = ge.Cast(%x)
// CHECK-NEXT: func.return %x, %i
func.func @through_a_wider_type(%x: !h) -> (!h, !i) {
  %wide = ge.Cast(%x) {dst_type = 0} : (!h) -> !f
  %back = ge.Cast(%wide) {dst_type = 1} : (!f) -> !h
  %i = ge.Cast(%wide) {dst_type = 3} : (!f) -> !i
  func.return %back, %i : !h, !i
}

// CHECK-LABEL: @through_a_narrower_type
// CHECK-COUNT-6: ge.Cast
func.func @through_a_narrower_type(%x: !f, %n: !i) -> (!f, !f, !i) {
  %half = ge.Cast(%x) {dst_type = 1} : (!f) -> !h
  // expected-remark @below {{f16 does not hold every f32}}
  %a = ge.Cast(%half) {dst_type = 0} : (!h) -> !f
  %whole = ge.Cast(%x) {dst_type = 3} : (!f) -> !i
  // expected-remark @below {{i32 does not hold every f32}}
  %b = ge.Cast(%whole) {dst_type = 0} : (!i) -> !f
  %float = ge.Cast(%n) {dst_type = 0} : (!i) -> !f
  // expected-remark @below {{f32 does not hold every i32}}
  %c = ge.Cast(%float) {dst_type = 3} : (!f) -> !i
  func.return %a, %b, %c : !f, !f, !i
}

// CHECK-LABEL: @integers_wrap_and_floats_do_not
// CHECK-COUNT-2: ge.Cast
func.func @integers_wrap_and_floats_do_not(%x: tensor<8xi16>) -> tensor<8xi8> {
  %float = ge.Cast(%x) {dst_type = 0} : (tensor<8xi16>) -> !f
  // expected-remark @below {{floats overflow i8 in another way}}
  %y = ge.Cast(%float) {dst_type = 2} : (!f) -> tensor<8xi8>
  func.return %y : tensor<8xi8>
}

// CHECK-LABEL: @rounding_to_f16_must_survive_onnxruntime
// CHECK-COUNT-3: ge.Cast
func.func @rounding_to_f16_must_survive_onnxruntime(%x: !f) -> !i {
  // expected-remark @+2 {{f16 does not hold every f32}}
  %half = ge.Cast(%x) {dst_type = 1} : (!f) -> !h
  %wide = ge.Cast(%half) {dst_type = 11} : (!h) -> tensor<8xf64>
  // expected-remark @below {{onnxruntime would skip the one to f16}}
  %y = ge.Cast(%wide) {dst_type = 3} : (tensor<8xf64>) -> !i
  func.return %y : !i
}

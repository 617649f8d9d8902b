// RUN: ge-opt %s --fold-constants --remarks --verify-diagnostics | filecheck %s
// RUN: ge-opt %s --fold-constants=max-growth=-1 --verify-numerics | filecheck %s --check-prefix=ALL

!t = tensor<2xf32>
!big = tensor<256x256xf32>

// CHECK-LABEL: @chain
// CHECK-NEXT: %c = ge.Const dense<[0.000000e+00, 4.000000e+00]> : tensor<2xf32>
// CHECK-NEXT: ge.Add(%x, %c)
func.func @chain(%x: !t) -> !t {
  %a = ge.Const dense<[-1.0, 2.0]> : !t
  %b = ge.Add(%a, %a) : (!t, !t) -> !t
  %c = ge.Relu(%b) : (!t) -> !t
  %y = ge.Add(%x, %c) : (!t, !t) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @integers_round_towards_zero
// CHECK-NEXT: ge.Const dense<[-3, 3]>
func.func @integers_round_towards_zero() -> tensor<2xi32> {
  %a = ge.Const dense<[-7, 7]> : tensor<2xi32>
  %b = ge.Const dense<2> : tensor<i32>
  %y = ge.Div(%a, %b) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}

// CHECK-LABEL: @a_fault_is_left_for_run_time
// CHECK: ge.Div
func.func @a_fault_is_left_for_run_time() -> tensor<i32> {
  %zero = ge.Const dense<0> : tensor<i32>
  // expected-remark @below {{'ge.Div' is not folded}}
  %y = ge.Div(%zero, %zero) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK-LABEL: @no_bloat
// CHECK: ge.Fill
// ALL-LABEL: @no_bloat
// ALL-NEXT: ge.Const #ge.weight<unsaved, size = 262144>
func.func @no_bloat() -> !big {
  %dims = ge.Const dense<256> : tensor<2xi64>
  %one = ge.Const dense<1.0> : tensor<f32>
  // expected-remark @below {{it would add 262124 bytes of constants}}
  %y = ge.Fill(%dims, %one) : (tensor<2xi64>, tensor<f32>) -> !big
  func.return %y : !big
}

// CHECK-LABEL: @shared_weights_are_not_duplicated
// CHECK: ge.Transpose
// ALL-LABEL: @shared_weights_are_not_duplicated
// ALL-NOT: ge.Transpose
func.func @shared_weights_are_not_duplicated() -> (!big, !big) {
  %w = ge.Const dense<1.5> : !big
  %perm = ge.Const dense<[1, 0]> : tensor<2xi32>
  // expected-remark @below {{bytes of constants}}
  %t = ge.Transpose(%w, %perm) : (!big, tensor<2xi32>) -> !big
  func.return %w, %t : !big, !big
}

// CHECK-LABEL: @absent_weights_can_be_reshaped_but_not_read
// CHECK-NEXT: %flat = ge.Const #ge.weight<unsaved, size = 262144> : tensor<1x65536xf32>
// CHECK-NEXT: ge.Relu(%flat)
// ALL-LABEL: @absent_weights_can_be_reshaped_but_not_read
func.func @absent_weights_can_be_reshaped_but_not_read() -> tensor<1x65536xf32> {
  %w = ge.Const #ge.weight<unsaved, size = 262144> : !big
  %flat = ge.Flatten(%w) {axis = 0} : (!big) -> tensor<1x65536xf32>
  // expected-remark @below {{the weights of an operand are not available}}
  %y = ge.Relu(%flat) : (tensor<1x65536xf32>) -> tensor<1x65536xf32>
  func.return %y : tensor<1x65536xf32>
}

// CHECK-LABEL: @a_loose_result_type_stays({{.*}}) -> tensor<?xf32>
// CHECK-NEXT: %[[C:.*]] = ge.Const dense<[0.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK-NEXT: ge.Identity(%[[C]])
func.func @a_loose_result_type_stays() -> tensor<?xf32> {
  %a = ge.Const dense<[-1.0, 2.0]> : !t
  %y = ge.Relu(%a) : (!t) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

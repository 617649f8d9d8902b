// RUN: ge-opt %s --split-input-file --bind-sizes --update-state-in-place --remarks --verify-diagnostics -o %t && filecheck %s < %t
// RUN: ge-opt %t --split-input-file --update-state-in-place --fuse-groups --lower-groups --build-instructions | filecheck %s --check-prefix=PROGRAM

!t = tensor<2x?x4xf32>

// CHECK-LABEL: @appended
// CHECK-SAME: %past: tensor<?x2x4xf32, #ge.sizes<"past_1">> {ge.leading_axis = 1 : i64}
// CHECK: %[[KEPT:.*]] = ge.kept_rows(%past) {start = 0 : i64, count = "past_1"}
// CHECK: %[[WHOLE:.*]] = ge.ConcatD(%[[KEPT]], {{.*}} {concat_dim = 0 : i64}
// CHECK: %[[SEEN:.*]] = ge.Transpose(%[[WHOLE]],
// CHECK-NEXT: %y = ge.Relu(%[[SEEN]])
// CHECK: func.return %y, %[[WHOLE]]
// PROGRAM-LABEL: ge.program @appended
// PROGRAM: ge.allocate "output"[1] as ["past_1 + x_1", "2", "4"] changing ["past_1", "past_1 + x_1"]
// PROGRAM-COUNT-2: ge.launch
// PROGRAM-NOT: {{ge.launch|memref.copy}}
func.func @appended(%past: !t, %x: !t) -> (!t, !t {ge.state = "past"}) {
  %present = ge.ConcatD(%past, %x) {concat_dim = 1} : (!t, !t) -> !t
  %y = ge.Relu(%present) : (!t) -> !t
  func.return %y, %present : !t, !t
}

// -----

!t = tensor<2x9x4xf32>

// CHECK-LABEL: @scattered
// CHECK-COUNT-2: ge.read_sizes
// CHECK-COUNT-2: ge.kept_rows
// PROGRAM-LABEL: ge.program @scattered
func.func @scattered(%past: !t, %x: tensor<2x1x4xf32>, %at: tensor<2xi64>) -> (!t {ge.state = "past"}) {
  %present = ge.TensorScatter(%past, %x, %at) : (!t, tensor<2x1x4xf32>, tensor<2xi64>) -> !t
  func.return %present : !t
}

// -----

!t = tensor<2x9x4xf32>

// CHECK-LABEL: @old_rows_are_read_later
// CHECK-NOT: ge.kept_rows
// expected-remark @below {{the state 'past' is replaced whole}}
func.func @old_rows_are_read_later(%past: !t, %x: tensor<2x1x4xf32>, %at: tensor<2xi64>) -> (!t, !t {ge.state = "past"}) {
  %present = ge.TensorScatter(%past, %x, %at) : (!t, tensor<2x1x4xf32>, tensor<2xi64>) -> !t
  %y = ge.Sub(%present, %past) : (!t, !t) -> !t
  func.return %y, %present : !t, !t
}

// -----

!t = tensor<?x4xf32>

// CHECK-LABEL: @prepended
// CHECK-NOT: ge.kept_rows
// expected-remark @below {{the state 'past' is replaced whole}}
func.func @prepended(%past: !t, %x: !t) -> (!t {ge.state = "past"}) {
  %present = ge.ConcatD(%x, %past) {concat_dim = 0} : (!t, !t) -> !t
  func.return %present : !t
}

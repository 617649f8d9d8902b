// RUN: ge-opt %s --fold-pads --verify-numerics --remarks --verify-diagnostics | filecheck %s

!x = tensor<1x4x4x1xf32>
!w = tensor<2x2x1x1xf32>
!pads = tensor<4x2xi64>
!any = tensor<?x?x?x?xf32>

// CHECK-LABEL: @amounts_add_up
// CHECK-NEXT: ge.Conv2D(%x, %w) {{.*}}pads = [2, 3, 1, 4]
func.func @amounts_add_up(%x: !x, %w: !w) -> !any {
  %amounts = ge.Const dense<[[0, 0], [1, 2], [0, 3], [0, 0]]> : !pads
  %p = ge.Pad(%x, %amounts) : (!x, !pads) -> !any
  %y = ge.Conv2D(%p, %w) {strides = [1, 2, 2, 1], pads = [1, 1, 1, 1]} : (!any, !w) -> !any
  func.return %y : !any
}

// CHECK-LABEL: @declined
// CHECK-NOT: ge.Conv2D(%x
func.func @declined(%x: !x, %w: !w) -> (!any, !any, !any, !any) {
  %border = ge.Const dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : !pads
  %crop = ge.Const dense<[[0, 0], [-1, 1], [1, 1], [0, 0]]> : !pads
  %batch = ge.Const dense<[[0, 1], [1, 1], [1, 1], [0, 0]]> : !pads
  %p0 = ge.PadV3(%x, %border) {mode = "edge"} : (!x, !pads) -> !any
  // expected-remark @below {{it does not pad with zeros}}
  %a = ge.Conv2D(%p0, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : (!any, !w) -> !any
  %p1 = ge.Pad(%x, %crop) : (!x, !pads) -> !any
  // expected-remark @below {{its amounts are not constants of 0 or more}}
  %b = ge.Conv2D(%p1, %w) {strides = [1, 1, 1, 1], pads = [1, 1, 1, 1]} : (!any, !w) -> !any
  %p2 = ge.Pad(%x, %batch) : (!x, !pads) -> !any
  // expected-remark @below {{it pads the batch or the channels}}
  %c = ge.Conv2D(%p2, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0]} : (!any, !w) -> !any
  %p3 = ge.Pad(%x, %border) : (!x, !pads) -> !any
  // expected-remark @below {{its own padding follows from the padded size}}
  %d = ge.Conv2D(%p3, %w) {strides = [1, 1, 1, 1], pads = [0, 0, 0, 0], auto_pad = "SAME_LOWER"} : (!any, !w) -> !any
  func.return %a, %b, %c, %d : !any, !any, !any, !any
}

// RUN: ge-opt %s --recognize-norms --verify-numerics --remarks --verify-diagnostics | filecheck %s

!t = tensor<3x3xf32>
!rows = tensor<3x1xf32>
!v = tensor<3xf32>
!s = tensor<f32>
!axes = tensor<1xi64>

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: %y = ge.LayerNorm(%x, %gamma, %beta) {begin_norm_axis = -1{{.*}}epsilon = 2.500000e-01
// CHECK-NEXT: func.return %y
func.func @layer_norm(%x: !t, %gamma: !v, %beta: !v) -> !t {
  %last = ge.Const dense<-1> : !axes
  %two = ge.Const dense<2.0> : !s
  %eps = ge.Const dense<0.25> : !s
  %mean = ge.ReduceMean(%x, %last) {keep_dims = true} : (!t, !axes) -> !rows
  %d = ge.Sub(%x, %mean) : (!t, !rows) -> !t
  %squares = ge.Pow(%d, %two) : (!t, !s) -> !t
  %variance = ge.ReduceMean(%squares, %last) {keep_dims = true} : (!t, !axes) -> !rows
  %safe = ge.Add(%variance, %eps) : (!rows, !s) -> !rows
  %deviation = ge.Sqrt(%safe) : (!rows) -> !rows
  %unit = ge.Div(%d, %deviation) : (!t, !rows) -> !t
  %scaled = ge.Mul(%gamma, %unit) : (!v, !t) -> !t
  %y = ge.Add(%scaled, %beta) : (!t, !v) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @rms_norm_then_a_scale_per_row
// CHECK-NEXT: %[[ONES:.*]] = ge.Const dense<1.000000e+00> : tensor<3xf32>
// CHECK-NEXT: %unit = ge.RmsNorm(%x, %[[ONES]])
// CHECK-NEXT: ge.Mul(%unit, %scale)
func.func @rms_norm_then_a_scale_per_row(%x: !t, %scale: !rows) -> !t {
  %last = ge.Const dense<1> : !axes
  %eps = ge.Const dense<1.0e-6> : !s
  %squares = ge.Mul(%x, %x) : (!t, !t) -> !t
  %mean = ge.ReduceMean(%squares, %last) {keep_dims = true} : (!t, !axes) -> !rows
  %safe = ge.Add(%eps, %mean) : (!s, !rows) -> !rows
  %inverse = ge.Rsqrt(%safe) : (!rows) -> !rows
  %unit = ge.Mul(%inverse, %x) : (!rows, !t) -> !t
  %y = ge.Mul(%unit, %scale) : (!t, !rows) -> !t
  func.return %y : !t
}

// CHECK-LABEL: @look_alikes
// CHECK-NOT: Norm(
func.func @look_alikes(%x: !t) -> (!t, !t) {
  %first = ge.Const dense<0> : !axes
  %last = ge.Const dense<1> : !axes
  %eps = ge.Const dense<1.0e-6> : !s
  %squares = ge.Square(%x) : (!t) -> !t
  %m0 = ge.ReduceMean(%squares, %last) : (!t, !axes) -> !v
  %s0 = ge.Add(%m0, %eps) : (!v, !s) -> !v
  %r0 = ge.Sqrt(%s0) : (!v) -> !v
  // expected-remark @below {{its mean drops the axes}}
  %a = ge.Div(%x, %r0) : (!t, !v) -> !t
  %m1 = ge.ReduceMean(%squares, %first) {keep_dims = true} : (!t, !axes) -> tensor<1x3xf32>
  %s1 = ge.Add(%m1, %eps) : (tensor<1x3xf32>, !s) -> tensor<1x3xf32>
  %r1 = ge.Sqrt(%s1) : (tensor<1x3xf32>) -> tensor<1x3xf32>
  // expected-remark @below {{it does not normalise the last axes}}
  %b = ge.Div(%x, %r1) : (!t, tensor<1x3xf32>) -> !t
  func.return %a, %b : !t, !t
}

func.func @other_precision(%x: tensor<3xf64>) -> tensor<3xf64> {
  %last = ge.Const dense<0> : !axes
  %eps = ge.Const dense<1.0e-6> : tensor<f64>
  %squares = ge.Square(%x) : (tensor<3xf64>) -> tensor<3xf64>
  %mean = ge.ReduceMean(%squares, %last) {keep_dims = true} : (tensor<3xf64>, !axes) -> tensor<1xf64>
  %safe = ge.Add(%mean, %eps) : (tensor<1xf64>, tensor<f64>) -> tensor<1xf64>
  %root = ge.Sqrt(%safe) : (tensor<1xf64>) -> tensor<1xf64>
  // expected-remark @below {{the fused op computes in float32, not float64}}
  %y = ge.Div(%x, %root) : (tensor<3xf64>, tensor<1xf64>) -> tensor<3xf64>
  func.return %y : tensor<3xf64>
}

func.func @dynamic_axis(%x: tensor<?xf32>) -> tensor<?xf32> {
  %last = ge.Const dense<0> : !axes
  %eps = ge.Const dense<1.0e-6> : !s
  %squares = ge.Square(%x) : (tensor<?xf32>) -> tensor<?xf32>
  %mean = ge.ReduceMean(%squares, %last) {keep_dims = true} : (tensor<?xf32>, !axes) -> tensor<1xf32>
  %safe = ge.Add(%mean, %eps) : (tensor<1xf32>, !s) -> tensor<1xf32>
  %root = ge.Sqrt(%safe) : (tensor<1xf32>) -> tensor<1xf32>
  // expected-remark @below {{the normalised axes have no static size}}
  %y = ge.Div(%x, %root) : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

func.func @no_gamma_on_a_long_axis(%x: tensor<20000xf32>) -> tensor<20000xf32> {
  %last = ge.Const dense<0> : !axes
  %eps = ge.Const dense<1.0e-6> : !s
  %squares = ge.Square(%x) : (tensor<20000xf32>) -> tensor<20000xf32>
  %mean = ge.ReduceMean(%squares, %last) {keep_dims = true} : (tensor<20000xf32>, !axes) -> tensor<1xf32>
  %safe = ge.Add(%mean, %eps) : (tensor<1xf32>, !s) -> tensor<1xf32>
  %root = ge.Sqrt(%safe) : (tensor<1xf32>) -> tensor<1xf32>
  // expected-remark @below {{it would need a large new constant}}
  %y = ge.Div(%x, %root) : (tensor<20000xf32>, tensor<1xf32>) -> tensor<20000xf32>
  func.return %y : tensor<20000xf32>
}

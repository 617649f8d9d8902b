// RUN: ge-opt %s --entry weights -o %t.dot && filecheck %s < %t.dot
// RUN: ge-opt %s --entry weights --fuse-groups -o %t.DOT && filecheck %s --check-prefix=FUSED < %t.DOT
// RUN: ge-opt %s --entry loop -o %t.dot && filecheck %s --check-prefix=LOOP < %t.dot
// RUN: ge-opt %s -o %t.dot && filecheck %s --check-prefix=BOTH < %t.dot
// RUN: not ge-opt %s --entry weights --fuse-groups --lower-groups --build-instructions -o %t.dot 2>&1 \
// RUN:   | filecheck %s --check-prefix=PROGRAM

// Constants are lines of their readers, and no boxes.
// CHECK:      digraph "weights" {
// CHECK:      n0 {{.*}}<b>x</b></font><br/>2x4xf32>
// CHECK-NEXT: n1 {{.*}}<b>MatMulV2</b>{{.*}}>fc<{{.*}}>x2: 4x6xf32</font><br/>2x6xf32>
// CHECK-NEXT: n2 {{.*}}<b>Mul</b>{{.*}}>x2 = 0.5<
// CHECK-NEXT: n3 {{.*}}<b>SplitD</b></font><br/>2x3xf32<br/>2x3xf32>
// CHECK-NEXT: n4 {{.*}}<b>output0</b>
// CHECK-NEXT: n5 {{.*}}<b>output1</b>{{.*}}>value = 0.5<
// CHECK-NEXT: n0 -> n1
// CHECK-NEXT: n1 -> n2
// CHECK-NEXT: n2 -> n3
// CHECK-NEXT: n3 -> n4 [label=" 1"]
// CHECK-NEXT: }

// FUSED:      subgraph cluster_0 { label=<fusion_group_0>
// FUSED-NEXT:   n1 {{.*}}>x2: 4x6xf32<
// FUSED-NEXT:   n2 {{.*}}>x2 = 0.5<
// FUSED-NEXT: }
// FUSED-NEXT: subgraph cluster_1 { label=<fusion_group_1>
// FUSED:      n0 -> n1
// FUSED-NEXT: n1 -> n2
// FUSED-NEXT: n2 -> n3
func.func @weights(%x: tensor<2x4xf32>) -> (tensor<2x3xf32>, tensor<f32>) {
  %w = ge.Const dense<0.25> : tensor<4x6xf32>
  %half = ge.Const dense<0.5> : tensor<f32>
  %y = ge.MatMulV2(%x, %w) {ge.name = "fc"} : (tensor<2x4xf32>, tensor<4x6xf32>) -> tensor<2x6xf32>
  %z = ge.Mul(%y, %half) : (tensor<2x6xf32>, tensor<f32>) -> tensor<2x6xf32>
  %a, %b = ge.SplitD(%z) {split_dim = 1, num_split = 2} : (tensor<2x6xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>)
  func.return %b, %half : tensor<2x3xf32>, tensor<f32>
}

// The counter comes from the loop itself, and the carried value first from the operand.
// LOOP:      subgraph cluster_0 { label=<For: body>
// LOOP-NEXT:   n1 {{.*}}<b>i</b>
// LOOP-NEXT:   n2 {{.*}}<b>a</b>
// LOOP-NEXT:   n3 {{.*}}<b>Add</b>
// LOOP-NEXT: }
// LOOP-NEXT: n4 {{.*}}<b>For</b>{{.*}}>limit = 6<
// LOOP-NEXT: n5 {{.*}}<b>output0</b>
// LOOP-NEXT: n0 -> n2
// LOOP-NEXT: n2 -> n3
// LOOP-NEXT: n1 -> n3
// LOOP-NEXT: n3 -> n4
// LOOP-NEXT: n4 -> n5
func.func @loop(%x: tensor<3xi32>) -> tensor<3xi32> {
  %one = ge.Const dense<1> : tensor<i32>
  %six = ge.Const dense<6> : tensor<i32>
  %y = ge.For(%one, %six, %one, %x) ({
  ^bb0(%i: tensor<i32>, %a: tensor<3xi32>):
    %sum = ge.Add(%a, %i) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
    ge.yield %sum : tensor<3xi32>
  }) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<3xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// BOTH: label=<@weights>
// BOTH: label=<@loop>
// BOTH: label=<For: body>

// PROGRAM: .dot: error: expected a graph to draw, found none

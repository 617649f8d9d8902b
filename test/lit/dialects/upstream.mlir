// RUN: %roundtrip
// RUN: ge-opt %s --canonicalize | filecheck %s

// CHECK-LABEL: @vectors
// CHECK-NEXT: memref.prefetch %m[%i], read, locality<2>, data : memref<8xf32>
// CHECK-NEXT: arith.cmpf olt, %a, %b : vector<8xf32>
// CHECK-NEXT: arith.select %less, %a, %b : vector<8xi1>, vector<8xf32>
// CHECK-NEXT: arith.fptosi %least : vector<8xf32> to vector<8xi32>
func.func @vectors(%a: vector<8xf32>, %b: vector<8xf32>, %m: memref<8xf32>, %i: index) -> vector<8xi32> {
  memref.prefetch %m[%i], read, locality<2>, data : memref<8xf32>
  %less = arith.cmpf olt, %a, %b : vector<8xf32>
  %least = arith.select %less, %a, %b : vector<8xi1>, vector<8xf32>
  %whole = arith.fptosi %least : vector<8xf32> to vector<8xi32>
  func.return %whole : vector<8xi32>
}

// On scalars the ops are xDSL's own, so its patterns apply.
// CHECK-LABEL: @scalars
// CHECK-NEXT: func.return %a
func.func @scalars(%a: f32, %b: f32) -> f32 {
  %true = arith.constant true
  %0 = arith.select %true, %a, %b : f32
  func.return %0 : f32
}

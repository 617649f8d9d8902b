// RUN: %roundtrip
// RUN: ge-opt %s | filecheck %s

// CHECK:      gpu.thread_id x
// CHECK-NEXT: gpu.block_id y upper_bound 7
// CHECK-NEXT: gpu.block_dim z {note}
// CHECK-NEXT: gpu.grid_dim x
// CHECK-NEXT: gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: %y, %valid = gpu.shuffle down %x, %n, %n : f32
func.func @main(%x: f32, %n: i32) {
  %0 = gpu.thread_id x
  %1 = gpu.block_id y upper_bound 7
  %2 = gpu.block_dim z {note}
  %3 = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
  %4 = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
  gpu.barrier
  %y, %valid = gpu.shuffle down %x, %n, %n : f32
  func.return
}

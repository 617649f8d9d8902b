// RUN: ge-opt %s --fuse-groups=target=ptx --lower-groups=target=ptx -o %t && filecheck %s < %t
// RUN: ge-opt %t --lower-groups=target=ptx -o %t.again && diff %t.again %t
// RUN: ge-opt %t --mlir-print-op-generic | ge-opt | filecheck %s
// RUN: ge-opt %t --build-instructions | ge-opt | filecheck %s --check-prefix=PROGRAM

// A grid-stride loop, with neighbouring threads on neighbouring elements.
// CHECK-LABEL: func.func @relu_
// CHECK-SAME: %status: memref<1xi32>) attributes {gpu.known_grid_size = array<i32: 2048, 1, 1>, gpu.known_block_size = array<i32: 256, 1, 1>, ge.index_bits = 32 : i64, ge.scratch_bytes = 0 : i64}
// CHECK: %block = gpu.block_id x
// CHECK: %thread = gpu.thread_id x
// CHECK: scf.for %i = {{.*}} to %c1000000 step %c524288
// CHECK-NEXT: memref.load %in0[%i]
// CHECK: memref.store {{.*}}, %out0[%i]
// CHECK-NOT: gpu.barrier
// PROGRAM: ge.launch @relu_{{.*}}grid = 2048 : i64, block = 256 : i64, scratch_bytes = 0 : i64}
func.func @elementwise(%x: tensor<1000x1000xf32>) -> tensor<1000x1000xf32> {
  %0 = ge.Relu(%x) : (tensor<1000x1000xf32>) -> tensor<1000x1000xf32>
  func.return %0 : tensor<1000x1000xf32>
}

// Indices beyond 32 bits stay wide.
// CHECK-LABEL: func.func @neg_
// CHECK-NOT: ge.index_bits
// CHECK: to %c5000000000
func.func @huge(%x: tensor<5000000000xi8>) -> tensor<5000000000xi8> {
  %0 = ge.Neg(%x) : (tensor<5000000000xi8>) -> tensor<5000000000xi8>
  func.return %0 : tensor<5000000000xi8>
}

// A transpose turns a tile round in shared memory.
// CHECK-LABEL: func.func @transposed_
// CHECK: [[TILE:%[0-9]+]] = memref.view {{.*}} to memref<1056xf32, #gpu.address_space<workgroup>>
// CHECK: memref.store {{.*}}, [[TILE]]
// CHECK: gpu.barrier
// CHECK: memref.load [[TILE]]
func.func @transpose(%x: tensor<64x96xf32>) -> tensor<96x64xf32> {
  %0 = ge.TransposeD(%x) {perm = [1, 0]} : (tensor<64x96xf32>) -> tensor<96x64xf32>
  func.return %0 : tensor<96x64xf32>
}

// One that keeps the last axis needs no tile.
// CHECK-LABEL: func.func @transposed_
// CHECK-NOT: gpu.dynamic_shared_memory
func.func @swap_outer_axes(%x: tensor<20x30x64xf32>) -> tensor<30x20x64xf32> {
  %0 = ge.TransposeD(%x) {perm = [1, 0, 2]} : (tensor<20x30x64xf32>) -> tensor<30x20x64xf32>
  func.return %0 : tensor<30x20x64xf32>
}

// A block reduces a long row: by shuffles within each warp, then through shared memory.
// CHECK-LABEL: func.func @softmaxv2_
// CHECK-SAME: gpu.known_grid_size = array<i32: 12, 1, 1>
// CHECK: scf.for %r = %thread to %c1000 step %c256
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: gpu.barrier
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: gpu.barrier
// CHECK: memref.store {{.*}}, %out0
// PROGRAM: ge.launch @softmaxv2_{{.*}}grid = 12 : i64, block = 256 : i64, scratch_bytes = 6080 : i64}
func.func @long_rows(%x: tensor<12x1000xf32>) -> tensor<12x1000xf32> {
  %0 = ge.SoftmaxV2(%x) {axes = [1]} : (tensor<12x1000xf32>) -> tensor<12x1000xf32>
  func.return %0 : tensor<12x1000xf32>
}

// Short rows get a warp each, and no barrier.
// CHECK-LABEL: func.func @softmaxv2_
// CHECK-SAME: gpu.known_grid_size = array<i32: 512, 1, 1>
// CHECK-NOT: gpu.barrier
func.func @short_rows(%x: tensor<4096x64xf32>) -> tensor<4096x64xf32> {
  %0 = ge.SoftmaxV2(%x) {axes = [1]} : (tensor<4096x64xf32>) -> tensor<4096x64xf32>
  func.return %0 : tensor<4096x64xf32>
}

// Tiles of 64 x 64: two slabs in shared memory, and 4 x 4 sums in each thread.
// CHECK-LABEL: func.func @batchmatmulv2_
// CHECK-SAME: gpu.known_grid_size = array<i32: 256, 1, 1>
// CHECK-COUNT-2: memref.view {{.*}} to memref<1088xf32, #gpu.address_space<workgroup>>
// CHECK: scf.for %slab = %c0 to %c32
// CHECK: gpu.barrier
// CHECK: scf.for %k = %c0 to %c16
// CHECK-COUNT-2: vector.load
// CHECK-COUNT-4: math.fma {{.*}} : vector<4xf32>
// CHECK: gpu.barrier
// CHECK-NOT: scf.if
// CHECK: func.return
func.func @matmul(%a: tensor<1024x512xf32>, %b: tensor<512x1024xf32>) -> tensor<1024x1024xf32> {
  %0 = ge.BatchMatMulV2(%a, %b) : (tensor<1024x512xf32>, tensor<512x1024xf32>) -> tensor<1024x1024xf32>
  func.return %0 : tensor<1024x1024xf32>
}

// What a CPU leaves to libm is inline code.
// CHECK-LABEL: func.func @sin_
// CHECK-NOT: math.sin
// CHECK: func.return
func.func @sine(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = ge.Sin(%x) : (tensor<8xf32>) -> tensor<8xf32>
  func.return %0 : tensor<8xf32>
}

// A group without a kernel is left as it is.
// CHECK-LABEL: func.func @no_kernel
// CHECK-NOT: kernel =
// CHECK-NOT: gpu.
// PROGRAM: ge.launch @numpy_step_0({{.*}}numpy{{.*}}work_items = 1
func.func @no_kernel(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = ge.Hardmax(%x) : (tensor<8xf32>) -> tensor<8xf32>
  func.return %0 : tensor<8xf32>
}

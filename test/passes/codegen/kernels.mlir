// RUN: oslo-opt %s --oslo-fuse --oslo-print-kernels -o /dev/null | FileCheck %s --check-prefix=CPU
// RUN: oslo-opt %s --oslo-fuse --oslo-print-kernels=target=cuda -o /dev/null | FileCheck %s --check-prefix=CUDA

// Whole vectors, then a masked tail, and no division for the broadcast.
// CPU-LABEL: // fusion0: 1 tasks
// CPU-NOT: arith.divui
// CPU: llvm.store {{.*}} : vector<16xf32>
// CPU: llvm.intr.masked.store
// CUDA-LABEL: // fusion0: 1 blocks of 128 threads
// CUDA: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xf32>
func.func @bias(%x: tensor<3x40xf32>, %bias: tensor<40xf32>) -> tensor<3x40xf32> {
  %y = oslo.map "rc,c->rc" arith.addf(%x, %bias) : (tensor<3x40xf32>, tensor<40xf32>) -> tensor<3x40xf32>
  return %y : tensor<3x40xf32>
}

// A warp reads its row once, and needs no barrier.
// CPU-LABEL: // fusion1: 16 tasks
// CPU-NOT: bf16
// CUDA-LABEL: // fusion1: 256 blocks of 128 threads
// CUDA: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr -> vector<8xbf16>
// CUDA-COUNT-5: gpu.shuffle xor
// CUDA-NOT: {{llvm.load|gpu.barrier}}
!rows = tensor<1024x256xbf16>
func.func @center(%x: !rows) -> !rows {
  %sum = oslo.reduce sum "rc->r" %x : (!rows) -> tensor<1024xf32>
  %y = oslo.map "rc,r->rc" arith.subf(%x, %sum) : (!rows, tensor<1024xf32>) -> !rows
  return %y : !rows
}

// CPU-LABEL: // fusion2:
// CPU: llvm.intr.masked.gather
// CUDA-LABEL: // fusion2:
// CUDA: llvm.getelementptr {{.*}} (!llvm.ptr, vector<4xi32>)
func.func @transpose(%x: tensor<64x32xf32>) -> tensor<32x64xf32> {
  %y = oslo.map "ab->ba" arith.negf(%x) : (tensor<64x32xf32>) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}

// CPU-LABEL: // fusion3: 262144 tasks
// CPU: llvm.getelementptr {{.*}} (!llvm.ptr, i64)
// CUDA-LABEL: // fusion3: 8388608 blocks
// CUDA: llvm.getelementptr {{.*}} (!llvm.ptr, i64)
!huge = tensor<4294967296xf32>
func.func @huge(%x: !huge) -> !huge {
  %y = oslo.map "a->a" arith.negf(%x) : (!huge) -> !huge
  return %y : !huge
}

//===- Intrinsics.cuh - What the kernels need of the GPU --------*- C++ -*-===//
//
// Stands in for the toolkit's headers, which are not needed to build Oslo.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_INTRINSICS_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_INTRINSICS_CUH

#include "passes/codegen/attention/device/Specialization.h"

#define DEVICE __attribute__((device, always_inline)) inline

namespace oslo::attention {

/// Gets its value when a kernel is emitted, and every use of it then folds. So
/// arrays are declared at their largest, and what is left unused disappears.
extern "C" __attribute__((device)) const Specialization spec;

extern "C" __attribute__((shared, aligned(kPanelBytes))) char sharedMemory[];

template <typename T, int size>
using Vector = T __attribute__((ext_vector_type(size)));
using Chunk = Vector<uint32_t, 4>;
using Float2 = Vector<float, 2>;
using Float4 = Vector<float, 4>;

/// Unrolled, so that `body` may index arrays that live in registers.
template <typename Body> DEVICE void repeat(uint32_t count, Body body) {
#pragma clang loop unroll(full)
  for (uint32_t i = 0; i < count; ++i)
    body(i);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

inline constexpr uint32_t kAllLanes = ~0U;

DEVICE uint32_t blockIndex() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE uint32_t threadIndex() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE uint32_t lane() { return threadIndex() % kWarpSize; }

/// The shuffle lets ptxas see that branches on the result do not diverge.
DEVICE uint32_t warpIndex() {
  return __nvvm_shfl_sync_idx_i32(kAllLanes, threadIndex() / kWarpSize, 0,
                                  kWarpSize - 1);
}

DEVICE float readLane(float value, uint32_t source) {
  return __nvvm_shfl_sync_idx_f32(kAllLanes, value, source, kWarpSize - 1);
}

/// Four lanes in turn form a quad, which shares the rows of a product.
inline constexpr uint32_t kQuadSize = 4;

template <typename Combine>
DEVICE float reduceQuad(float value, Combine combine) {
  repeat(2, [&](uint32_t bit) {
    value = combine(value, __nvvm_shfl_sync_bfly_f32(kAllLanes, value, 1 << bit,
                                                     kWarpSize - 1));
  });
  return value;
}

DEVICE float sumQuad(float value) {
  return reduceQuad(value, [](float a, float b) { return a + b; });
}

DEVICE int32_t readOtherLane(int32_t value, uint32_t flippedBits) {
  return __nvvm_shfl_sync_bfly_i32(kAllLanes, value, flippedBits,
                                   kWarpSize - 1);
}

DEVICE bool anyLane(bool holds) {
  return __nvvm_vote_any_sync(kAllLanes, holds);
}

DEVICE void syncWarp() { __nvvm_bar_warp_sync(kAllLanes); }

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

using SharedPointer = __attribute__((address_space(3))) void *;
using GlobalPointer = const __attribute__((address_space(1))) void *;

/// Unless `inside`, these write zeros and do not read `source`.
DEVICE void startChunkCopy(void *destination, const void *source, bool inside) {
  __nvvm_cp_async_cg_shared_global_16((SharedPointer)destination,
                                      (GlobalPointer)source, inside ? 16 : 0);
}
DEVICE void startWordCopy(void *destination, const void *source, bool inside) {
  __nvvm_cp_async_ca_shared_global_4((SharedPointer)destination,
                                     (GlobalPointer)source, inside ? 4 : 0);
}

/// A barrier, after which products see what the block wrote to shared memory.
DEVICE void publishTiles() {
  if (spec.tiling.inGroups)
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

/// A barrier, after which the whole block's copies have landed.
DEVICE void awaitCopies() {
  __nvvm_cp_async_wait_all();
  publishTiles();
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kLog2E = 1.44269504088896340736F;

DEVICE float exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
DEVICE float log2(float x) { return __nvvm_lg2_approx_ftz_f(x); }
DEVICE float max(float a, float b) { return __builtin_fmaxf(a, b); }
template <typename T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <typename T> DEVICE T greater(T a, T b) { return b > a ? b : a; }

/// Rounds to two 16-bit elements.
DEVICE uint32_t pack(float low, float high) {
  if (spec.element == Element::BF16)
    return __builtin_bit_cast(uint32_t, __nvvm_ff2bf16x2_rn(high, low));
  return __builtin_bit_cast(uint32_t, __nvvm_ff2f16x2_rn(high, low));
}

DEVICE float elementOf(Chunk chunk, uint32_t index) {
  if (spec.element == Element::F32)
    return __builtin_bit_cast(Float4, chunk)[index];
  if (spec.element == Element::BF16)
    return __builtin_bit_cast(Vector<__bf16, 8>, chunk)[index];
  return __builtin_bit_cast(Vector<_Float16, 8>, chunk)[index];
}

DEVICE float loadElement(const void *tensor, uint64_t index, Element element) {
  if (element == Element::F32)
    return static_cast<const float *>(tensor)[index];
  if (element == Element::BF16)
    return static_cast<const __bf16 *>(tensor)[index];
  return static_cast<const _Float16 *>(tensor)[index];
}

//===----------------------------------------------------------------------===//
// Tensor cores
//
// Clang has no builtins for these, so they are named as LLVM intrinsics.
//===----------------------------------------------------------------------===//

/// A lane's share of four 8 x 8 matrices of 16-bit elements.
struct Fragment {
  uint32_t x, y, z, w;
};

/// A lane's share of a 16 x 8 matrix: two columns in each of two rows.
struct Sums {
  float upperLeft, upperRight, lowerLeft, lowerRight;
};

/// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i.
__attribute__((device)) Fragment loadFragment(SharedPointer row) asm(
    "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3");
__attribute__((device)) Fragment loadFragmentTransposed(SharedPointer row) asm(
    "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3");

using Half2 = Vector<_Float16, 2>;

__attribute__((device)) Sums
mmaBF16(uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, float,
        float, float, float) asm("llvm.nvvm.mma.m16n8k16.row.col.bf16");
__attribute__((device)) Sums
mmaF16(Half2, Half2, Half2, Half2, Half2, Half2, float, float, float,
       float) asm("llvm.nvvm.mma.m16n8k16.row.col.f32.f32");

/// c[16, 8] + a[16, 16] * b[16, 8]
DEVICE Sums mma(Fragment a, uint32_t b0, uint32_t b1, Sums c) {
  if (spec.element == Element::BF16)
    return mmaBF16(a.x, a.y, a.z, a.w, b0, b1, c.upperLeft, c.upperRight,
                   c.lowerLeft, c.lowerRight);
  auto half2 = [](uint32_t bits) { return __builtin_bit_cast(Half2, bits); };
  return mmaF16(half2(a.x), half2(a.y), half2(a.z), half2(a.w), half2(b0),
                half2(b1), c.upperLeft, c.upperRight, c.lowerLeft,
                c.lowerRight);
}

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_INTRINSICS_CUH

//===- Groups.cuh - Products by groups of warps, on Hopper ------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_GROUPS_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_GROUPS_CUH

#include "passes/codegen/attention/device/Tiles.cuh"

namespace oslo::attention {

/// A lane's sums in a square of `kGroupSide`: of each eight columns, two in its
/// upper row and then two in its lower.
struct GroupSums {
  static constexpr uint32_t kInRow = kGroupSide / kQuadSize;

  DEVICE float &operator[](uint32_t i) const {
    return (i % 4 < 2 ? upper : lower)[i / 4 * 2 + i % 2];
  }

  float *upper, *lower;
};

/// Tells the tensor cores where an operand starts in a tile of panels. `row` is
/// a multiple of `kPanelRows`.
DEVICE uint64_t describe(Tile tile, uint32_t row, uint32_t byte) {
  constexpr uint64_t kSwizzled = uint64_t{1} << 62, kUnusedStride = 1 << 16;
  auto start = uint32_t(uint64_t((SharedPointer)tile.data)) / kChunkBytes;
  uint32_t offset = (tile.at(row, byte) - tile.data) / kChunkBytes;
  uint64_t toNextRows = kPanelRows * spec.pitch() / kChunkBytes;
  return kSwizzled | toNextRows << 32 |
         (start + uint32_t(kUnusedStride + offset));
}

#define OSLO_EIGHT(i)                                                          \
  "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3]), "+f"(c[i + 4]),  \
      "+f"(c[i + 5]), "+f"(c[i + 6]), "+f"(c[i + 7])
#define OSLO_MULTIPLY_AS(type, operands, ...)                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type     \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13," \
               " %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25,"  \
               " %26, %27, %28, %29, %30, %31}, " operands                     \
               : OSLO_EIGHT(0), OSLO_EIGHT(8), OSLO_EIGHT(16), OSLO_EIGHT(24)  \
               : __VA_ARGS__)
#define OSLO_MULTIPLY(...)                                                     \
  if (spec.element == Element::BF16)                                           \
    OSLO_MULTIPLY_AS("bf16", __VA_ARGS__);                                     \
  else                                                                         \
    OSLO_MULTIPLY_AS("f16", __VA_ARGS__)

/// Starts a[64, 16] * b[16, 64], to replace `c` or be added to it. The rows of
/// b's tile are its columns, unless it `isUpright`.
DEVICE void startGroupProduct(GroupSums c, Fragment a, uint64_t b, bool adds,
                              bool isUpright) {
  OSLO_MULTIPLY("{%32, %33, %34, %35}, %36, %37, 1, 1, %38;", "r"(a.x),
                "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "n"(int(adds)),
                "n"(int(isUpright)));
}
DEVICE void startGroupProduct(GroupSums c, uint64_t a, uint64_t b, bool adds) {
  OSLO_MULTIPLY("%32, %33, %34, 1, 1, 0, 0;", "l"(a), "l"(b), "n"(int(adds)));
}

#undef OSLO_MULTIPLY
#undef OSLO_MULTIPLY_AS
#undef OSLO_EIGHT

/// The compiler does not know that a product uses its registers until it is
/// awaited. These keep what reads or writes one on its side of the calls below.
DEVICE void pin(float &value) { asm volatile("" : "+f"(value)); }
DEVICE void pin(Fragment &value) {
  asm volatile("" : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w));
}

/// Calls `start()` for a batch of products, whose registers must be ready.
template <typename Start> DEVICE void startBatch(Start start) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all batches but the last `later`.
DEVICE void awaitBatches(uint32_t later) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(later) : "memory");
}

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_GROUPS_CUH

//===- Specialization.h - The constants of one attention kernel -*- C++ -*-===//
//
// Shared by the compiler, which fills it in, and the kernels, which read it.
//
// The kernels have one form. A block holds a band of *rows* of one head
// in shared memory, and streams the other side past them, `columns` at a time.
// The query side counts each query once per member of its group.
//
//   kernel        holds                    streams
//   Forward       query                    key, value
//   QueryGrad     query, output gradient   key, value
//   KeyValueGrad  key, value               query, output gradient
//   BiasGrad      key, value               query, output gradient
//
// `BiasGrad` does so for each sample, head and member of a group that shares
// the block's part of the bias, one member at a time.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SPECIALIZATION_H
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SPECIALIZATION_H

#include <cstdint>

namespace oslo::attention {

inline constexpr uint32_t kWarpSize = 32;
/// The side of a tensor-core operand.
inline constexpr uint32_t kMmaSide = 16;
/// The widest memory access.
inline constexpr uint32_t kChunkBytes = 16;

/// On Hopper, this many warps in turn can multiply as one, straight from shared
/// memory. They yield a square of `kGroupSide`.
inline constexpr uint32_t kGroupWarps = 4, kGroupSide = kGroupWarps * kMmaSide;
/// They read tiles that are made of panels: eight rows of eight chunks.
inline constexpr uint32_t kPanelRows = 8, kPanelRowBytes = 8 * kChunkBytes;
inline constexpr uint32_t kPanelBytes = kPanelRows * kPanelRowBytes;

inline constexpr uint32_t kMaxDepth = 256;
inline constexpr uint32_t kMaxBandsPerWarp = 2;
/// The most columns of any product that a warp keeps in registers.
inline constexpr uint32_t kMaxWidth = 128;

constexpr uint32_t ceilDiv(uint32_t a, uint32_t b) { return (a + b - 1) / b; }

enum class Role : uint32_t { Forward, QueryGrad, KeyValueGrad, BiasGrad };
enum class Element : uint32_t { F32, BF16, F16 };

struct Tiling {
  uint32_t warps = 0;
  /// A band is `kMmaSide` rows. With two, each streamed operand is used twice.
  uint32_t bandsPerWarp = 0;
  /// A multiple of `kMmaSide`.
  uint32_t columns = 0;
  /// Caps the registers so that this many blocks fit on a multiprocessor.
  uint32_t blocksPerSm = 0;
  /// Whether held rows stay in registers, which only tensor cores can use.
  uint32_t inRegisters = 0;
  /// Whether warps multiply in groups. The columns and the padded depth are
  /// then multiples of `kGroupSide`.
  uint32_t inGroups = 0;
};

/// The extents of the bias: 1 where it is broadcast, and 0 if there is none.
struct BiasShape {
  uint32_t batch = 0, heads = 0, group = 0, queries = 0;
  Element element = Element::F32;
};

/// Every field has four bytes, so host and device agree on the layout.
struct Specialization {
  Role role = Role::Forward;
  Element element = Element::F32;
  uint32_t batch = 0, queries = 0, keys = 0, heads = 0, group = 0, depth = 0;
  uint32_t causal = 0, masked = 0, packed = 0;
  /// Below the number of all keys, and 0 for none.
  uint32_t window = 0;
  /// As in `program::RingBlock`.
  uint32_t ringRanks = 1, stripedShard = 0;
  BiasShape bias;
  float scale = 1, dropout = 0;
  Tiling tiling;
  /// How many heads run side by side. It divides `batch * heads`.
  uint32_t headsPerWave = 1;

  constexpr uint32_t elementBytes() const {
    return element == Element::F32 ? 4 : 2;
  }
  constexpr uint32_t depthBytes() const { return depth * elementBytes(); }
  constexpr bool biased() const { return bias.batch != 0; }
  constexpr bool inRing() const { return ringRanks > 1; }
  constexpr bool holdsKeys() const {
    return role == Role::KeyValueGrad || role == Role::BiasGrad;
  }
  constexpr uint32_t rowsPerQuery() const {
    return role == Role::BiasGrad ? 1 : group;
  }
  constexpr uint32_t queryRows() const { return queries * rowsPerQuery(); }

  /// A result too deep for the registers is cut into slices, one per block.
  constexpr uint32_t slices() const { return ceilDiv(depth, kMaxWidth); }
  constexpr uint32_t sliceDepth() const {
    return ceilDiv(depth, slices() * kMmaSide) * kMmaSide;
  }
  constexpr uint32_t paddedDepth() const { return slices() * sliceDepth(); }

  constexpr uint32_t threads() const { return tiling.warps * kWarpSize; }
  constexpr uint32_t warpRows() const { return tiling.bandsPerWarp * kMmaSide; }
  /// A team is the warps that multiply as one.
  constexpr uint32_t teamWarps() const {
    return tiling.inGroups ? kGroupWarps : 1;
  }
  constexpr uint32_t blockRows() const { return tiling.warps * warpRows(); }
  constexpr uint32_t blocksPerHead() const {
    return ceilDiv(holdsKeys() ? keys : queryRows(), blockRows());
  }
  /// A block of `BiasGrad` takes one stage of the bias's queries.
  constexpr uint32_t biasStages() const {
    return ceilDiv(bias.queries, tiling.columns);
  }

  /// Without panels it is an odd number of chunks, so that eight rows in turn
  /// share no bank.
  constexpr uint32_t pitch() const {
    return paddedDepth() * elementBytes() + (tiling.inGroups ? 0 : kChunkBytes);
  }
  constexpr uint32_t heldBytes() const {
    return (role == Role::Forward ? 1 : 2) * blockRows() * pitch();
  }
  /// Two tiles, then up to three words about each column, and its document.
  constexpr uint32_t stageBytes() const {
    uint32_t bytes =
        tiling.columns * (2 * pitch() + (3 + packed) * sizeof(uint32_t));
    return tiling.inGroups ? ceilDiv(bytes, kPanelBytes) * kPanelBytes : bytes;
  }
  /// One stage is filled while the other is read.
  constexpr uint32_t sharedBytes() const {
    return heldBytes() + 2 * stageBytes();
  }
};

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SPECIALIZATION_H

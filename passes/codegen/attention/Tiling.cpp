//===- Tiling.cpp - How an attention kernel cuts its work -----------------===//

#include "passes/codegen/attention/Tiling.h"

#include "runtime/program/Attention.h"

#include <algorithm>
#include <span>

namespace oslo::attention {
namespace {

/// What a block can have on every GPU from sm_80 on; sm_86 has least.
constexpr uint32_t kMaxSharedBytes = 99 << 10;
/// About twice what a large GPU runs at once.
constexpr uint32_t kBlocksPerWave = 512;

struct TunedTilings {
  uint32_t maxDepth;
  /// By `Role`.
  std::array<Tiling, 3> tilings;
};

// Each is {warps, bandsPerWarp, columns, blocksPerSm, inRegisters}. Depths 64
// and 128 were timed on an H200, and take the fastest that seldom spills.
constexpr TunedTilings kTensorCoreTilings[] = {
    {64, {{{4, 2, 64, 2, 0}, {4, 1, 32, 4, 1}, {4, 2, 32, 2, 0}}}},
    {128, {{{4, 2, 32, 2, 0}, {4, 1, 32, 2, 1}, {4, 1, 32, 2, 1}}}},
    {kMaxDepth, {{{4, 1, 32, 2, 0}, {4, 1, 16, 2, 0}, {4, 1, 16, 2, 0}}}},
};
// Not timed. They leave registers for a bias, for documents, or for a window
// or a ring beside dropout, under each of which the above would spill.
constexpr TunedTilings kRoomyTilings[] = {
    {64, {{{4, 1, 64, 2, 1}, {4, 1, 32, 2, 1}, {4, 1, 32, 2, 1}}}},
    {128, {{{4, 1, 32, 2, 1}, {4, 1, 32, 2, 0}, {4, 1, 16, 2, 0}}}},
    {kMaxDepth, {{{4, 1, 32, 2, 0}, {4, 1, 16, 2, 0}, {4, 1, 16, 2, 0}}}},
};
constexpr TunedTilings kHopperTilings[] = {
    {64, {{{8, 1, 64, 2, 1, 1}, {8, 1, 64, 2, 0, 1}, {4, 1, 64, 3, 0, 1}}}},
    {128, {{{8, 1, 64, 2, 0, 1}, {4, 1, 64, 2, 0, 1}, {4, 1, 64, 2, 0, 1}}}},
};
constexpr TunedTilings kRoomyHopperTilings[] = {
    {64, {{{4, 1, 64, 3, 0, 1}, {4, 1, 64, 2, 0, 1}, {4, 1, 64, 2, 0, 1}}}},
    {128, {{{4, 1, 64, 2, 0, 1}, {4, 1, 64, 2, 0, 1}, {4, 1, 64, 2, 0, 1}}}},
};
constexpr Tiling kF32Tiling{4, 1, 32, 2, 0};
constexpr Tiling kBiasGradTiling{4, 1, 32, 2, 0};

Tiling preferredTiling(const Specialization &spec, bool forHopper) {
  if (spec.role == Role::BiasGrad)
    return kBiasGradTiling;
  if (spec.element == Element::F32)
    return kF32Tiling;
  bool needsRoom = spec.biased() || spec.packed ||
                   ((spec.window != 0 || spec.inRing()) && spec.dropout > 0);
  std::span<const TunedTilings> table =
      needsRoom ? kRoomyTilings : kTensorCoreTilings;
  if (forHopper)
    table =
        needsRoom || spec.dropout > 0 ? kRoomyHopperTilings : kHopperTilings;
  auto tuned =
      std::ranges::lower_bound(table, spec.depth, {}, &TunedTilings::maxDepth);
  return tuned->tilings[static_cast<size_t>(spec.role)];
}

void fitSharedMemory(Specialization &spec) {
  while (spec.sharedBytes() > kMaxSharedBytes) {
    if (spec.tiling.columns > kMmaSide)
      spec.tiling.columns /= 2;
    else
      spec.tiling.warps /= 2;
  }
}

/// A wave needs enough blocks for short ones to even out long ones. Beyond
/// that, fewer heads share more of what they stream in the L2 cache.
uint32_t chooseHeadsPerWave(const Specialization &spec) {
  uint32_t heads = spec.batch * spec.heads;
  uint32_t count =
      std::min(ceilDiv(kBlocksPerWave, spec.blocksPerHead()), heads);
  while (heads % count != 0)
    --count;
  return count;
}

Element elementFor(program::DType type) {
  if (type == program::DType::F32)
    return Element::F32;
  return type == program::DType::BF16 ? Element::BF16 : Element::F16;
}

} // namespace

bool suitsGroups(const program::AttentionShape &shape) {
  uint32_t depth = ceilDiv(shape.depth, kMmaSide) * kMmaSide;
  return shape.type != program::DType::F32 && depth % kGroupSide == 0 &&
         depth <= kMaxWidth && !shape.biasGrad;
}

Specialization specialize(const program::AttentionShape &shape, Role role,
                          bool forHopper) {
  Specialization spec;
  spec.role = role;
  spec.element = elementFor(shape.type);
  spec.batch = shape.batch;
  spec.queries = shape.queries;
  spec.keys = shape.keys;
  spec.heads = shape.heads;
  spec.group = shape.group;
  spec.depth = shape.depth;
  spec.causal = shape.causal;
  spec.masked = shape.masked;
  spec.packed = shape.packed;
  spec.window = program::windowHidesKeys(shape) ? shape.window : 0;
  spec.ringRanks = shape.ringRanks;
  spec.stripedShard = shape.stripedShard;
  spec.bias.batch = shape.biasShape[0];
  spec.bias.heads = shape.biasShape[1];
  spec.bias.group = shape.biasShape[2];
  spec.bias.queries = shape.biasShape[3];
  spec.bias.element = elementFor(shape.biasType);
  spec.scale = shape.scale;
  spec.dropout = shape.dropout;
  spec.tiling = preferredTiling(spec, forHopper);
  if (!forHopper)
    fitSharedMemory(spec);
  spec.headsPerWave = chooseHeadsPerWave(spec);
  return spec;
}

} // namespace oslo::attention

//===- Averaged.cpp - Computing with the weights' moving average ----------===//

#include "runtime/state/Averaged.h"

#include "runtime/execute/Narrow.h"
#include "runtime/execute/Shard.h"

namespace oslo::runtime {

/// Weights that are their own master copy change places with the average.
/// Others are rounded anew, from the average or from that copy.
static void switchWeights(const Rank &rank, bool toAverage) {
  std::vector<float> values;
  std::vector<std::byte> other;
  for (const program::ParameterSlot &slot : rank.stage().parameters) {
    if (slot.optimizerState.empty())
      continue;
    program::DType type = rank.program.parameters[slot.parameter].computeType;
    bool swaps = slot.compute == slot.master;
    const program::Ref &source =
        swaps || toAverage ? slot.optimizerState.back() : slot.master;
    StoredPart part(rank.program, slot, rank.coordinates());
    for (int64_t first = part.begin; first < part.end;
         first += kStagingElements) {
      values.resize(std::min(kStagingElements, part.end - first));
      other.resize(values.size() * byteWidth(type));
      std::byte *from =
          rank.address(source) + part.position(first) * sizeof(float);
      std::byte *to =
          rank.address(slot.compute) + part.position(first) * byteWidth(type);
      rank.device.download(values.data(), from, values.size() * sizeof(float));
      if (swaps) {
        rank.device.download(other.data(), to, other.size());
        rank.device.upload(from, other.data(), other.size());
      }
      storeFloats(values, type, other.data());
      rank.device.upload(to, other.data(), other.size());
    }
  }
}

void withAveragedWeights(const Rank &rank, const std::function<void()> &work) {
  switchWeights(rank, /*toAverage=*/true);
  work();
  switchWeights(rank, /*toAverage=*/false);
}

} // namespace oslo::runtime

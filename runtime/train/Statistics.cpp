//===- Statistics.cpp - What a model logs of each step --------------------===//

#include "runtime/train/Statistics.h"

#include "runtime/execute/Shard.h"
#include "runtime/save/Save.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace oslo::runtime {

using namespace program;

static void fold(Reduction kind, std::optional<float> &total, float value) {
  if (total && kind == Reduction::Sum)
    *total += value;
  else if (!total || value > *total || std::isnan(value))
    total = value;
}

Statistics::Statistics(const Rank &rank) : rank(rank) {
  auto find = [&](const Parameter &buffer) {
    return std::ranges::find(results, buffer.logKey, &Statistic::key);
  };
  for (const Parameter &buffer : rank.program.parameters) {
    if (buffer.logKey.empty() || find(buffer) != results.end())
      continue;
    results.push_back({buffer.logKey});
    sources.push_back({buffer.logReduction});
  }
  for (const ParameterSlot &slot : rank.stage().parameters)
    if (auto found = find(rank.program.parameters[slot.parameter]);
        found != results.end())
      addParts(slot, sources[found - results.begin()]);
  for (const Source &source : sources)
    takeOwn(source);
}

void Statistics::addParts(const ParameterSlot &slot, Source &source) {
  StoredPart part(rank.program, slot, rank.coordinates());
  part.shard.forEachRun(part.begin, part.end, [&](Shard::Run run) {
    source.parts.push_back(
        {rank.address(slot.master) + part.position(run.local) * sizeof(float),
         size_t(run.length), ownedSlot(rank, slot.parameter) != nullptr});
  });
}

std::optional<float> Statistics::takeOwn(const Source &source) {
  std::optional<float> total;
  for (const Part &part : source.parts) {
    uint64_t bytes = part.length * sizeof(float);
    if (part.counts) {
      values.resize(part.length);
      rank.device.download(values.data(), part.address, bytes);
      for (float value : values)
        fold(source.kind, total, value);
    }
    values.assign(part.length, 0);
    rank.device.upload(part.address, values.data(), bytes);
  }
  return total;
}

std::span<const Statistic> Statistics::collect() {
  for (size_t i = 0; i < results.size(); ++i) {
    std::optional<float> own = takeOwn(sources[i]), total;
    // The few ranks that have a share announce it in turn, the last one first.
    uint64_t message =
        own ? uint64_t(rank.index + 1) << 32 | std::bit_cast<uint32_t>(*own)
            : 0;
    while (uint64_t heard = rank.communicator.maxOverRanks(message)) {
      fold(sources[i].kind, total, std::bit_cast<float>(uint32_t(heard)));
      if (heard == message)
        message = 0;
    }
    results[i].value = total.value_or(0);
  }
  return results;
}

} // namespace oslo::runtime

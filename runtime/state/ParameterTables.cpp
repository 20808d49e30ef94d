//===- ParameterTables.cpp - Telling the update its parameters ------------===//

#include "runtime/state/ParameterTables.h"

#include "runtime/execute/Shard.h"

namespace oslo::runtime {

template <typename T>
static void upload(const Rank &rank, uint64_t offset,
                   const std::vector<T> &column) {
  rank.device.upload(rank.device.arena() + offset, column.data(),
                     column.size() * sizeof(T));
}

void fillTables(const Rank &rank, const ParameterGroups &groups) {
  for (const program::ParameterTable &table : rank.stage().tables) {
    std::vector<int32_t> ends;
    std::vector<float> rates, decays;
    // A parameter of which the rank stores nothing ends where the last did.
    int64_t end = 0;
    for (uint32_t index : table.slots) {
      const program::ParameterSlot &slot = rank.stage().parameters.at(index);
      StoredPart part(rank.program, slot, rank.coordinates());
      if (part.begin < part.end)
        end = static_cast<int64_t>((slot.master.offset - table.master.offset) /
                                   sizeof(float)) +
              part.position(part.end);
      ends.push_back(static_cast<int32_t>((end + table.rowElements - 1) /
                                          table.rowElements));
      const ParameterGroup &group = groups.of(slot.parameter);
      rates.push_back(static_cast<float>(group.rateScale));
      decays.push_back(static_cast<float>(group.weightDecay));
    }
    upload(rank, table.ends, ends);
    upload(rank, table.rates, rates);
    upload(rank, table.decays, decays);
  }
}

} // namespace oslo::runtime

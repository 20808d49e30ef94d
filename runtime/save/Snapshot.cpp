//===- Snapshot.cpp - A rank's state, on its way to the disk --------------===//

#include "runtime/save/Snapshot.h"

#include "runtime/launch/Placement.h"
#include "runtime/support/MachineMemory.h"

#include <algorithm>
#include <iostream>
#include <utility>

namespace oslo::runtime {

static constexpr uint64_t kLeastBytes = uint64_t{64} << 10;

static uint64_t findAllowance(const Rank &rank) {
  uint64_t ranks = placementFromEnvironment().value_or(Placement()).localSize;
  bool isCpu = rank.program.target == program::Target::Cpu;
  uint64_t held =
      ranks * (rank.stage().hostPoolBytes + isCpu * rank.stage().arenaBytes);
  auto less = [](uint64_t a, uint64_t b) { return a - std::min(a, b); };
  uint64_t untouched =
      isCpu ? ranks * less(rank.stage().arenaBytes, rank.device.peakBytes())
            : 0;
  // Only the second knows the limit of the job's control group.
  MachineMemory machine = measureMachineMemory();
  return std::min(less(machine.available, machine.swap + untouched),
                  less(machine.physical, held)) /
         (2 * ranks);
}

Snapshot::Snapshot(const Rank &rank, std::vector<Extent> extents,
                   std::optional<uint64_t> limit)
    : rank(rank), extents(std::move(extents)) {
  for (const Extent &extent : this->extents)
    total += extent.bytes;
  capacity = std::min(
      total, std::max(kLeastBytes, limit ? *limit : findAllowance(rank)));
  while (!pages) {
    try {
      pages.emplace(capacity, "a checkpoint's snapshot");
    } catch (const Error &) {
      if ((capacity /= 2) < kLeastBytes)
        throw;
    }
  }
  uint64_t lacking = rank.communicator.maxOverRanks(total - capacity);
  if (lacking > 0 && !limit && rank.isLeader())
    std::cerr << concat("warning: host memory is too short for a whole "
                        "snapshot, so each save waits while a rank writes up "
                        "to ",
                        formatBytes(lacking),
                        "; free some, or set --save-memory\n");
  // New pages cost far more than the copy does.
  std::fill_n(pages->data(), capacity, std::byte{0});
}

std::string_view
Snapshot::take(const std::function<void(std::string_view)> &spill) {
  const char *buffer = reinterpret_cast<const char *>(pages->data());
  uint64_t excess = total - capacity, filled = 0;
  for (const Extent &extent : extents) {
    for (uint64_t done = 0; done < extent.bytes;) {
      uint64_t room = excess > 0 ? std::min(excess, capacity) : capacity;
      uint64_t count = std::min(extent.bytes - done, room - filled);
      rank.device.download(pages->data() + filled,
                           rank.address(extent.start) + extent.skipped + done,
                           count);
      done += count;
      filled += count;
      if (excess > 0 && filled == room) {
        spill({buffer, filled});
        excess -= std::exchange(filled, 0);
      }
    }
  }
  return {buffer, filled};
}

} // namespace oslo::runtime

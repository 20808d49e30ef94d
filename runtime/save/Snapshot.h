//===- Snapshot.h - A rank's state, on its way to the disk ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SAVE_SNAPSHOT_H
#define OSLO_RUNTIME_SAVE_SNAPSHOT_H

#include "runtime/save/SaveLayout.h"
#include "runtime/support/Pages.h"

namespace oslo::runtime {

/// Takes its host memory once, and uses it for every save.
class Snapshot {
public:
  /// Without a `limit`, the ranks of a machine leave half of its free memory.
  Snapshot(const Rank &rank, std::vector<Extent> extents,
           std::optional<uint64_t> limit);

  uint64_t totalBytes() const { return total; }

  /// Copies the extents from the device. Gives the last of their bytes, as many
  /// as it has room for, after handing all before them to `spill`.
  std::string_view take(const std::function<void(std::string_view)> &spill);

private:
  const Rank &rank;
  std::vector<Extent> extents;
  uint64_t total = 0, capacity = 0;
  std::optional<Pages> pages;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_SNAPSHOT_H

//===- Shard.h - Where a shard lies in its tensor ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_SHARD_H
#define OSLO_RUNTIME_TRAIN_SHARD_H

#include "runtime/program/Mesh.h"

#include <functional>

namespace oslo::runtime {

/// Maps row-major indices of one shard to those of the whole tensor.
class Shard {
public:
  /// Elements that are consecutive on both sides.
  struct Run {
    int64_t local, global, length;

    bool operator==(const Run &) const = default;
  };

  Shard(const program::Mesh &mesh, const program::Sharding &sharding,
        const program::Coordinates &coordinates);

  /// With padding.
  int64_t size() const { return program::numElements(localShape); }

  /// Covers local indices [begin, end) in order, leaving out padding.
  void forEachRun(int64_t begin, int64_t end,
                  const std::function<void(Run)> &visit) const;

private:
  /// The global index of an element, or nothing for padding.
  std::optional<int64_t> globalIndex(int64_t local) const;

  /// A dimension that is not cut is merged into the one before it.
  std::vector<int64_t> shape{1}, localShape{1}, offsets{0};
};

/// How many elements pass through ordinary memory at a time, between a file and
/// the arena.
inline constexpr int64_t kStagingElements = int64_t{1} << 20;

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_SHARD_H

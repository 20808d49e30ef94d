//===- Shard.h - Where a shard lies in its tensor ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_EXECUTE_SHARD_H
#define OSLO_RUNTIME_EXECUTE_SHARD_H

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

  /// The `extents` of a tensor of shape `whole` from `starts` on.
  Shard(const std::vector<int64_t> &whole, const std::vector<int64_t> &extents,
        const std::vector<int64_t> &starts);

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

/// The elements of its shard of a parameter that one rank stores: all of them,
/// or those in its share of a bucket, which may be none.
struct StoredPart {
  StoredPart(const program::Program &program,
             const program::ParameterSlot &slot,
             const program::Coordinates &coordinates);

  /// Where the shard's element `local` lies in the slot's buffers.
  int64_t position(int64_t local) const { return origin + local; }

  Shard shard;
  /// Indices of the shard.
  int64_t begin = 0, end = 0;

private:
  int64_t origin = 0;
};

/// How many elements pass through ordinary memory at a time, between a file and
/// the device.
inline constexpr int64_t kStagingElements = int64_t{1} << 20;

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_EXECUTE_SHARD_H

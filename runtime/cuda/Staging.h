//===- Staging.h - Between ordinary memory and the device -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_STAGING_H
#define OSLO_RUNTIME_CUDA_STAGING_H

#include "runtime/cuda/Queue.h"

#include <map>
#include <span>

namespace oslo::runtime::cuda {

/// Copies by way of a ring of pinned memory. Left to itself, the driver may
/// wait for the stream before each copy from pageable memory.
class Staging {
public:
  static constexpr uint64_t kSectorBytes = uint64_t{8} << 20;

  explicit Staging(Queue &queue) : queue(queue) {}

  /// Pinned memory, whose uploads bypass the ring. The GPU would otherwise wait
  /// for one core to copy a batch of images.
  std::shared_ptr<std::byte> allocateDirect(uint64_t bytes);

  /// Blocks only when the ring is full, or bypassed.
  void upload(std::byte *destination, const std::byte *source, uint64_t bytes);
  /// Blocks until all work in the queue has ended.
  void download(std::byte *destination, const std::byte *source,
                uint64_t bytes);

private:
  struct Sector {
    Owned<std::byte *> memory = allocatePinned(kSectorBytes, "staging");
    /// Follows the last copy that uses `memory`.
    Owned<CUevent> released = makeEvent();
  };

  /// Up to a sector of memory that no copy in flight uses.
  std::span<std::byte> take(uint64_t bytes);

  Queue &queue;
  std::array<Sector, 2> sectors;
  /// By their ends. They last as long as the device: freeing one waits for the
  /// GPU, which a failing rank must not do.
  std::map<const std::byte *, std::shared_ptr<std::byte>> direct;
  size_t current = 0;
  uint64_t used = 0;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_STAGING_H

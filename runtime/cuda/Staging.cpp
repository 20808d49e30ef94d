//===- Staging.cpp - Between ordinary memory and the device ---------------===//

#include "runtime/cuda/Staging.h"

#include <algorithm>
#include <cstring>

namespace oslo::runtime::cuda {

std::span<std::byte> Staging::take(uint64_t bytes) {
  bytes = std::min(bytes, kSectorBytes);
  if (used + bytes > kSectorBytes) {
    driver().cuEventRecord(sectors[current].released.get(), queue.stream());
    current = (current + 1) % sectors.size();
    used = 0;
    queue.waitFor(sectors[current].released.get());
  }
  std::byte *start = sectors[current].memory.get() + used;
  used += bytes;
  return {start, bytes};
}

std::shared_ptr<std::byte> Staging::allocateDirect(uint64_t bytes) {
  std::shared_ptr<std::byte> memory = allocatePinned(bytes, "a batch");
  return direct[memory.get() + bytes] = memory;
}

void Staging::upload(std::byte *destination, const std::byte *source,
                     uint64_t bytes) {
  if (auto next = direct.upper_bound(source);
      next != direct.end() && std::less_equal()(next->second.get(), source)) {
    enqueueCopy(destination, source, bytes, queue.stream());
    return queue.drain();
  }
  for (uint64_t done = 0; done < bytes;) {
    std::span<std::byte> piece = take(bytes - done);
    std::memcpy(piece.data(), source + done, piece.size());
    queue.submit([&](CUstream stream) {
      enqueueCopy(destination + done, piece.data(), piece.size(), stream);
    });
    done += piece.size();
  }
}

void Staging::download(std::byte *destination, const std::byte *source,
                       uint64_t bytes) {
  uint64_t done = 0;
  do {
    std::span<std::byte> piece = take(bytes - done);
    enqueueCopy(piece.data(), source + done, piece.size(), queue.stream());
    queue.drain();
    std::ranges::copy(piece, destination + done);
    done += piece.size();
  } while (done < bytes);
}

} // namespace oslo::runtime::cuda

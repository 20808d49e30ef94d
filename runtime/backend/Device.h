//===- Device.h - Where one rank computes -----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_BACKEND_DEVICE_H
#define OSLO_RUNTIME_BACKEND_DEVICE_H

#include "runtime/program/Program.h"

#include <cstddef>
#include <memory>
#include <span>

namespace oslo::runtime {

/// Kernels run on one lane, and each kind of traffic on its own, beside them if
/// the device can. The bus carries a copy in each direction at once.
enum class Lane : uint8_t { Compute, Collectives, Transfers, ToHost, ToDevice };
inline constexpr size_t kNumLanes = 5;

/// Of the copies between the arena and the host pool.
struct SwapTotals {
  /// In both directions.
  uint64_t bytes = 0;
  /// For how long kernels waited for them.
  double stallSeconds = 0;
};

/// Owns a stage's arena and host pool, and one queue of work. Unless it says
/// that it blocks, a method may return before its work has run; work runs in
/// the order of the calls. Handles, plans and workspaces for every instruction
/// of the stage are made on construction. Failures throw `Error`.
class Device {
public:
  virtual ~Device() = default;

  /// Zero at first. Only this device may dereference them.
  virtual std::byte *arena() = 0;
  virtual std::byte *hostPool() = 0;

  /// The most device memory that this rank has held, as measured.
  virtual uint64_t peakBytes() = 0;
  /// The memory that the host pool holds, as measured. It takes all of it on
  /// construction.
  virtual uint64_t hostBytes() = 0;

  virtual void launch(uint32_t kernel, std::span<void *const> buffers,
                      const program::Settings &settings) = 0;
  virtual void matmul(const program::MatmulShape &shape, const void *a,
                      const void *b, void *c) = 0;
  /// With a `program::Epilogue`; an operand that it lacks is null. Does nothing
  /// and returns false if the library does not offer that epilogue.
  virtual bool matmulAndAdd(const program::MatmulShape &shape, const void *a,
                            const void *b, void *c, const void *bias,
                            const void *addend) = 0;
  /// With the `groups` of a `program::Matmul`. May block as `download` does,
  /// and make plans as it goes, since the sizes of the groups depend on the
  /// data.
  virtual void groupedMatmul(const program::MatmulShape &shape, const void *a,
                             const void *b, void *c, const void *groups) = 0;
  virtual void convolve(const program::ConvolutionShape &shape, const void *lhs,
                        const void *rhs, void *result, void *scratch) = 0;
  virtual void attention(const program::AttentionShape &shape,
                         std::span<void *const> buffers,
                         const program::Settings &settings) = 0;
  virtual void fill(void *buffer, uint64_t bytes, uint8_t value) = 0;

  /// Copies between the arena and the host pool, after all earlier work and
  /// beside later work. Both buffers are in use until `await(event)`.
  virtual void startCopy(void *destination, const void *source, uint64_t bytes,
                         bool toHost, uint32_t event) = 0;
  /// Makes later work wait for the copy or the communication of `event`.
  virtual void await(uint32_t event) = 0;
  /// Those since the last call. Blocks until their `await`s have been passed.
  virtual SwapTotals takeSwaps() = 0;

  /// Memory of the host that `upload` reads fastest. It must not outlive this.
  virtual std::shared_ptr<std::byte> allocateSource(uint64_t bytes) {
    auto storage = std::make_shared<std::vector<std::byte>>(bytes);
    return {storage, storage->data()};
  }
  /// To the arena or the host pool, from ordinary memory, which is free for
  /// reuse on return.
  virtual void upload(void *destination, const void *source,
                      uint64_t bytes) = 0;
  /// The other way. Blocks until the copy has ended, and all earlier work but
  /// that whose event is still to be awaited.
  virtual void download(void *destination, const void *source,
                        uint64_t bytes) = 0;

  /// Notes when the work that `lane` has been given so far ends. It holds up
  /// neither the caller nor any lane.
  virtual void mark(Lane lane) = 0;
  /// Blocks until all marks have their times, and forgets them. Gives them in
  /// the order of the calls, in seconds since the first.
  virtual std::vector<double> takeMarks() = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_BACKEND_DEVICE_H

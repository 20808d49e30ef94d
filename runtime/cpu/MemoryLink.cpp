//===- MemoryLink.cpp - Messages through shared memory --------------------===//
//
// One segment holds a bell for each rank and a ring for each ordered pair. It
// is System V's, which needs no room in /dev/shm and can be marked for removal
// at once, so that it goes with the last rank however that ends.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/StreamLink.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <linux/futex.h>
#include <random>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace oslo::runtime::cpu {
namespace {

constexpr size_t kCacheLine = 64, kPage = 4096;

/// Rung whenever one of its rank's rings changes.
struct alignas(kCacheLine) Bell {
  std::atomic<uint32_t> rings, isAsleep;
  /// In the first: tells this segment from another of the same number.
  uint64_t stamp;
};

/// Its bytes follow it. The counts never wrap.
struct Ring {
  alignas(kCacheLine) std::atomic<uint64_t> written;
  alignas(kCacheLine) std::atomic<uint64_t> read;

  std::byte *bytes() { return reinterpret_cast<std::byte *>(this + 1); }
};

class MemoryLink final : public StreamLink {
public:
  MemoryLink(const Placement &placement, bool sharesCores)
      : StreamLink(placement), sharesCores(sharesCores),
        capacity(std::clamp(std::bit_floor(kBytesPerRank / size), 4 * kPage,
                            64 * kPage)),
        isResident(2 * size_t(size)) {
    if (self == 0)
      create();
    else
      attach();
  }
  ~MemoryLink() override { ::shmdt(bells); }

  void connect(int rank) override { ringWith(rank, /*isSend=*/true); }

private:
  static constexpr size_t kBytesPerRank = size_t{2} << 20;
  static constexpr const char *kKey = "memory";

  [[noreturn]] static void failToShare(const std::string &why) {
    fail("cannot share memory with the other ranks: ", why,
         "; set OSLO_CPU_LINK=tcp");
  }

  bool map(int segment) {
    void *start = ::shmat(segment, nullptr, 0);
    bells = static_cast<Bell *>(start);
    return reinterpret_cast<intptr_t>(start) != -1;
  }

  void create() {
    int segment = ::shmget(
        IPC_PRIVATE, size * (sizeof(Bell) + size * (sizeof(Ring) + capacity)),
        SHM_NORESERVE | 0600);
    int error = segment >= 0 && map(segment) ? 0 : errno;
    // Linux lets others attach it even so.
    ::shmctl(segment, IPC_RMID, nullptr);
    if (error != 0)
      failToShare(describeErrno(error));
    bells->stamp = std::random_device()() + uint64_t{1};
    channel.publish(kKey, concat(segment, " ", bells->stamp));
  }

  void attach() {
    int segment = -1;
    uint64_t stamp = 0;
    std::istringstream(channel.lookUp(kKey)) >> segment >> stamp;
    if (!map(segment) || bells->stamp != stamp)
      failToShare("that of rank 0 cannot be seen from here");
  }

  /// Takes all its pages at once, or memory would grow for thousands of steps.
  Ring &ringWith(int rank, bool isSend) {
    size_t index =
        isSend ? size_t(self) * size + rank : size_t(rank) * size + self;
    auto *start = reinterpret_cast<std::byte *>(bells + size) +
                  index * (sizeof(Ring) + capacity);
    if (!std::exchange(isResident[2 * rank + isSend], true))
      for (size_t at = 0; at <= capacity; at += kPage)
        std::ignore = std::byte(*static_cast<volatile std::byte *>(start + at));
    return *reinterpret_cast<Ring *>(start);
  }

  /// A part at a time, so that both ranks copy at once.
  size_t pieceAt(uint64_t position, size_t available, size_t wanted) const {
    return std::min(
        {available, wanted, capacity / 4, capacity - position % capacity});
  }

  size_t write(int rank, std::span<const std::byte> bytes) override {
    Ring &ring = ringWith(rank, /*isSend=*/true);
    uint64_t at = ring.written;
    size_t piece = pieceAt(at, capacity - (at - ring.read), bytes.size());
    std::memcpy(ring.bytes() + at % capacity, bytes.data(), piece);
    return announce(ring.written, piece, rank);
  }

  size_t read(int rank, std::span<std::byte> bytes) override {
    Ring &ring = ringWith(rank, /*isSend=*/false);
    uint64_t at = ring.read;
    size_t piece = pieceAt(at, ring.written - at, bytes.size());
    std::memcpy(bytes.data(), ring.bytes() + at % capacity, piece);
    return announce(ring.read, piece, rank);
  }

  size_t announce(std::atomic<uint64_t> &count, size_t bytes, int rank) {
    if (bytes == 0)
      return 0;
    count += bytes;
    Bell &bell = bells[rank];
    ++bell.rings;
    if (bell.isAsleep)
      ::syscall(SYS_futex, &bell.rings, FUTEX_WAKE, 1);
    return bytes;
  }

  void await(std::span<const Posted>) override {
    using Clock = std::chrono::steady_clock;
    // Waking takes tens of microseconds, which only a longer wait hides.
    constexpr auto kSpinTime = std::chrono::milliseconds(2);
    constexpr timespec kNap{0, kNapMilliseconds * 1000000L};
    Bell &bell = bells[self];
    if (!sharesCores && !isInLongWait)
      for (auto limit = Clock::now() + kSpinTime;
           bell.rings == heard && Clock::now() < limit;)
        std::this_thread::yield();
    if (bell.rings == heard) {
      bell.isAsleep = 1;
      ::syscall(SYS_futex, &bell.rings, FUTEX_WAIT, heard, &kNap);
      bell.isAsleep = 0;
    }
    uint32_t before = std::exchange(heard, bell.rings);
    isInLongWait = heard == before;
  }

  bool sharesCores;
  size_t capacity;
  std::vector<uint8_t> isResident;
  Bell *bells = nullptr;
  /// The count of this rank's bell before it last looked at its rings.
  uint32_t heard = 0;
  bool isInLongWait = false;
};

} // namespace

std::unique_ptr<Link> makeMemoryLink(const Placement &placement,
                                     bool sharesCores) {
  return std::make_unique<MemoryLink>(placement, sharesCores);
}

} // namespace oslo::runtime::cpu

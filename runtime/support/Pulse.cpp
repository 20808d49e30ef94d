//===- Pulse.cpp - Signs that a rank is at work ---------------------------===//

#include "runtime/support/Pulse.h"

#include <atomic>
#include <sys/resource.h>
#include <utility>

namespace oslo::runtime {

static std::atomic<uint64_t> totalNotes;
static std::atomic<int> computations;

void noteProgress() { totalNotes.fetch_add(1, std::memory_order_relaxed); }

Computing::Computing() { ++computations; }

Computing::~Computing() {
  --computations;
  noteProgress();
}

template <typename T> static T growth(T &last, T now) {
  return now - std::exchange(last, now);
}

bool Pulse::take(bool countsPaging) {
  // More than the idle threads of a process come to between two calls.
  constexpr int64_t kIdleMicroseconds = 2000, kIdleFaults = 16;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  bool noted = growth(notes, totalNotes.load()) > 0;
  bool ran = growth(microseconds,
                    usage.ru_utime.tv_sec * 1000000 + usage.ru_utime.tv_usec) >
             kIdleMicroseconds;
  bool faulted = growth(faults, usage.ru_minflt) > kIdleFaults;
  bool usedDisk = growth(diskBlocks, usage.ru_majflt + usage.ru_inblock +
                                         usage.ru_oublock) > 0;
  return noted || (ran && computations > 0) ||
         (countsPaging && (faulted || usedDisk));
}

} // namespace oslo::runtime

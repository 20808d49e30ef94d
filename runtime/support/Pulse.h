//===- Pulse.h - Signs that a rank is at work -------------------*- C++ -*-===//
//
// They tell a slow rank from a hung one. Any thread may give them.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_SUPPORT_PULSE_H
#define OSLO_RUNTIME_SUPPORT_PULSE_H

#include <cstdint>

namespace oslo::runtime {

/// Says that a piece of work has ended. Never call it while merely waiting.
void noteProgress();

/// Around a computation that is sure to end: while one of these exists, using
/// the processor counts as progress.
class Computing {
public:
  Computing();
  Computing(const Computing &) = delete;
  Computing &operator=(const Computing &) = delete;
  ~Computing();
};

class Pulse {
public:
  /// Whether this process has made progress since the last call. With
  /// `countsPaging`, so it has if it used the disk or touched new pages.
  bool take(bool countsPaging);

private:
  uint64_t notes = 0;
  int64_t microseconds = 0, faults = 0, diskBlocks = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_PULSE_H

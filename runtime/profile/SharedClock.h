//===- SharedClock.h - One clock for all ranks ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROFILE_SHAREDCLOCK_H
#define OSLO_RUNTIME_PROFILE_SHAREDCLOCK_H

#include "runtime/backend/Communicator.h"

namespace oslo::runtime {

/// The leader's steady clock, in nanoseconds since this was made. Every rank
/// must make it at once.
class SharedClock {
public:
  SharedClock(Communicator &ranks, bool isLeader);

  uint64_t now() const;
  /// The most by which the clock of any rank is off.
  uint64_t error() const { return largestError; }

private:
  int64_t offset = 0;
  uint64_t largestError = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_PROFILE_SHAREDCLOCK_H

//===- Heartbeat.cpp - What a rank says of itself, and how often ----------===//

#include "runtime/launch/Heartbeat.h"

#include "runtime/program/Names.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace oslo::runtime {

std::string Operation::describe() const {
  if (kind == Kind::Collective)
    return concat(program::nameOf(collective), " ",
                  program::describeAxes(axes));
  return std::array{"the meeting at the start", "", "a transfer between stages",
                    "the all_reduce between steps", "the meeting at the end"}
      .at(size_t(kind));
}

// Up to 2,000 ranks, the hub hears at most a thousand beats a second.
Pace::Pace(double timeout, int ranks)
    : beat(std::min(timeout / 20, std::clamp(1e-3 * ranks, 0.1, 2.0))),
      limit(timeout - 6 * beat), inquiry(10 * beat), grace(2 * beat) {}

std::string Pace::describeLimit() const {
  return concat(std::lround(limit), " s");
}

std::string Pace::describeSilence() const {
  return concat("not answered for ", describeLimit(),
                ": suspended, or cut off from the network");
}

double WakingClock::read() {
  auto now = std::chrono::steady_clock::now();
  std::chrono::duration<double> gap = now - std::exchange(last, now);
  return seconds += std::min(gap.count(), longestGap);
}

} // namespace oslo::runtime

//===- Stopwatch.h - Seconds since a moment ---------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_STOPWATCH_H
#define OSLO_RUNTIME_SUPPORT_STOPWATCH_H

#include <chrono>

namespace oslo::runtime {

/// Runs from its construction.
class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_STOPWATCH_H

//===- RunOptions.h - How long a run is, and what it shows ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_RUNOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_RUNOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

/// Both ends belong to it, and steps count from 1.
struct StepRange {
  int64_t first = 1, last = 0;

  int64_t size() const { return last < first ? 0 : last - first + 1; }
  bool contains(int64_t step) const { return first <= step && step <= last; }
};

struct RunOptions {
  /// At most one is given. With neither, the run takes one epoch.
  std::optional<int64_t> steps, epochs;
  std::optional<double> secondsAllowed;
  uint64_t seed = 0;
  bool profile = false;
  std::optional<StepRange> profileSteps;
  std::optional<int64_t> lineEvery;
  bool writesEvents = false;
  /// The socket at which Python serves its callbacks, if it has any.
  std::filesystem::path callbacks;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_RUNOPTIONS_H

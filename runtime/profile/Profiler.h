//===- Profiler.h - The trace of a few steps --------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROFILE_PROFILER_H
#define OSLO_RUNTIME_PROFILE_PROFILER_H

#include "runtime/options/RunOptions.h"
#include "runtime/profile/SharedClock.h"
#include "runtime/profile/Slices.h"

namespace oslo::runtime {

inline constexpr const char *kProfileFile = "profile.json";

/// Gathers the slices of the ranks into one trace in Chrome's format. Every
/// rank must make it, and make the same calls.
class Profiler {
public:
  Profiler(const Rank &rank, StepRange steps, std::filesystem::path out);

  /// Lets the ranks meet, and makes the step's first mark. Says whether this
  /// rank is traced, and so is to make the others that `sliceStep` wants.
  bool begin();
  /// Writes the trace anew, so that a run that is cut short leaves one. On the
  /// leader it gives, as JSON, the mean times of the steps so far.
  std::string end(int64_t step);

private:
  struct Total {
    Slice::Kind kind = Slice::Kernel;
    double calls = 0, seconds = 0, bytes = 0;
  };

  void limitDetail(std::span<const Slice> slices);
  void addUp(std::span<const Slice> slices);
  std::string summarize(int64_t numSteps) const;
  std::filesystem::path partOf(int tracedRank) const;
  std::string merge(int64_t step);

  const Rank &rank;
  StepRange steps;
  std::filesystem::path out;
  std::vector<int> traced;
  bool isTraced;
  SharedClock clock;
  /// When this rank began the step, and how long the earlier ones took.
  uint64_t began = 0, elapsed = 0;
  /// The tasks of later micro-batches are written without their parts.
  int64_t detailedMicrobatches = 0;
  std::array<double, kCauseKeys.size()> seconds{};
  std::map<std::string, Total> totals;
  /// The leader's: those of all ranks.
  std::string events;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_PROFILE_PROFILER_H

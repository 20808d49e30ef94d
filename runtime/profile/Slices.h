//===- Slices.h - A measured step, piece by piece ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROFILE_SLICES_H
#define OSLO_RUNTIME_PROFILE_SLICES_H

#include "runtime/execute/Rank.h"

namespace oslo::runtime {

/// What a rank's time goes to. All but the last are those of a plan's `time`,
/// where `compute` stands for `recompute` too.
enum class Cause : uint8_t {
  Compute,
  TensorParallel,
  DataParallel,
  TileParallel,
  ExpertParallel,
  Pipeline,
  Swap,
  Update,
  /// Reading the batch, and fetching the loss.
  Data,
};
inline constexpr std::array kCauseKeys{
    "compute",       "tensor_parallel", "data_parallel",
    "tile_parallel", "expert_parallel", "pipeline",
    "swap",          "update",          "data"};

struct Slice {
  /// Those from `Kernel` to `Host` fill the compute lane with no gap.
  enum Kind : uint8_t { Step, Task, Call, Kernel, Wait, Host, Traffic };

  Kind kind = Kernel;
  std::string name;
  Cause cause = Cause::Compute;
  Lane lane = Lane::Compute;
  /// Seconds since the step began on this rank.
  double start = 0, end = 0;
  /// Of the task that it is, or that it is a part of.
  std::optional<int32_t> microbatch = std::nullopt;
  /// Of a task.
  std::string_view routine = {};
  /// Of traffic: a collective's large side, or what a transfer sends.
  uint64_t bytes = 0;

  bool fillsTime() const { return Kernel <= kind && kind <= Host; }
  bool isInsideTask() const { return microbatch && kind != Task; }
};

/// Names the stretches between `marks`, which are the start of `step`, the end
/// of its uploads, those of `Executor::runStep`, and its end. A slice comes
/// before those inside it, so the first is the step.
std::vector<Slice> sliceStep(const Rank &rank, int64_t step,
                             std::span<const double> marks);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_PROFILE_SLICES_H

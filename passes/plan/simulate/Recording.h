//===- Recording.h - The timeline of a simulated step -----------*- C++ -*-===//
//
// A tree of slices for each stage. Times count from the start of the slice
// above, so a routine that runs alike again and again is stored once.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_RECORDING_H
#define OSLO_PASSES_PLAN_SIMULATE_RECORDING_H

#include "passes/plan/cost/Actions.h"

#include <map>

namespace oslo {

/// In seconds.
inline constexpr double kTick = 1e-9;

/// What a slice of time goes to.
struct Activity {
  enum Kind : uint8_t {
    /// A call for one micro-batch, and any other.
    Task,
    Call,
    Kernels,
    /// Kernels wait for traffic that is on its way.
    Wait,
    /// Kernels wait for another stage to come to some traffic, or without a
    /// name, to finish the step.
    Bubble,
    Traffic,
    /// Stands for `index` tasks that were left out, and all between them.
    Fold,
  };

  Kind kind = Kernels;
  /// A routine, or a kind of traffic as in `Account`.
  llvm::StringRef name = {};
  /// The `CallRole` of a task or a call, if it has one.
  llvm::StringRef work = {};
  int64_t index = 0;
  /// Of all but tasks and calls: the key of their `TimeTerm`.
  llvm::StringRef cause = {};
  Lane lane = Lane::Compute;
  AxisSet axes = 0;
  int64_t bytes = 0;
  /// The stages at the other ends of a transfer.
  std::vector<int64_t> to = {}, from = {};

  llvm::StringRef getKindName() const {
    constexpr std::array kNames{"task",   "call",    "kernels", "wait",
                                "bubble", "traffic", "fold"};
    return kNames[kind];
  }
  bool operator<(const Activity &other) const {
    auto tie = [](const Activity &a) {
      return std::tie(a.kind, a.index, a.bytes, a.axes, a.lane, a.name, a.work,
                      a.cause, a.to, a.from);
    };
    return tie(*this) < tie(other);
  }
};

struct Slice {
  unsigned activity = 0;
  int64_t start = 0, ticks = 0;
  /// Without a body, all its time goes to its activity's cause.
  std::optional<unsigned> body = std::nullopt;
  std::optional<int64_t> microbatch = std::nullopt;

  auto operator<=>(const Slice &) const = default;
};

struct Recording {
  /// What happens within a slice.
  struct Body {
    /// In ticks, for each of `kTimeTerms`.
    std::array<int64_t, kTimeTerms.size()> time = {};
    /// The compute lane, without a gap.
    std::vector<Slice> parts = {};
    /// What it starts on the other lanes, while that moves. By their starts.
    std::vector<Slice> traffic = {};

    auto operator<=>(const Body &) const = default;
  };

  Recording() = default;
  Recording(Recording &&) = default;
  Recording &operator=(Recording &&) = default;

  /// Both give the number of an equal one, if there is one.
  unsigned add(const Activity &activity);
  unsigned add(Body body);

  std::vector<Activity> activities;
  std::vector<const Body *> bodies;
  std::vector<Body> stages;

private:
  std::map<Activity, unsigned> activityNumbers;
  std::map<Body, unsigned> bodyNumbers;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_RECORDING_H

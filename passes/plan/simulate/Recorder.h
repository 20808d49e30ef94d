//===- Recorder.h - Writes down what one rank does --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_RECORDER_H
#define OSLO_PASSES_PLAN_SIMULATE_RECORDER_H

#include "passes/plan/cost/Script.h"
#include "passes/plan/cost/Streams.h"
#include "passes/plan/simulate/Recording.h"
#include "passes/plan/simulate/Simulation.h"

namespace oslo {

class Recorder final : public Streams::Witness {
public:
  Recorder(Recording &recording, const Script &script, const Streams &streams,
           int64_t stage)
      : recording(recording), script(script), streams(streams), stage(stage) {}

  void reach(const Action &action, size_t depth) override;
  bool maySkip(const Sequence &routine) override;
  void wait(const Action &traffic, const Flow *unmet, double seconds) override;
  void move(const Action &traffic, size_t depth, int64_t number,
            llvm::ArrayRef<const Flow *> flows, double seconds) override;

  /// Adds the stage to the recording, once the step has ended at `seconds`, and
  /// fills in `simulation.reached`.
  void finish(double seconds, StageSimulation &simulation);

private:
  /// The stage, a call or a run of kernels that has not ended yet.
  struct Open {
    const Action *action = nullptr;
    double start = 0;
    StepTime spentBefore = {};
    Recording::Body body = {};
    /// Of a routine that runs undisturbed: its body if it has before, or else
    /// that it is to be remembered.
    std::optional<unsigned> known = std::nullopt;
    bool isUndisturbed = false;

    int64_t getTick(double time) const;
    Slice &addPart(unsigned activity, double end);
  };
  /// The last slice of a side lane.
  struct Moving {
    int64_t number = -1;
    double end = 0;
    size_t position = 0;
    llvm::SmallVector<const Flow *> flows = {};
  };

  void closeTo(size_t depth);
  unsigned getActivity(const Action &action);
  Activity describeTraffic(Activity::Kind kind, const Action &traffic,
                           llvm::ArrayRef<const Flow *> flows) const;

  Recording &recording;
  const Script &script;
  const Streams &streams;
  int64_t stage;
  std::vector<Open> open = std::vector<Open>(1);
  std::array<Moving, kNumSideLanes> lanes;
  llvm::DenseMap<const Action *, unsigned> activities;
  llvm::DenseMap<const Sequence *, unsigned> undisturbed;
  std::vector<std::pair<mlir::Operation *, double>> reached;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_RECORDER_H

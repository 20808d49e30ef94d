//===- Simulation.h - What simulating a program shows -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_SIMULATION_H
#define OSLO_PASSES_PLAN_SIMULATE_SIMULATION_H

#include "passes/plan/cost/Actions.h"

#include <memory>

namespace oslo {

/// What a rank sends over a set of axes in a step, or with none, copies to and
/// from its host. A collective counts with its large side.
struct Traffic {
  AxisSet axes = 0;
  /// As in `Account`.
  llvm::StringRef kind;
  double count = 0, bytes = 0, seconds = 0;
  /// For which kernels wait or are slowed, without the bubble.
  double exposedSeconds = 0;
};

struct Recording;

struct StageSimulation {
  /// Adds up to the step's time. Kernels that run again count as `compute`,
  /// since a program does not tell them from the others.
  StepTime time;
  /// The part of `time.pipeline` in which another stage has yet to come or to
  /// finish.
  double bubbleSeconds = 0;
  /// By axes and kind.
  std::vector<Traffic> traffic;
  /// The ops of the stage that run, start or await something, and when the
  /// compute lane comes to them. Empty without a timeline.
  std::vector<std::pair<mlir::Operation *, double>> reached;
};

struct Simulation {
  double seconds = 0;
  std::vector<StageSimulation> stages;
  /// Null unless asked for. It must not outlive the program.
  std::shared_ptr<const Recording> timeline;

  /// The stage that waits the least for the others.
  size_t getBusiest() const {
    return std::ranges::min_element(stages, {},
                                    [](const StageSimulation &stage) {
                                      return stage.time.pipeline;
                                    }) -
           stages.begin();
  }
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_SIMULATION_H

//===- Placer.h - The best placements under one layout ----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SEARCH_PLACER_H
#define OSLO_PASSES_PLAN_SEARCH_PLACER_H

#include "passes/plan/search/StageKnapsack.h"
#include "passes/plan/search/TimeCuts.h"
#include "passes/plan/simulate/Candidate.h"

namespace oslo {

/// Cuts the stages and chooses for each call, by estimates alone.
class Placer {
public:
  /// Parts begin at the calls `pinnedCuts`.
  Placer(Measurements &measurements, const Layout &layout,
         llvm::ArrayRef<size_t> pinnedCuts);

  /// Of all calls at their fastest, one after another.
  double getTotalSeconds() const { return cutter.getTotalSeconds(); }

  /// No plan needs less of `memory` within the other's limit.
  int64_t getLeastBytes(Memory memory, int64_t otherLimit);

  /// What staying within `limits` adds to the time of `fastest`, if its stages
  /// could share their memory and their work.
  double getLeastDelay(const Plan &fastest, Space limits);

  /// Whatever memory it takes. Empty if its time is too large to count.
  std::optional<Candidate> placeFastest();
  /// Empty if nothing fits, and maybe if nothing is faster than `toBeat`.
  std::optional<Candidate> placeWithin(const Plan &fastest, Space limits,
                                       double toBeat);
  /// The same two for given cuts.
  std::optional<Candidate> placeFastest(const Cuts &cuts);
  std::optional<Candidate> placeWithin(const Cuts &cuts, Space limits);
  bool allows(const Cuts &cuts) const { return cutter.allows(cuts); }
  /// Keeps the cuts of `plan`, and takes limits for each stage.
  std::optional<Candidate> placeAgain(const Plan &plan,
                                      llvm::ArrayRef<Space> limits);
  /// Empty if nothing is within `otherLimit` and below `toBeat`.
  std::optional<Candidate> placeLeanest(Memory memory, int64_t otherLimit,
                                        int64_t toBeat = kNoLimit);

private:
  using Solver = llvm::function_ref<std::optional<StageKnapsack::Solution>(
      int64_t stage, const StageKnapsack &knapsack)>;

  Cuts cutWithin(const Plan &fastest, Space limits, double toBeat);
  std::optional<Candidate> cutAndPlace(const Plan &fastest, Space limits,
                                       double toBeat);
  double getUnfitSeconds(const StageKnapsack &knapsack, Space limits) const;

  StageKnapsack makeKnapsack(llvm::ArrayRef<Span> chunks,
                             llvm::ArrayRef<Holding> peaks,
                             bool onlyFastest = false);
  std::optional<Candidate> place(const Cuts &cuts, Solver solve,
                                 bool onlyFastest = false);

  std::optional<Candidate> estimate(llvm::ArrayRef<Placement> placements);
  /// Another trainer has one setting for all stages. This takes the first that
  /// `suffices`, which all later ones then do too.
  std::optional<Candidate>
  placeForTrainer(const Cuts &cuts,
                  llvm::function_ref<bool(const Candidate &)> suffices);

  const Pins &pins;
  Estimator estimator;
  PipelineShape shape;
  size_t calls;
  /// By the fastest costs.
  TimeCutter cutter;
  Relaxation relaxation;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_PLACER_H

//===- CallCosts.h - The ways to run a call ---------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_COST_CALLCOSTS_H
#define OSLO_PASSES_PLAN_COST_CALLCOSTS_H

#include "passes/pipeline/Costs.h"
#include "passes/plan/cost/Footprint.h"
#include "passes/plan/cost/Headroom.h"
#include "passes/plan/cost/StepTime.h"
#include "passes/schedule/StateRules.h"

namespace oslo {

/// The micro-batches that a chunk holds at one moment. One whose input
/// gradients are just done still holds all that it kept.
struct Weights {
  Weights(const Holding &holding, int64_t chunk);

  /// All; those that hold only what weight gradients read; and those that hold
  /// what their input gradients leave for them.
  int64_t live, waiting, handing;
};

/// What must be at hand before a pass, and what it leaves to be sent away.
struct PassMoves {
  Moves arriving, leaving;
};

/// A call's share of collectives that run once in a step, bucket by bucket.
struct Bulk {
  int64_t elements = 0;
  Moves streaming;
  /// For each bucket.
  double latency = 0;
};

/// What a call costs under one placement.
struct CallCost {
  /// For all micro-batches of a step, and the update.
  double seconds = 0;
  /// Held for the whole step, and for each micro-batch in flight.
  Space state, kept;
  /// Where weight gradients run apart: what they do not read of `kept`, and
  /// what input gradients leave for them.
  int64_t earlyBytes = 0, handoverBytes = 0;
  /// More while the call runs.
  int64_t transientBytes = 0;
  /// Of `state`, `kept` and `transientBytes`.
  Headroom headroom;

  /// Without its stage and chunk.
  Placement placement;
  /// With its moves beside calls like its neighbour.
  StepTime perMicrobatch, perStep;
  /// `perMicrobatch` by pass.
  PartSeconds passes;

  /// What a part's time is made of, once the neighbours are known.
  const Variant *variant = nullptr;
  /// `perMicrobatch` without the moves.
  StepTime alone;
  PassMoves forward, backward;
  /// What input and weight gradients fetch where they run apart.
  Moves earlyArriving, lateArriving;
  /// Of weights and gradients. No other figure has these, since what they cost
  /// depends on the stage.
  Bulk gather, reduction;

  /// All but the transient.
  Space getHeld(Weights weights) const {
    return state + kept * weights.live +
           Space{weights.handing * handoverBytes -
                 weights.waiting * earlyBytes};
  }
};

/// Adds to a segment's options what its parameters cost under a layout.
class CallCosts {
public:
  CallCosts(const Problem &problem, const Pins &pins, const Layout &layout,
            Profile &profile);

  /// It lasts as long as this object.
  const CallCost &get(const CallKind &kind, Placement placement);

  /// What the pins allow where nothing is spent on memory.
  const CallCost &getFastest(const CallKind &kind);
  /// All that the pins allow and nothing else beats, by rising transient.
  llvm::ArrayRef<CallCost> getFront(const CallKind &kind);

private:
  CallCost workOut(const CallKind &kind, const Placement &placement) const;
  std::vector<CallCost> list(const CallKind &kind, bool onlyFastest);
  const Menu &getMenu(bool onlyFastest);
  bool mayReplay(const CallKind &kind) const;

  void addHandover(CallCost &cost, int64_t handover, int64_t late) const;
  void addActivations(const CallKind &kind, CallCost &cost) const;
  void addReplay(const CallKind &kind, CallCost &cost) const;
  void addWorkingCopies(const CallKind &kind, StateKind state,
                        CallCost &cost) const;
  void addUpdate(const CallKind &kind, StateKind state, CallCost &cost) const;
  StateRules getRules(StateKind state, Offload offload) const;

  void addDelays(const CallKind &kind, CallCost &cost) const;
  void addHeadroom(const CallKind &kind, CallCost &cost) const;

  /// Both take `pass` for what runs beside.
  void addCopy(Moves &moves, Lane lane, double bytes,
               const PassTime &pass) const;
  void addFlow(Moves &moves, Lane lane, const Flow &flow,
               const PassTime &pass) const;
  Flow getCollective(Collective kind, StateKind state, double bytes) const;

  const Problem &problem;
  const Pins &pins;
  const Layout &layout;
  Profile &profile;
  Hardware hardware;
  Menu fastestMenu, wholeMenu;
  /// By the attributes of their placements.
  std::map<CallKind, std::map<const void *, CallCost>> placed;
  std::map<CallKind, CallCost> fastest;
  std::map<CallKind, std::vector<CallCost>> fronts;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_CALLCOSTS_H

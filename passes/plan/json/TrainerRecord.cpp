//===- TrainerRecord.cpp - Another trainer's part of a plan ---------------===//

#include "passes/plan/json/TrainerRecord.h"

#include "passes/plan/problem/Trainer.h"

using namespace mlir;
using namespace oslo;
using llvm::json::Object;

/// Of the fullest stage. What its arena is below the estimate counts as
/// transient.
static Object describeHeadroom(const Candidate &winner) {
  size_t fullest = winner.getFullestStage();
  const Headroom &parts = winner.estimate.headroom[fullest];
  int64_t bytes = winner.memory[fullest].reserve.headroom;
  return Object{{"bytes", bytes},
                {"state", parts.state.device},
                {"kept", parts.kept},
                {"transient", parts.transient + bytes - parts.getDeviceBytes()},
                {"fixed", parts.fixed}};
}

void oslo::recordTrainer(Object &plan, const Problem &problem,
                         const Candidate &winner) {
  const Trainer *trainer = problem.request.trainer.get();
  if (!trainer)
    return;
  Recomputation recomputed = *trainer->findRecomputation(winner.plan);
  Cuts cuts = findCuts(winner.plan.layout.getShape(), winner.plan.placements);
  // A pin on `remat` speaks of the layers, since no trainer recomputes more.
  if (recomputed.layers > 0 &&
      recomputed.layers == trainer->countMostLayers(cuts))
    (*plan.getObject("layout"))["remat"] = stringifyRemat(Remat::Full);
  else if (recomputed.isSelective ||
           problem.request.pins.remat == Remat::Selective)
    (*plan.getObject("layout"))["remat"] = stringifyRemat(Remat::Selective);

  Object json{{"name", trainer->name},
              {"title", trainer->title},
              {"version", trainer->version},
              {"headroom", describeHeadroom(winner)}};
  // Nobody should paste what would run out of memory.
  if (winner.fits(problem.request)) {
    Settings settings = trainer->write(problem, winner.plan);
    json["settings"] = Object{{"file", settings.file},
                              {"language", settings.language},
                              {"text", settings.text},
                              {"command", settings.command},
                              {"notes", llvm::json::Array(settings.notes)}};
  }
  plan["trainer"] = std::move(json);
}

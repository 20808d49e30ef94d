//===- RunnersUp.cpp - The winner and its rivals as JSON ------------------===//

#include "passes/plan/json/RunnersUp.h"

#include "passes/plan/json/LayoutEdits.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/json/Summary.h"
#include "passes/plan/problem/LayoutPins.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;

json::Object oslo::describeTime(const StepTime &time) {
  json::Object causes;
  for (const TimeTerm &term : kTimeTerms)
    causes[term.key] = time.*term.seconds;
  return causes;
}

json::Object oslo::describeCandidate(const Problem &problem,
                                     const Candidate &candidate) {
  json::Object layout = recordLayout(candidate.plan.layout);
  for (auto &[key, value] : sumUp(candidate.plan.placements))
    layout[key] = value;
  layout["attention"] = problem.request.pins.unfusedAttention.value_or(false)
                            ? "unfused"
                            : "fused";
  return json::Object{{"layout", std::move(layout)},
                      {"fits", candidate.fits(problem.request)},
                      {"step_seconds", candidate.getSeconds()},
                      {"time", describeTime(candidate.getTime())},
                      {"peak_bytes", candidate.getPeak().device},
                      {"host_bytes", candidate.getPeak().host}};
}

/// An estimate files the sums among stages under data parallelism, even where
/// there are no replicas.
static StepTime getEstimatedTime(const Candidate &candidate) {
  StepTime time = candidate.estimate.time;
  MeshAttr mesh = candidate.plan.layout.mesh;
  if (mesh.getPp() > 1 && !mesh.getActive(kReplicaAxes))
    time.pipeline += std::exchange(time.dataParallel, 0);
  return time;
}

/// Estimates err alike, so one is only compared with another: `loser` is as far
/// from the winner's simulation as its estimate is from the winner's estimate.
static StepTime carryOver(const Candidate &loser, const Candidate &winner) {
  StepTime own = getEstimatedTime(loser), base = getEstimatedTime(winner);
  StepTime time = winner.getTime();
  for (const TimeTerm &term : kTimeTerms) {
    double &seconds = time.*term.seconds;
    double ours = own.*term.seconds, theirs = base.*term.seconds;
    // A cause that shrinks does so in proportion, so that none goes negative.
    seconds = ours < theirs ? seconds * ours / theirs : seconds + ours - theirs;
  }
  // Kernels are estimated well, so the waits take up what is left over.
  double total = own.getTotal() * winner.getSeconds() / base.getTotal();
  StepTime result{.compute = time.compute, .recompute = time.recompute};
  if (result.getTotal() >= std::min(total, time.getTotal()))
    result = {};
  time.add(result, -1);
  result.add(time, (total - result.getTotal()) / time.getTotal());
  return result;
}

static std::string explainExcess(const JsonReader &loser, Space limits,
                                 const std::string &speed) {
  bool isHost = loser["peak_bytes"].integer() <= limits.device;
  int64_t needed = loser[isHost ? "host_bytes" : "peak_bytes"].integer();
  JsonReader layout = loser["layout"];
  bool savesNothing =
      layout["remat"].text() == "none" && layout["swap"].text() == "none";
  return formatv("Does not fit: {0}it needs {1}{2}, which is {3} over the "
                 "budget. It would be {4}.",
                 savesNothing ? "with nothing recomputed or swapped, " : "",
                 formatBytes(needed), isHost ? " on the host" : "",
                 formatBytes(needed - (isHost ? limits.host : limits.device)),
                 speed);
}

static std::string explainLoss(const JsonReader &loser,
                               const JsonReader &winner, Space limits) {
  double lost = loser["step_seconds"].number();
  double won = winner["step_seconds"].number();
  std::string speed = describeSpeed(won, lost);
  if (!loser["fits"].flag())
    return explainExcess(loser, limits, speed);
  std::string reason = speed;
  if (speed == "as fast")
    reason = "No faster";
  else if (lost < won && loser["simulated"].flag())
    reason =
        "Simulated to be " + speed + ", which the search's estimate missed";
  else if (lost < won)
    reason = "Estimated to be " + speed + ", but not simulated";
  std::string gaps = describeTimeGaps(winner, loser);
  return reason + (gaps.empty() ? "" : ": " + gaps) + ".";
}

json::Array oslo::describeRunnersUp(const Problem &problem,
                                    const Outcome &outcome,
                                    const json::Object &plan) {
  json::Value winner = describeCandidate(problem, outcome.winner);
  json::Array losers;
  for (const Candidate &candidate : outcome.runnersUp) {
    json::Value figures = describeCandidate(problem, candidate);
    (*figures.getAsObject())["simulated"] = candidate.simulation.has_value();
    if (!candidate.simulation) {
      StepTime time = carryOver(candidate, outcome.winner);
      (*figures.getAsObject())["time"] = describeTime(time);
      (*figures.getAsObject())["step_seconds"] = time.getTotal();
    }
    json::Object loser = *figures.getAsObject();
    const json::Object &layout = *figures.getAsObject()->getObject("layout");
    std::string unread;
    JsonReader reader(figures, unread);
    loser["pins"] = spellLayoutPins(layout, plan);
    loser["mesh"] = spellMeshPins(layout);
    loser["description"] = describeMesh(reader["layout"]);
    loser["reason"] = explainLoss(reader, JsonReader(winner, unread),
                                  problem.request.getLimits());
    losers.push_back(std::move(loser));
  }
  return losers;
}

//===- Detail.cpp - What only a plan's pictures need ----------------------===//

#include "passes/plan/json/Detail.h"

#include "passes/plan/json/Graph.h"
#include "passes/plan/json/MemoryWriter.h"
#include "passes/plan/json/Mesh.h"
#include "passes/plan/json/TimelineWriter.h"
#include "passes/plan/simulate/Simulator.h"

using namespace mlir;
using namespace oslo;

llvm::json::Object oslo::describeDetail(const Problem &problem,
                                        const Candidate &winner) {
  // It has been simulated before, so it cannot fail.
  Simulation played = *simulate(winner.compiled.getProgram(),
                                problem.request.cluster, /*withTimeline=*/true);
  llvm::json::Object detail;
  detail["timeline"] = describeTimeline(problem, winner.plan, *played.timeline);
  detail["memory"] = describeMemory(problem, winner, played);
  describeGraph(problem, winner.plan, detail);
  const Layout &layout = winner.plan.layout;
  detail["mesh"] =
      describeMesh(problem.request.cluster, layout.mesh, layout.order);
  return detail;
}

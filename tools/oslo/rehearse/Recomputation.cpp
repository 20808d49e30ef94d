//===- Recomputation.cpp - The same ops again, at small sizes -------------===//

#include "tools/oslo/rehearse/Recomputation.h"

#include "passes/driver/Pipeline.h"
#include "passes/memory/NamedOps.h"
#include "passes/memory/Remat.h"
#include "tools/support/Messages.h"

using namespace mlir;
using namespace oslo;

static ModelOp findModel(ModuleOp module) {
  return *module.getOps<ModelOp>().begin();
}

static bool isPriced(CallOp call) {
  return call.getPlacementAttr().getRemat() == Remat::Priced;
}

namespace {
/// A copy of a planned module, as `--oslo-split` would see it.
class Sharded {
public:
  explicit Sharded(ModuleOp planned) {
    deriveNames(findModel(planned));
    module = planned.clone();
  }

  llvm::Error partition() {
    PassManager passes(module->getContext());
    passes.addPass(createPartitionPass());
    passes.addPass(createEpiloguesPass());
    return catchDiagnostic(*module->getContext(),
                           [&] { return passes.run(*module); });
  }

  auto getCalls() { return findModel(*module).getOps<CallOp>(); }

  RematProblem &getProblem(CallOp call) {
    PlanOp plan = getPlan(*module);
    ExchangeRates rates{plan.getFlopsPerByte().convertToDouble(),
                        plan.getLinkCost().convertToDouble()};
    SegmentOp segment = getSegment(call);
    func::FuncOp graph = getFunction(segment, Phase::Graph);
    return problems.try_emplace(segment, graph, call, rates).first->second;
  }

private:
  OwningOpRef<ModuleOp> module;
  std::map<Operation *, RematProblem> problems;
};
} // namespace

llvm::Expected<rehearse::RecomputedOps>
rehearse::copyRecomputation(ModuleOp full, ModuleOp small) {
  RecomputedOps count;
  if (llvm::none_of(findModel(full).getOps<CallOp>(), isPriced))
    return count;
  Sharded from(full), to(small);
  for (Sharded *side : {&from, &to})
    if (llvm::Error error = side->partition())
      return error;

  for (auto [call, twin, target] : llvm::zip_equal(
           from.getCalls(), to.getCalls(), findModel(small).getOps<CallOp>())) {
    if (!isPriced(call))
      continue;
    RematProblem &problem = from.getProblem(call);
    OpSet ops = problem.chooseRecomputed(call.getPlacementAttr().getValue());
    ArrayAttr names =
        nameOps(ops, problem.getActivations(), small.getContext());
    target->setAttr(kRecomputedAttr, names);
    count.planned += int64_t(names.size());
    count.found +=
        findNamedOps(names, to.getProblem(twin).getActivations()).size();
  }
  return count;
}

//===- Plan.cpp - What the planner decides --------------------------------===//

#include "passes/plan/Plan.h"

#include "dialects/exec/ExecOps.h"
#include "passes/Pipeline.h"
#include "passes/plan/Roofline.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

std::string Layout::getPins() const {
  return llvm::formatv("dp={0},tp={1},sp={2},pp={3},microbatch={4}",
                       mesh.getDp(), mesh.getTp(), int(sequenceParallel),
                       mesh.getPp(), mesh.getMicrobatch());
}

void oslo::attachPlan(ModuleOp module, const Problem &problem,
                      const Plan &plan) {
  ModelOp model = *module.getOps<ModelOp>().begin();
  const auto &[cluster, budget, pins, optimizer] = problem.request;
  const Layout &layout = plan.layout;
  ExchangeRates rates = Roofline(problem, layout.mesh).getExchangeRates();

  auto b = OpBuilder::atBlockBegin(module.getBody());
  PlanOp::create(b, model.getLoc(), cluster.target, layout.mesh,
                 b.getArrayAttr(llvm::to_vector_of<Attribute>(layout.splits)),
                 layout.sequenceParallel, pins.unfusedAttention.value_or(false),
                 layout.schedule, optimizer, APFloat(rates.flopsPerByte),
                 APFloat(rates.linkCost));
  for (auto [call, placement] :
       llvm::zip_equal(model.getOps<CallOp>(), plan.placements))
    call.setPlacementAttr(placement);
  if (cluster.target == Target::Cuda)
    module->setAttr("oslo.cuda_architecture",
                    b.getI32IntegerAttr(int32_t(cluster.cudaArchitecture)));
  setForm(model, Form::Planned);
}

int64_t oslo::getReserve(const Cluster &cluster, int64_t groups) {
  // One more communicator spans all ranks, for transfers and barriers.
  int64_t communicators = cluster.devices > 1 ? groups + 1 : 0;
  return cluster.contextBytes + communicators * cluster.communicatorBytes;
}

int64_t oslo::getPeak(ArrayRef<StageMemory> stages) {
  int64_t peak = 0;
  for (const StageMemory &stage : stages)
    peak = std::max(peak, stage.getPeak());
  return peak;
}

static int64_t countGroups(exec::StageOp stage, const SymbolTable &symbols) {
  DenseSet<std::pair<Attribute, Attribute>> groups;
  SetVector<Operation *> scopes;
  scopes.insert(stage);
  for (size_t visited = 0; visited < scopes.size();) {
    for (Operation &op : scopes[visited++]->getRegion(0).front()) {
      if (auto call = dyn_cast<exec::CallOp>(op))
        scopes.insert(symbols.lookup(call.getCalleeAttr().getAttr()));
      if (auto collective = dyn_cast<exec::CollectiveOp>(op))
        groups.insert({collective.getAxes(), collective.getStagesAttr()});
    }
  }
  return groups.size();
}

static StageMemory measure(exec::StageOp stage) {
  llvm::StringMap<int64_t> bytes;
  for (exec::AllocOp alloc : stage.getOps<exec::AllocOp>())
    if (alloc.getPersistent())
      bytes[alloc.getPurpose().value_or("")] += exec::getBufferBytes(alloc);
  StageMemory memory{bytes["parameters"], bytes["gradients"],
                     bytes["optimizer"]};
  memory.activations = int64_t(*stage.getArenaBytes()) - memory.getPeak();
  memory.host = int64_t(stage.getHostBytes().value_or(0));
  return memory;
}

FailureOr<std::vector<StageMemory>> oslo::allocatePlan(const Problem &problem,
                                                       const Plan &plan) {
  OwningOpRef<ModuleOp> module = problem.getStep().clone();
  attachPlan(*module, problem, plan);
  PassManager passes(problem.getContext());
  passes.enableVerifier(false);
  addAllocationPasses(passes);
  if (failed(passes.run(*module)))
    return failure();

  exec::ProgramOp program = *module->getOps<exec::ProgramOp>().begin();
  SymbolTable symbols(program);
  std::vector<StageMemory> stages;
  for (exec::StageOp stage : program.getOps<exec::StageOp>()) {
    stages.push_back(measure(stage));
    stages.back().reserve =
        getReserve(problem.request.cluster, countGroups(stage, symbols));
  }
  return stages;
}

//===- Allocation.cpp - A plan compiled, measured and simulated -----------===//

#include "passes/plan/simulate/Allocation.h"

#include "passes/driver/Pipeline.h"
#include "passes/memory/Activations.h"
#include "passes/plan/cost/Hardware.h"
#include "passes/plan/simulate/Occupancy.h"
#include "passes/plan/simulate/Simulator.h"

using namespace mlir;
using namespace oslo;

static StageMemory measure(exec::StageOp stage, ReserveBuilder reserve,
                           Occupancy &occupancy) {
  LiveBytes peak = occupancy.getBody(*stage.getBody()).peak;
  StageMemory memory;
  memory.parameters = peak[Contents::Parameters];
  memory.gradients = peak[Contents::Gradients];
  memory.optimizer = peak[Contents::Optimizer];
  memory.activations = int64_t(*stage.getArenaBytes()) - memory.getPeak();
  reserve.addStage(stage, occupancy.symbols);
  memory.reserve = reserve.build();
  memory.host = int64_t(stage.getHostBytes().value_or(0));
  return memory;
}

void oslo::attachPlan(ModuleOp module, const Problem &problem,
                      const Plan &plan) {
  ModelOp model = *module.getOps<ModelOp>().begin();
  const Request &request = problem.request;
  const Cluster &cluster = request.cluster;
  const Layout &layout = plan.layout;
  ExchangeRates rates = Hardware(problem, layout).exchangeRates;

  auto b = OpBuilder::atBlockBegin(module.getBody());
  PlanOp::create(b, model.getLoc(), cluster.target, layout.mesh,
                 b.getArrayAttr(llvm::to_vector_of<Attribute>(layout.splits)),
                 layout.sequenceParallel,
                 request.pins.unfusedAttention.value_or(false), layout.schedule,
                 request.optimizer, APFloat(rates.flopsPerByte),
                 APFloat(rates.linkCost), layout.zero, layout.ghostBatches,
                 layout.tensorMode, layout.contextMode);
  for (auto [call, placement] :
       llvm::zip_equal(model.getOps<CallOp>(), plan.placements))
    call.setPlacementAttr(placement);
  if (cluster.target == Target::Cuda)
    module->setAttr("oslo.cuda_architecture",
                    b.getI32IntegerAttr(int32_t(cluster.cudaArchitecture)));
  if (!layout.order.isUsual(layout.mesh))
    module->setAttr(kAxisOrderAttr,
                    b.getStringAttr(layout.order.spell(layout.mesh)));
  setForm(model, Form::Planned);
}

CompiledPlan::CompiledPlan(OwningOpRef<ModuleOp> module)
    : module(std::make_shared<OwningOpRef<ModuleOp>>(std::move(module))) {}

exec::ProgramOp CompiledPlan::getProgram() const {
  return *(*module)->getOps<exec::ProgramOp>().begin();
}

FailureOr<Allocation> oslo::allocatePlan(const Problem &problem,
                                         const Plan &plan) {
  OwningOpRef<ModuleOp> module = problem.getStep().clone();
  attachPlan(*module, problem, plan);
  deriveNames(*module->getOps<ModelOp>().begin());
  PassManager passes(problem.getContext());
  passes.enableVerifier(false);
  addAllocationPasses(passes);
  if (failed(passes.run(*module)))
    return failure();

  exec::ProgramOp program = *module->getOps<exec::ProgramOp>().begin();
  Occupancy occupancy;
  ReserveBuilder reserve(problem.request.cluster, plan.layout.mesh,
                         plan.layout.order);
  std::vector<StageMemory> stages;
  for (exec::StageOp stage : program.getOps<exec::StageOp>())
    stages.push_back(measure(stage, reserve, occupancy));
  FailureOr<Simulation> simulation = simulate(program, problem.request.cluster);
  if (failed(simulation))
    return failure();
  return Allocation{std::move(stages), std::move(*simulation),
                    CompiledPlan(std::move(module))};
}

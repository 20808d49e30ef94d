//===- PlanPass.cpp - Adds a plan to a step -------------------------------===//

#include "passes/plan/PlanPass.h"

#include "dialects/exec/ExecOps.h"
#include "dialects/oslo/Files.h"
#include "dialects/oslo/ForwardOnly.h"
#include "passes/plan/json/PlanJson.h"
#include "passes/plan/problem/PolicyCheck.h"
#include "passes/plan/problem/PolicyFile.h"
#include "passes/plan/search/Advice.h"
#include "passes/plan/search/TensorSplits.h"
#include "passes/plan/trainers/TorchTrainer.h"
#include "runtime/Error.h"
#include "runtime/support/Limits.h"
#include "runtime/support/SavedText.h"

#include "llvm/Support/MemoryBuffer.h"

namespace oslo {
#define GEN_PASS_DEF_PLANPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
struct PlanPass : oslo::impl::PlanPassBase<PlanPass> {
  using PlanPassBase::PlanPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<exec::ExecDialect>();
  }

  llvm::Expected<StoredPlan> readOptions() const;
  llvm::Expected<StoredPlan> readFile(ModelOp model) const;
  llvm::Error blameFile(const std::string &why) const;
  void plan(MutableArrayRef<OwningOpRef<ModuleOp>> followers);
  void runOnOperation() override;

  bool withDetail = true;
};
} // namespace

llvm::Expected<StoredPlan> PlanPass::readOptions() const {
  Request request;
  if (llvm::Error error = parseCluster(cluster).moveInto(request.cluster))
    return error;
  Policies policies;
  policies.add(Policy::Keep, keep);
  policies.add(Policy::Swap, swap);
  policies.add(Policy::Recompute, recompute);
  std::string allPins = pins;
  if (!policyFile.empty())
    if (llvm::Error error =
            readPolicyFile(policyFile, request.cluster, policies, allPins))
      return error;
  if (llvm::Error error = parsePins(allPins).moveInto(request.pins))
    return error;
  request.budget = request.cluster.memoryBytes;
  if (!memory.empty())
    if (llvm::Error error = parseBytes(memory).moveInto(request.budget))
      return error;
  if (!hostMemory.empty())
    if (llvm::Error error = parseBytes(hostMemory).moveInto(request.hostBudget))
      return error;
  request.pins.cuts.assign(cuts.begin(), cuts.end());
  if (llvm::Error error = readOptimizer(optimizer).moveInto(request.optimizer))
    return error;
  request.allowsGhostBatches = ghostBatch;
  return StoredPlan{request, {}, policies};
}

llvm::Error PlanPass::blameFile(const std::string &why) const {
  return llvm::createStringError("cannot use the plan " + planFile + ": " +
                                 why);
}

llvm::Expected<StoredPlan> PlanPass::readFile(ModelOp model) const {
  auto file = llvm::MemoryBuffer::getFile(planFile, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return blameFile(file.getError().message());
  try {
    runtime::checkTextSize((*file)->getBufferSize(), "it");
  } catch (const runtime::Error &error) {
    return blameFile(error.what());
  }
  llvm::Expected<StoredPlan> stored =
      readPlanJson(runtime::decodeText((*file)->getBuffer()), model);
  if (!stored)
    return blameFile(llvm::toString(stored.takeError()));
  return stored;
}

/// Places the calls of a stored plan as its trainer does under the pin `remat`.
static void applyRemat(const Problem &problem, Plan &plan) {
  const Trainer &trainer = *problem.request.trainer;
  Cuts cuts = findCuts(plan.layout.getShape(), plan.placements);
  Recomputation pinned = trainer
                             .listRecomputations(problem.request.pins,
                                                 trainer.countMostLayers(cuts))
                             .front();
  std::vector<Placement> placed = trainer.place(
      plan.layout, cuts, pinned, plan.placements.front().getOffload());
  for (auto [attribute, placement] : llvm::zip_equal(plan.placements, placed))
    attribute = PlacementAttr::get(problem.getContext(), placement);
}

static Attribute describeRoom(const Problem &problem, const Candidate &winner) {
  Space limits = problem.request.getLimits();
  SmallVector<int64_t> room;
  for (const StageMemory &stage : winner.memory)
    room.append({limits.device - stage.reserve.getBytes(), limits.host});
  return DenseI64ArrayAttr::get(problem.getContext(), room);
}

/// Followers are set aside, so that they cost the search nothing.
void PlanPass::runOnOperation() {
  SmallVector<OwningOpRef<ModuleOp>> followers;
  for (ModuleOp follower : getFollowers(getOperation()))
    followers.emplace_back(follower).get()->remove();
  plan(followers);
  for (OwningOpRef<ModuleOp> &follower : followers)
    getOperation().push_back(follower.release());
}

void PlanPass::plan(MutableArrayRef<OwningOpRef<ModuleOp>> followers) {
  ModuleOp module = getOperation();
  FailureOr<ModelOp> model = getModel(module, Form::Step);
  if (failed(model))
    return signalPassFailure();
  llvm::Expected<StoredPlan> given =
      planFile.empty() ? readOptions() : readFile(*model);
  auto refuse = [&](llvm::Error error) {
    emitError(UnknownLoc::get(&getContext()), llvm::toString(std::move(error)));
    signalPassFailure();
  };
  if (!given)
    return refuse(given.takeError());

  given->policies.attachTo(*model);
  if (!given->policies.empty())
    deriveNames(*model);
  auto blameTrainer = [&](llvm::Error error) {
    refuse(planFile.empty()
               ? std::move(error)
               : blameFile(llvm::toString(std::move(error)) +
                           "; plan it again with --for and pins, or delete "
                           "the plan's \"trainer\""));
  };
  if (llvm::Error error = addTrainer(given->request, *model))
    return blameTrainer(std::move(error));
  const Trainer *trainer = given->request.trainer.get();
  if (trainer && planFile.empty() && !given->request.pins.offload)
    given->request.pins.offload = findLeastOffload(module, given->request);
  Problem problem(module, given->request);
  if (llvm::Error error = checkPolicies(problem))
    return refuse(std::move(error));
  if (Layout &layout = given->plan.layout; given->hasStaleSplits) {
    layout.splits.clear();
    if (llvm::Error error =
            Sharding::create(problem.getModel(), problem.classes, layout)
                .takeError())
      return refuse(blameFile(llvm::toString(std::move(error))));
    layout.splits = trainer && layout.mesh.getTp() > 1
                        ? trainer->splits
                        : SplitSearch(problem).getFront(layout).front();
  }
  if (trainer && !planFile.empty()) {
    if (problem.request.pins.remat)
      applyRemat(problem, given->plan);
    if (llvm::Error error = trainer->check(problem, given->plan))
      return blameTrainer(std::move(error));
  }
  if (!planFile.empty())
    if (llvm::Error error = checkReplays(problem, given->plan))
      return refuse(blameFile(llvm::toString(std::move(error))));
  FailureOr<Outcome> outcome = planFile.empty()
                                   ? searchPlans(problem)
                                   : assessPlan(problem, given->plan);
  if (failed(outcome))
    return signalPassFailure();
  std::vector<std::string> advice =
      adviseBudgets(problem.request.cluster, *outcome);
  if (planFile.empty() && !outcome->winner.fits(problem.request))
    llvm::append_range(advice, adviseChanges(problem, *outcome));
  attachPlan(module, problem, outcome->winner.plan);
  for (OwningOpRef<ModuleOp> &follower : followers)
    follower.get()->setAttr(kRoomAttr, describeRoom(problem, outcome->winner));
  setFile(module, kPlanFile,
          writePlanJson(problem, *outcome, advice, withDetail));
}

std::unique_ptr<Pass> oslo::createPlanPass(PlanPassOptions options,
                                           bool withDetail) {
  auto pass = std::make_unique<PlanPass>(std::move(options));
  pass->withDetail = withDetail;
  return pass;
}

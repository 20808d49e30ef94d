//===- ActivationList.cpp - What a plan does with activations -------------===//

#include "passes/plan/json/ActivationList.h"

#include "passes/plan/cost/Profile.h"
#include "passes/plan/json/Fates.h"

using namespace mlir;
using namespace oslo;

namespace {
/// One activation in one call, on one rank and one micro-batch.
struct Use {
  /// Of its forms' fates, the first in the order of `Fate`.
  Fate fate = Fate::Unneeded;
  Policy policy = Policy::Auto;
  int64_t primaryBytes = 0, lastBytes = 0, keptBytes = 0;
  /// The work of its ops: of those that are calls, and of the others together.
  double librarySeconds = 0, scalarFlops = 0;
  StringRef whole;
  bool needsKernel = false, isEdge = false, isLibraryResult = false;
};

/// One activation in all calls; sizes and costs are the largest of any.
struct Row {
  Policy policy = Policy::Auto;
  int64_t bytes = 0;
  std::optional<double> recomputeSeconds;
  std::array<int64_t, kFateKeys.size()> calls{};
  /// The activation that holds it, if it is a slice or a view of one.
  StringRef whole;
  bool isShown = false;
};

class Lister {
public:
  Lister(const Problem &problem, const Plan &plan)
      : problem(problem), plan(plan), hardware(problem, plan.layout),
        profile(llvm::cantFail(Profile::create(problem, plan.layout))) {}

  llvm::json::Array run();

private:
  void addCost(Operation *op, Use &use) const;
  void addCall(size_t call);

  const Problem &problem;
  const Plan &plan;
  Hardware hardware;
  std::unique_ptr<Profile> profile;
  llvm::MapVector<StringRef, Row> rows;
};
} // namespace

void Lister::addCost(Operation *op, Use &use) const {
  OpCost cost = cast<CostedOp>(op).getCost();
  if (auto collective = dyn_cast<CollectiveOp>(op)) {
    CollectiveUse call = describeCollective(collective);
    use.librarySeconds += hardware.network.getCollectiveTime(
        call.kind, call.axes, double(call.bytes));
  } else if (isLibraryOp(op)) {
    use.isLibraryResult = true;
    const KernelTimes &kernels = hardware.kernels;
    double rate =
        isa<AttentionOp>(op)
            ? kernels.peakFlops * problem.request.cluster.attentionEfficiency
            : kernels.getBestProductRate();
    use.librarySeconds +=
        kernels.getKernelTime({}) +
        std::max(cost.productFlops / rate, kernels.getTrafficTime(cost.bytes));
  } else {
    use.needsKernel = true;
    use.scalarFlops += cost.scalarFlops;
  }
}

void Lister::addCall(size_t call) {
  size_t segment = problem.segmentOfCall[call];
  const OpSet &recomputed =
      profile->getOption(segment, plan.placements[call].getValue())
          .variant->recomputed;
  llvm::MapVector<StringRef, Use> uses;
  const RematProblem &remat = profile->getRemat(segment);
  Fates fates = findFates(problem, plan, call, remat, recomputed);
  DenseMap<Value, Value> holders;
  for (const auto &[value, form] : remat.getActivations()) {
    Use &use = uses[form.name];
    Fate fate = fates.at(value);
    int64_t bytes = getByteSize(value.getType());
    use.policy = form.policy;
    use.keptBytes += fate <= Fate::Swapped ? bytes : 0;
    use.primaryBytes = std::max(use.primaryBytes, form.isPrimary ? bytes : 0);
    use.lastBytes = bytes;
    // A slice that is taken again follows its source, unless a policy asks for
    // just that.
    if (Operation *op = value.getDefiningOp();
        fate == Fate::Recomputed && form.policy != Policy::Recompute &&
        isa_and_nonnull<SliceOp, ReshapeOp>(op)) {
      Value source = op->getOperand(0);
      fate = std::min(fate, fates.lookup_or(source, fate));
      Value holder = holders.lookup_or(source, source);
      holders[value] = holder;
      if (StringRef name = remat.getActivations().lookup(holder).name;
          fate <= Fate::Swapped && name != form.name)
        use.whole = name;
    }
    fates[value] = fate;
    use.fate = std::min(use.fate, fate);
    auto result = dyn_cast<OpResult>(value);
    use.isEdge |= !result;
    if (result && result.getResultNumber() == 0)
      addCost(result.getOwner(), use);
  }

  for (const auto &[name, use] : uses) {
    Row &row = rows[name];
    int64_t ownBytes = use.primaryBytes ? use.primaryBytes : use.lastBytes;
    int64_t bytes = use.keptBytes ? use.keptBytes : ownBytes;
    ++row.calls[size_t(use.fate)];
    row.policy = std::max(row.policy, use.policy);
    row.bytes = std::max(row.bytes, bytes);
    if (!use.whole.empty() && use.keptBytes == 0)
      row.whole = use.whole;
    row.isShown |= !isNumberedName(name) || use.keptBytes > 0 ||
                   use.isLibraryResult || use.isEdge;
    double seconds = use.librarySeconds;
    if (use.needsKernel)
      seconds += hardware.kernels.getKernelTime(
          {.scalarFlops = use.scalarFlops, .bytes = 2 * double(bytes)});
    if (!use.isEdge)
      row.recomputeSeconds =
          std::max(row.recomputeSeconds.value_or(0), seconds);
  }
}

llvm::json::Array Lister::run() {
  for (size_t call = 0; call < problem.calls.size(); ++call)
    addCall(call);
  llvm::json::Array json;
  for (const auto &[name, row] : rows) {
    if (!row.isShown)
      continue;
    llvm::json::Object calls;
    for (auto [key, count] : llvm::zip_equal(kFateKeys, row.calls))
      if (count > 0)
        calls[key] = count;
    json.push_back(llvm::json::Object{
        {"name",
         llvm::json::isUTF8(name) ? name.str() : llvm::json::fixUTF8(name)},
        {"bytes", row.bytes},
        {"recompute_seconds", row.recomputeSeconds},
        {"swap_seconds",
         2 * hardware.network.getHostCopyTime(double(row.bytes))},
        {"policy", stringifyPolicy(row.policy)},
        {"calls", std::move(calls)}});
    if (!row.whole.empty())
      (*json.back().getAsObject())["part_of"] = llvm::json::fixUTF8(row.whole);
  }
  return json;
}

llvm::json::Array oslo::describeActivations(const Problem &problem,
                                            const Plan &plan) {
  return Lister(problem, plan).run();
}

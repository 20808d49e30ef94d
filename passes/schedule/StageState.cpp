//===- StageState.cpp - The buffers that outlive a task -------------------===//

#include "passes/schedule/StageState.h"

#include "dialects/oslo/ForwardOnly.h"
#include "passes/schedule/ParameterTable.h"

#include <map>
#include <set>

using namespace mlir;
using namespace oslo;

namespace {
/// What sets a parameter's place in the flat buffers. Equal values lie
/// together.
struct Traits {
  auto getPool() const {
    return std::tie(role, offload, computeType, replicaAxes);
  }
  auto getCohort() const {
    return std::tuple(getPool(),
                      std::tie(isBulk, stages, partialAxes, replicatedAxes));
  }
  auto operator<=>(const Traits &) const = default;

  ParameterRole role = ParameterRole::Trained;
  Offload offload = Offload::None;
  std::string computeType;
  AxisSet replicaAxes = 0;
  /// Neither tied nor replicated over `tp`. These lie last, where they can be
  /// reduced without waiting for the others.
  bool isBulk = false;
  std::vector<int64_t> stages;
  AxisSet partialAxes = 0, replicatedAxes = 0;
  /// Whether its gradient waits for a task of weight gradients.
  bool isDeferred = false;
  /// The part and the position of each call that uses it.
  std::set<std::pair<int64_t, int64_t>> calls;
};
} // namespace

static bool isUsedOn(Operation *op, int64_t stage) {
  return llvm::any_of(op->getUsers(), [&](Operation *call) {
    return getStage(cast<CallOp>(call)) == stage;
  });
}

static Traits getTraits(ParameterOp parameter, MeshAttr mesh,
                        const Parts &parts) {
  Traits traits;
  traits.role = parameter.getRole();
  std::set<int64_t> stages;
  for (OpOperand &use : parameter->getUses()) {
    auto call = cast<CallOp>(use.getOwner());
    stages.insert(getStage(call));
    traits.calls.emplace(parts.getPart(call), parts.getPosition(call));
    traits.offload =
        std::max(traits.offload, call.getPlacementAttr().getOffload());
    for (Phase phase :
         {Phase::Forward, Phase::InputGrads, Phase::WeightGrads}) {
      for (Routine::Argument argument :
           parts.getRoutine(call, phase).arguments) {
        if (argument.kind != PortKind::ParameterGrad ||
            argument.index != use.getOperandNumber())
          continue;
        traits.partialAxes = mesh.getActive(argument.layout.getPartialSum() &
                                            kTensorAxes & ~kReplicaAxes);
        traits.isDeferred |=
            parts.splitsBackward && phase == Phase::WeightGrads;
      }
    }
  }
  traits.stages.assign(stages.begin(), stages.end());
  traits.replicatedAxes =
      mesh.getActive(kStageAxes & ~parameter.getLayoutAttr().getSplitAxes());
  traits.replicaAxes = getReplicaAxes(parameter.getLayoutAttr(), mesh);
  traits.isBulk =
      stages.size() == 1 && traits.replicatedAxes == traits.replicaAxes;
  llvm::raw_string_ostream(traits.computeType)
      << parameter.getType().getElementType();
  return traits;
}

/// Whether the parameters of two neighbouring calls may travel together.
static bool mayShareBucket(const Traits &a, const Traits &b,
                           const StateRules &rules) {
  return rules.getWeightCopy() != WorkingCopy::PerCall &&
         rules.getGradCopy() != WorkingCopy::PerCall &&
         a.getCohort() == b.getCohort() && a.isDeferred == b.isDeferred &&
         a.calls.size() == 1 && b.calls.size() == 1 &&
         a.calls.begin()->first == b.calls.begin()->first;
}

void StageState::layOut(ModelOp model, PlanOp plan, const Parts &parts,
                        int64_t stage) {
  std::map<Traits, SmallVector<ParameterOp>> groups;
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (isUsedOn(parameter, stage))
      groups[getTraits(parameter, mesh, parts)].push_back(parameter);

  const Traits *previous = nullptr;
  int64_t filled = 0;
  for (auto &[traits, parameters] : groups) {
    if (!previous || previous->getPool() != traits.getPool()) {
      Pool &pool = pools.emplace_back();
      pool.computeType = parameters.front().getType().getElementType();
      pool.replicaAxes = traits.replicaAxes;
      pool.rules = {int64_t(plan.getZero()),
                    mesh.getSize(traits.replicaAxes),
                    traits.offload,
                    plan.getOptimizer(),
                    pool.computeType.getIntOrFloatBitWidth() / 8,
                    traits.role};
    }
    Pool &pool = pools.back();
    PoolRange end{&pool, pool.elements};
    if (!previous || previous->getCohort() != traits.getCohort())
      cohorts.push_back({end, traits.stages, traits.partialAxes,
                         traits.replicatedAxes &
                             ~(pool.rules.isSpread() ? pool.replicaAxes : 0)});
    if (!previous || filled >= kBucketElements ||
        !mayShareBucket(*previous, traits, pool.rules)) {
      buckets.push_back({end, {}});
      filled = 0;
    }
    previous = &traits;

    Bucket &bucket = buckets.back();
    int64_t start = filled;
    for (ParameterOp parameter : parameters) {
      int64_t elements = parameter.getLayoutAttr()
                             .getLocalType(parameter.getType(), mesh)
                             .getNumElements();
      bucket.parameters.push_back(parameter);
      members[parameter] = {&bucket, filled, elements};
      filled += int64_t(llvm::alignTo(elements, kAlignedElements));
    }
    Cohort &cohort = cohorts.back();
    bucket.elements =
        llvm::divideCeilSigned(filled,
                               kAlignedElements * pool.rules.getNumShares()) *
        kAlignedElements;
    pool.elements = bucket.offset + bucket.elements;
    cohort.elements = pool.elements - cohort.offset;
    cohort.callElements = std::max(cohort.callElements, filled - start);
    pool.callElements = std::max(pool.callElements, cohort.callElements);
  }
}

/// Lets each share of the sums land on whole gradients that are already
/// reduced.
static void allocateOverlaidGrads(ExecBuilder &b, Pool &pool,
                                  const std::list<Bucket> &buckets) {
  int64_t shares = pool.rules.getNumShares();
  int64_t start = 0;
  for (const Bucket &bucket : buckets)
    if (bucket.pool == &pool)
      start = std::max(start, shares * (bucket.offset + bucket.elements) -
                                  bucket.offset);
  constexpr int64_t kWidth = sizeof(float);
  Value both =
      b.alloc(b.getBufferType(kWidth * (start + pool.elements)), "gradients");
  pool.wholeGrads = b.view(both, 0, kWidth * shares * pool.elements);
  pool.sums = b.view(both, kWidth * start, kWidth * pool.elements);
}

static void allocate(ExecBuilder &b, Pool &pool,
                     const std::list<Bucket> &buckets) {
  const StateRules &rules = pool.rules;
  int64_t weightBytes = rules.width * pool.elements;
  int64_t f32Bytes = int64_t(sizeof(float)) * pool.elements;
  auto allocState = [&] {
    return b.allocPersistent(f32Bytes, "optimizer", rules.hasMomentsOnHost());
  };
  pool.weights =
      b.allocPersistent(weightBytes, "parameters", rules.hasWeightsOnHost());
  pool.master = rules.hasMasterCopy() ? allocState() : pool.weights;
  for (int64_t i = 0; i < rules.getNumMoments(); ++i)
    pool.moments.push_back(allocState());

  if (rules.getWeightCopy() == WorkingCopy::PerStep)
    pool.wholeWeights = b.alloc(
        b.getBufferType(weightBytes * rules.getNumShares()), "parameters");

  if (!rules.hasSums())
    return;
  if (rules.getGradCopy() == WorkingCopy::PerStep)
    return allocateOverlaidGrads(b, pool, buckets);
  // Nothing can clear sums on the host, so those that no call writes stay zero.
  pool.sums = rules.hasSumsOnHost()
                  ? b.allocPersistent(f32Bytes, "gradients", /*host=*/true)
                  : b.alloc(b.getBufferType(f32Bytes), "gradients");
}

StageState::StageState(ExecBuilder &b, ModelOp model, PlanOp plan,
                       const Parts &parts, int64_t stage)
    : mesh(plan.getMesh()) {
  layOut(model, plan, parts, stage);
  for (Pool &pool : pools)
    allocate(b, pool, buckets);
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    if (members.contains(parameter))
      bind(b, parameter);
  tables = bindTables(b, *this);
}

void StageState::bindBatch(ExecBuilder &b, ModelOp running, const Parts &parts,
                           int64_t stage) {
  DenseMap<Attribute, BucketMember> byName;
  for (auto [parameter, member] : members)
    byName[cast<ParameterOp>(parameter).getNameAttr()] = member;
  for (ParameterOp parameter : running.getOps<ParameterOp>())
    if (isUsedOn(parameter, stage))
      members[parameter] = byName.at(parameter.getNameAttr());
  for (InputOp input : running.getOps<InputOp>())
    if (isUsedOn(input, stage))
      bind(b, input);

  if (!parts.isForwardOnly)
    totals.push_back(loss = b.allocPersistent(sizeof(float), "loss"));
  if (auto means = running->getAttrOfType<ArrayAttr>(kMeansAttr))
    while (totals.size() < 2 * means.size())
      totals.push_back(b.alloc(b.getBufferType(sizeof(float)), "loss"));
  for (Phase phase : {Phase::Count, Phase::Forward})
    for (const Routine::Argument &argument :
         parts.getRoutine(parts.getLastCall(), phase).arguments)
      if (argument.kind == PortKind::Count && argument.isWritten)
        counts[argument.index] =
            parts.isForwardOnly
                ? b.alloc(b.getBufferType(argument.bytes), "count")
                : b.allocPersistent(argument.bytes, "count");
  if (parts.isForwardOnly)
    return;
  squaredGradNorm = b.allocPersistent(sizeof(float), "squared gradient norm");
  exec::MetricsOp::create(b, loss, squaredGradNorm);
}

void StageState::bind(ExecBuilder &b, ParameterOp parameter) {
  const BucketMember &member = getMember(parameter);
  const Bucket &bucket = *member.bucket;
  const Pool &pool = *bucket.pool;
  bool isSpread = pool.rules.isSpread();
  PoolRange range = isSpread ? PoolRange(bucket)
                             : PoolRange{&pool, bucket.offset + member.first,
                                         member.elements};
  auto view = [&](Value flat) {
    auto [buffer, offset, bytes] = range.in(flat);
    return b.view(buffer, offset, bytes);
  };
  Value master = view(pool.master);
  Value compute = pool.rules.hasMasterCopy() ? view(pool.weights) : master;
  auto binding = exec::ParameterOp::create(
      b, parameter.getNameAttr(), TypeAttr::get(parameter.getType()),
      parameter.getLayoutAttr(), parameter.getMeanAttr(),
      parameter.getDeviationAttr(), parameter.getStoredAttr(),
      parameter.getAliasesAttr(),
      isSpread ? b.getAttr<AxesAttr>(pool.replicaAxes) : nullptr,
      isSpread ? b.getI64IntegerAttr(member.first) : nullptr, master, compute,
      llvm::map_to_vector(pool.moments, view), parameter.getRoleAttr(),
      parameter.getIntegerAttr(), parameter.getComplexAttr());
  binding->setDiscardableAttrs(parameter->getDiscardableAttrDictionary());
}

void StageState::bind(ExecBuilder &b, InputOp input) {
  int64_t bytes =
      getByteSize(input.getLayoutAttr().getLocalType(input.getType(), mesh));
  int64_t stride = exec::alignBytes(bytes);
  Value buffer = b.allocPersistent(stride * mesh.getMb(), "inputs");
  inputs[input] = {buffer, 0, bytes};
  exec::InputOp::create(b, input.getNameAttr(), TypeAttr::get(input.getType()),
                        input.getLayoutAttr(), input.getLimitAttr(),
                        input.getIgnoredAttr(), b.getI64IntegerAttr(stride),
                        buffer);
}

Extent StageState::getInput(InputOp input, int64_t microbatch) const {
  Extent extent = inputs.at(input);
  extent.offset = microbatch * exec::alignBytes(extent.bytes);
  return extent;
}

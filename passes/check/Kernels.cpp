//===- Kernels.cpp - Shardings through generated kernels ------------------===//

#include "dialects/oslo/OsloOps.h"
#include "passes/check/Rule.h"
#include "passes/check/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace oslo;

static SmallVector<Rule::Tensor>
getTensors(ValueRange values, ArrayRef<SmallVector<int>> dims, int whole) {
  SmallVector<Rule::Tensor> tensors;
  for (auto [value, factors] : llvm::zip(values, dims)) {
    tensors.push_back(
        {llvm::to_vector(getTensorType(value).getShape()), factors});
    llvm::replace(tensors.back().factors, ShardingRule::kWhole, whole);
  }
  return tensors;
}

/// For the first `count` operands; any other is the sum that `op` adds to.
static Rule getRule(ShardableOp op, size_t count) {
  ShardingRule declared = op.getShardingRule();
  // Long reductions and loops cut up and pad each rank's shard by itself.
  int whole = isa<SliceOp, PadOp, ConcatOp>(op) ? int(declared.factors.size())
                                                : ShardingRule::kWhole;
  Rule rule;
  rule.name = op->getName().getStringRef();
  rule.operands =
      getTensors(op->getOperands().take_front(count), declared.operands, whole);
  rule.results = getTensors(op->getResults(), declared.results, whole);
  rule.reduction = declared.reduction;
  if (auto positions = declared.positions; positions && !positions->inResult)
    rule.positions = {positions->tensor, positions->factor};
  auto map = dyn_cast<MapOp>(*op);
  rule.copies = map && count == 1 && isa<BlockArgument>(map.getYielded());
  rule.isLinearIn = [op](ArrayRef<bool> marked) mutable {
    if (!isa<MapOp>(op) && !llvm::is_contained(marked, true))
      return false;
    SmallVector<bool> all(marked);
    all.resize(op->getNumOperands(), true);
    return op.isLinearIn(all);
  };
  return rule;
}

/// The axes whose coordinates the body of `map` reads.
static AxisSet getCoordinates(MapOp map) {
  AxisSet axes = 0;
  for (SettingOp setting : map.getOps<SettingOp>())
    if (std::optional<Axis> axis =
            symbolizeAxis(stringifySetting(setting.getKind())))
      axes |= axisBit(*axis);
  return axes;
}

/// Whether `value` is a sum of positive multiples of settings, and so is zero
/// on the first rank alone.
static bool isRankIndex(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::AddIOp>(op))
    return llvm::all_of(op->getOperands(), isRankIndex);
  APInt factor;
  if (isa_and_nonnull<arith::MulIOp>(op))
    return isRankIndex(op->getOperand(0)) &&
           matchPattern(op->getOperand(1), m_ConstantInt(&factor)) &&
           factor.isStrictlyPositive();
  return isa_and_nonnull<SettingOp>(op);
}

static bool keepsFirstRank(MapOp map) {
  auto select = map.getYielded().getDefiningOp<arith::SelectOp>();
  if (!select || !matchPattern(select.getFalseValue(), m_AnyZeroFloat()))
    return false;
  auto compare = select.getCondition().getDefiningOp<arith::CmpIOp>();
  return compare && compare.getPredicate() == arith::CmpIPredicate::eq &&
         isRankIndex(compare.getLhs()) &&
         matchPattern(compare.getRhs(), m_Zero());
}

/// Corrects `result`, which was inferred as if `map` read no coordinate.
static LogicalResult applyCoordinates(Operation *launch, MapOp map,
                                      const Ranks &ranks, Contents &result) {
  AxisSet axes = result.isZero ? 0 : getCoordinates(map);
  if (axes & axisBit(Axis::Pipeline))
    result.stages.reset();
  for (Axis axis : ranks.getAxes(axes)) {
    Readings &readings = result[axis];
    if (!readings.same) {
      if (keepsFirstRank(map) || readings.isOnlyPartial())
        return refuseOperands(launch, "a choice by rank", axis, readings);
      continue;
    }
    if (keepsFirstRank(map)) {
      readings = {.partialSum = true};
    } else {
      RankedTensorType type = map.getType();
      readings = type.getRank() > 1 ? ranks.getSplit(axis, Readings::kAnywhere)
                                    : ranks.getSplit(axis, /*before=*/1,
                                                     type.getNumElements());
      readings.shifted = !isFloatTensor(map);
    }
    readings.origin = launch;
  }
  return success();
}

static FailureOr<Contents> inferOp(Operation *launch, Operation *op,
                                   const Ranks &ranks,
                                   ArrayRef<Contents> operands) {
  if (isa<ReshapeOp>(op))
    return operands.front();
  // Its rule describes a shard that has yet to be shifted.
  if (isa<IotaOp>(op))
    return ranks.getConstant();
  auto shardable = dyn_cast<ShardableOp>(op);
  if (!shardable || op->getNumResults() != 1)
    return LogicalResult(
        op->emitOpError("is in a kernel, which holds only primitives"));

  // A maximum may take the same term on every rank, like any other operand.
  bool addsToLast = getTiedOperand(op->getResult(0)) && !isa<ScatterMaxOp>(op);
  ArrayRef<Contents> terms = operands.drop_back(addsToLast);
  auto results = getRule(shardable, terms.size()).apply(launch, ranks, terms);
  if (failed(results))
    return failure();
  Contents &result = results->front();
  if (addsToLast)
    return ranks.combine(launch, operands.back(), result);
  if (auto map = dyn_cast<MapOp>(op);
      map && failed(applyCoordinates(launch, map, ranks, result)))
    return failure();
  return result;
}

FailureOr<SmallVector<Contents>> oslo::inferKernel(Operation *op, Block &body,
                                                   const Ranks &ranks,
                                                   ArrayRef<Contents> inputs) {
  DenseMap<Value, Contents> known;
  auto set = [&](ValueRange values, ArrayRef<Contents> contents) {
    for (auto [value, found] : llvm::zip_equal(values, contents))
      known[value] = found;
  };
  auto getOperands = [&](Operation &user) {
    return llvm::map_to_vector(user.getOperands(),
                               [&](Value value) { return known.at(value); });
  };
  set(body.getArguments(), inputs);
  for (Operation &inner : body.without_terminator()) {
    if (auto part = dyn_cast<FusionOp>(inner)) {
      auto results =
          inferKernel(op, *part.getBody(), ranks, getOperands(inner));
      if (failed(results))
        return failure();
      set(part.getResults(), *results);
      continue;
    }
    FailureOr<Contents> result = inferOp(op, &inner, ranks, getOperands(inner));
    if (failed(result))
      return failure();
    set(inner.getResults(), *result);
  }
  return getOperands(body.back());
}

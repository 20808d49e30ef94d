//===- Kernels.cpp - Shardings through generated kernels ------------------===//

#include "dialects/oslo/OsloOps.h"
#include "passes/check/Claims.h"
#include "passes/check/Rule.h"
#include "passes/check/Tiles.h"
#include "passes/check/Visits.h"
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

/// Windows slide over a tile and its halos as over a whole image.
static void splitWindows(Rule &rule, int firstFactor) {
  for (auto [dim, factor] : llvm::enumerate(rule.results.front().factors)) {
    if (factor != ShardingRule::kWhole)
      continue;
    factor = firstFactor + int(dim);
    rule.limits[factor] = kTileAxes;
    for (Rule::Tensor &operand : rule.operands)
      operand.factors[dim] = factor;
  }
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
  if (isa<PoolOp, UnpoolOp>(op))
    splitWindows(rule, int(declared.factors.size()));
  rule.keepsElements = isa<MapOp, SliceOp, PadOp, ConcatOp, GatherOp>(op);
  rule.picks = isa<SliceOp, ConcatOp>(op);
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

namespace {
/// What the body of a map knows of where it runs.
struct Coordinates {
  AxisSet own = 0;
  /// Those under which it computes the number of its block.
  SmallVector<Deal> visitors;
};
} // namespace

static Coordinates getCoordinates(MapOp map, Deals &deals) {
  Coordinates found;
  if (map.getOps<SettingOp>().empty())
    return found;
  SetVector<Value> scalars;
  scalars.insert(map.getYielded());
  for (size_t next = 0; next < scalars.size(); ++next) {
    Operation *op = scalars[next].getDefiningOp();
    if (std::optional<Deal> deal = deals.evaluate(scalars[next])) {
      if (deals.isOwn(*deal))
        found.own |= deals.getAxes(*deal);
      else
        found.visitors.push_back(*deal);
    } else if (auto setting = dyn_cast_if_present<SettingOp>(op)) {
      if (std::optional<Axis> axis =
              symbolizeAxis(stringifySetting(setting.getKind())))
        found.own |= axisBit(*axis);
    } else if (op) {
      scalars.insert_range(op->getOperands());
    }
  }
  return found;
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

/// Corrects `readings`, which were inferred as if `map` read no coordinate.
static LogicalResult applyCoordinate(Operation *launch, MapOp map,
                                     const Ranks &ranks, Axis axis,
                                     Readings &readings) {
  if (!readings.same) {
    if (keepsFirstRank(map) || readings.isOnlyPartial())
      return refuseOperands(launch, "a choice by rank", axis, readings);
    return success();
  }
  if (keepsFirstRank(map)) {
    readings = {.partialSum = true};
  } else {
    RankedTensorType type = map.getType();
    readings = type.getRank() > 1
                   ? ranks.getSplit(axis, Readings::kAnywhere)
                   : ranks.getSplit(axis, /*before=*/1, type.getNumElements());
    readings.shifted = !isFloatTensor(map);
  }
  readings.origin = launch;
  return success();
}

static LogicalResult applyCoordinates(Operation *launch, MapOp map,
                                      const Ranks &ranks, Contents &result) {
  if (result.isZero)
    return success();
  Coordinates coordinates = getCoordinates(map, ranks.deals);
  if (coordinates.own & axisBit(Axis::Pipeline))
    result.stages.reset();
  for (Axis axis : ranks.getAxes(coordinates.own))
    if (failed(applyCoordinate(launch, map, ranks, axis, result[axis])))
      return failure();
  for (Deal deal : coordinates.visitors) {
    Readings readings = result.getVisitor(deal);
    if (failed(
            applyCoordinate(launch, map, ranks, ranks.getHome(deal), readings)))
      return failure();
    result.setVisitor(deal, readings);
  }
  return success();
}

/// A term that is scattered to the place of its block stays that term.
static void placeTerm(const Ranks &ranks, const Contents &updates,
                      Contents &positions) {
  if (updates.terms.list.empty())
    return;
  Contents placed = positions;
  if (takeReadings(ranks, placed, updates.terms.list.front().deal).split)
    positions = std::move(placed);
}

static LogicalResult checkPooling(Operation *launch, Operation *op,
                                  const Ranks &ranks,
                                  ArrayRef<Contents> operands) {
  if (auto pool = dyn_cast<PoolOp>(op))
    return checkHalos(
        launch, ranks, operands.front(), pool.getInput().getType().getShape(),
        getWindows(pool, pool.getTaps()),
        pool.getType().getShape().take_back(pool.getTaps().size()));
  auto unpool = dyn_cast<UnpoolOp>(op);
  return success(
      !unpool || llvm::all_of(operands, [&](const Contents &operand) {
        return succeeded(checkHalos(launch, ranks, operand,
                                    unpool.getInput().getType().getShape(),
                                    getWindows(unpool, unpool.getTaps())));
      }));
}

static FailureOr<Contents> applyRule(Operation *launch, ShardableOp op,
                                     const Ranks &ranks,
                                     SmallVector<Contents> operands) {
  Rule rule = getRule(op, operands.size());
  if (isa<GatherOp>(op))
    rule.picksOwn = getAxesPickedWithin(ranks, operands[1]);
  if (isa<ScatterAddOp>(op))
    placeTerm(ranks, operands[0], operands[1]);
  if (failed(checkPooling(launch, op, ranks, operands)))
    return failure();
  if (auto slice = dyn_cast<SliceOp>(*op); slice && op->hasAttr(kPanelAttr)) {
    if (operands[0].panel)
      return refusePanel(launch, operands[0].panel, "cuts a panel of");
    operands[0].panel = {slice.getStart(),
                         slice.getStart() +
                             slice.getType().getDimSize(slice.getDim()),
                         rule.operands[0].shape[slice.getDim()]};
  }
  auto results = rule.apply(launch, ranks, operands);
  if (failed(results))
    return failure();
  if (auto claim = op->getAttrOfType<AxesAttr>(kThinBroadcastAttr))
    for (Axis axis : ranks.getAxes(claim.getValue()))
      if (Readings &readings = results->front()[axis]; readings.same)
        readings.allow(Readings::getThin());
  if (op->hasAttr(kByParameterAttr))
    for (Axis axis : ranks.getAxes())
      if (Readings &readings = results->front()[axis]; readings.same)
        readings.allow({.split = Readings::kAnywhere});
  if (auto concat = dyn_cast<ConcatOp>(*op))
    joinHalos(concat, ranks, operands, results->front());
  if (auto map = dyn_cast<MapOp>(*op);
      map && failed(applyCoordinates(launch, map, ranks, results->front())))
    return failure();
  return results->front();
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
  FailureOr<Contents> result =
      applyRule(launch, shardable, ranks,
                llvm::to_vector(operands.drop_back(addsToLast)));
  if (failed(result) || !addsToLast)
    return result;
  return ranks.combine(launch, operands.back(), *result);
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

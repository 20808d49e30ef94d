//===- ShardBuilder.cpp - Builds one rank's part of a graph ---------------===//

#include "passes/partition/ShardBuilder.h"

#include "dialects/oslo/Samples.h"
#include "passes/check/Claims.h"

using namespace mlir;
using namespace oslo;

void ShardBuilder::define(Value global, Shard shard) {
  shards[global] = shard;
  if (observer)
    observer(global, shard.local, shard.layout);
}

bool ShardBuilder::canSplit(const OpSharding &choice, int factor,
                            AxisSet axes) const {
  if (factor == ShardingRule::kWhole)
    return false;
  axes |= choice.factorAxes[factor];
  if (!choice.rule.factors[factor].onlyEven)
    return true;
  auto areEven = [&](ValueRange values, ArrayRef<SmallVector<int>> dims) {
    for (auto [value, factors] : llvm::zip(values, dims))
      for (auto [extent, found] :
           llvm::zip_equal(getTensorType(value).getShape(), factors))
        if (found == factor && resharder.isPadded(extent, axes))
          return false;
    return true;
  };
  return choice.rule.factors[factor].extent % sharding.mesh.getSize(axes) ==
             0 &&
         areEven(choice.op->getOperands(), choice.rule.operands) &&
         areEven(choice.op->getResults(), choice.rule.results);
}

FailureOr<Value> ShardBuilder::buildOperand(const OpSharding &choice,
                                            OpOperand &operand) {
  unsigned index = operand.getOperandNumber();
  const ShardingRule &rule = choice.rule;
  ArrayRef<int> factors = rule.operands[index];
  LayoutAttr layout = choice.getOperandLayout(index);
  FailureOr<Value> given = getLocal(operand.get(), layout);
  if (failed(given))
    return failure();
  Value local = *given;

  if (auto positions = rule.positions; positions && !positions->inResult &&
                                       positions->tensor == index &&
                                       choice.getAxes(positions->factor)) {
    AxisSet axes = choice.getAxes(positions->factor);
    // A ghost batch would look up the other samples, and find zeros.
    if (sharding.ghostBatches && (axes & axisBit(Axis::Microbatch)))
      return failure();
    local = resharder.shift(local, rule.factors[positions->factor].extent, axes,
                            -1);
    if (observer)
      observer(operand.get(), local, layout);
    return local;
  }

  bool sums = rule.reduction == Reduction::Sum;
  if (!isFloatTensor(local))
    return local;
  for (auto [dim, factor] : llvm::enumerate(factors)) {
    AxisSet axes = choice.getAxes(factor);
    int64_t extent = getTensorType(operand.get()).getDimSize(dim);
    if (!resharder.isPadded(extent, axes) || !choice.isReduced(factor))
      continue;
    if (sums && zeroedDims.lookup(local) & (1U << dim))
      continue;
    Value filled = resharder.fillPadding(local, int64_t(dim), extent, axes,
                                         sums ? 0 : -INFINITY);
    if (sums) {
      // Later uses take it too, so that only one of the two is ever stored.
      unsigned dims = zeroedDims.lookup(local) | (1U << dim);
      zeroedDims[filled] = dims;
      resharded[{operand.get(), layout}] = filled;
    }
    if (observer)
      observer(operand.get(), filled, layout);
    local = filled;
  }
  return local;
}

FailureOr<SmallVector<Value>>
ShardBuilder::buildOperands(const OpSharding &choice) {
  SmallVector<Value> operands;
  for (OpOperand &operand : choice.op->getOpOperands()) {
    FailureOr<Value> local = buildOperand(choice, operand);
    if (failed(local))
      return failure();
    operands.push_back(*local);
  }
  return operands;
}

FailureOr<Shards> ShardBuilder::build(const OpSharding &choice) {
  FailureOr<SmallVector<Value>> operands = buildOperands(choice);
  if (failed(operands))
    return failure();
  return buildOn(choice, *operands);
}

/// The axes of tiles that split a factor which only the result has, into single
/// elements.
static AxisSet getThinBroadcastAxes(const OpSharding &choice, MeshAttr mesh) {
  AxisSet thin = 0;
  for (auto [index, factor, axes] :
       llvm::enumerate(choice.rule.factors, choice.factorAxes))
    if (mesh.getShardExtent(factor.extent, axes) == 1 &&
        llvm::none_of(choice.rule.operands,
                      [at = int(index)](ArrayRef<int> factors) {
                        return llvm::is_contained(factors, at);
                      }))
      thin |= axes & kTileAxes;
  return thin;
}

Shards ShardBuilder::buildOn(const OpSharding &choice, ValueRange operands) {
  Operation *op = b.clone(*choice.op.operator->());
  op->setOperands(operands);
  op->removeDiscardableAttr(kSampleNumbersAttr);
  for (auto [factor, axes] :
       llvm::zip_equal(choice.rule.factors, choice.factorAxes))
    if (factor.onlyEven &&
        sharding.mesh.getShardExtent(factor.extent, axes) == 1)
      thinAxes |= axes;
  if (AxisSet axes = getThinBroadcastAxes(choice, sharding.mesh);
      axes && isa<MapOp>(op))
    op->setAttr(kThinBroadcastAttr, AxesAttr::get(b.getContext(), axes));

  Shards results;
  for (OpResult result : op->getResults()) {
    LayoutAttr layout = choice.getResultLayout(result.getResultNumber());
    result.setType(layout.getLocalType(result.getType(), sharding.mesh));
    results.push_back({result, layout});
  }
  if (auto positions = choice.rule.positions;
      positions && positions->inResult) {
    Value &local = results[positions->tensor].local;
    local =
        resharder.shift(local, choice.rule.factors[positions->factor].extent,
                        choice.getAxes(positions->factor), 1);
  }
  return results;
}

/// A constant is built anew in each layout that it is wanted in.
FailureOr<Shard> ShardBuilder::buildConstant(OpResult value,
                                             LayoutAttr layout) {
  OpSharding choice(cast<ShardableOp>(value.getOwner()));
  for (auto [factor, axes] : llvm::zip_equal(
           choice.rule.results[value.getResultNumber()], layout.getSplits()))
    if (canSplit(choice, factor, axes))
      choice.factorAxes[factor] = axes;
  FailureOr<Shards> results = build(choice);
  if (failed(results))
    return failure();
  return (*results)[value.getResultNumber()];
}

FailureOr<Value> ShardBuilder::getLocal(Value value, LayoutAttr layout) {
  if (Value known = resharded.lookup({value, layout}))
    return known;
  FailureOr<Shard> shard = sharding.classes.isConstant(value)
                               ? buildConstant(cast<OpResult>(value), layout)
                               : shards.lookup(value);
  if (failed(shard))
    return failure();
  FailureOr<Value> local =
      resharder.reshard(*shard, getTensorType(value).getShape(), layout);
  if (failed(local))
    return failure();
  if (observer)
    observer(value, *local, layout);
  // Later uses start from the sum, so that it is taken only once.
  if (shard->layout.getPartialSum() & ~layout.getPartialSum() & ~kBatchAxes)
    shards[value] = {*local, layout};
  return resharded[{value, layout}] = *local;
}

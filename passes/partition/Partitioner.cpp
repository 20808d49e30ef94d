//===- Partitioner.cpp - From a global graph to one rank's ----------------===//
//
// Op by op: choose the axes of each factor, reshard the operands to match, and
// run the same op on the shards, unless a strategy knows better. A partial sum
// is left as it is until an op needs its value, so several can share one
// collective.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/Partitioner.h"

#include "dialects/oslo/Source.h"
#include "passes/autodiff/Expand.h"
#include "passes/autodiff/Tallies.h"
#include "passes/check/Claims.h"
#include "passes/partition/Choice.h"
#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

static FailureOr<Shards> partitionOp(ShardableOp op, ShardBuilder &builder) {
  OpSharding choice = chooseSharding(op, builder);
  for (auto strategy : {routeTokens, splitAttention, exchangeHalos,
                        transformTiles, loopProduct, lookUpInPlace})
    if (Attempt results = strategy(builder, choice))
      return *results;
  moveTileAxes(choice, builder);
  return builder.build(choice);
}

LayoutAttr oslo::getPortLayout(CallOp call, const Sharding &sharding,
                               const Port &port, bool isResult) {
  if (port.kind == PortKind::Output)
    return sharding.getLayout(port.value);
  Value outer = getOuterValue(call, port);
  if (!outer)
    return LayoutAttr::get(
        call.getContext(),
        SmallVector<AxisSet>(getTensorType(port.value).getRank()),
        isResult ? sharding.getSummedAxes() : 0, 0);
  if (port.kind == PortKind::Operand || port.kind == PortKind::Result)
    return sharding.getLayout(outer);
  return sharding.getGradLayout(outer);
}

/// A scatter along a tensor axis that leaves one element also hides the other
/// axes of that dimension.
static void noteThinSplits(Shard shard, ShardBuilder &builder) {
  for (auto [extent, axes] : llvm::zip_equal(
           getTensorType(shard.local).getShape(), shard.layout.getSplits()))
    if (extent == 1 && (axes & kTensorAxes) && !llvm::has_single_bit(axes))
      builder.thinAxes |= axes;
}

static void claimThinSplits(func::FuncOp local, const ShardBuilder &builder) {
  AxisSet thinAxes = builder.thinAxes;
  for (CollectiveOp op : local.getOps<CollectiveOp>())
    if (op.getKind() == Collective::ReduceScatter &&
        op.getType().getDimSize(op.getDim()) == 1)
      thinAxes |= op.getAxes().getValue();
  if (AxisSet axes = builder.sharding.mesh.getActive(thinAxes))
    local->setAttr(kThinSplitsAttr, AxesAttr::get(local.getContext(), axes));
}

static llvm::Error mixesSamples(Operation *op) {
  return llvm::createStringError(describeSource(op) +
                                 " needs all samples of the batch at once, "
                                 "which rules out micro-batches");
}

llvm::Expected<OwningOpRef<func::FuncOp>>
oslo::partitionGraph(CallOp call, const Sharding &sharding,
                     ShardObserver observer) {
  func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
  OwningOpRef<func::FuncOp> local =
      createFunction(graph.getLoc(), graph.getName());
  ShardBuilder builder(call.getLoc(), sharding);
  builder.observer = observer;
  builder.b.setInsertionPointToEnd(&local->front());

  // A tally that covers one micro-batch needs no port, and is read at once.
  bool keepsTallies = sharding.mesh.getMb() > 1 && !sharding.ghostBatches;
  auto isLeftOut = [&](const Port &port) {
    return isTally(port) && !keepsTallies;
  };
  DenseMap<Value, SmallVector<Value>> readers;
  for (Port port : getArguments(graph)) {
    if (isLeftOut(port)) {
      for (const Port &tally : getTallies(graph))
        if (tally.index == port.index)
          readers[tally.value].push_back(port.value);
      continue;
    }
    port.layout = getPortLayout(call, sharding, port, /*isResult=*/false);
    Type type = port.layout.getLocalType(port.value.getType(), sharding.mesh);
    Value argument = addArgument(*local, port, type).value;
    builder.define(port.value, {argument, port.layout});
    if (port.kind == PortKind::Operand &&
        call.getOperand(port.index).getDefiningOp<ParameterOp>())
      builder.noteZeroPadding(argument);
  }

  for (ShardableOp op : graph.getOps<ShardableOp>()) {
    if (sharding.classes.isConstant(op->getResult(0)))
      continue;
    builder.b.setLoc(op.getLoc());
    FailureOr<Shards> results = partitionOp(op, builder);
    if (failed(results))
      return mixesSamples(op);
    for (auto [result, shard] : llvm::zip_equal(op->getResults(), *results)) {
      builder.define(result, shard);
      for (Value reader : readers.lookup(result))
        builder.define(reader, shard);
      noteThinSplits(shard, builder);
    }
  }

  SmallVector<Port> results = getResults(graph);
  llvm::erase_if(results, isLeftOut);
  for (Port &port : results) {
    port.layout = getPortLayout(call, sharding, port, /*isResult=*/true);
    FailureOr<Value> value = builder.getLocal(port.value, port.layout);
    if (failed(value))
      return mixesSamples(
          port.value.getDefiningOp() ? port.value.getDefiningOp() : call);
    port.value = *value;
    noteThinSplits({*value, port.layout}, builder);
  }
  setResults(*local, results);
  // A strategy may look through ops that were built already.
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(local->front())))
    if (isOpTriviallyDead(&op))
      op.erase();
  expandTransforms(*local);
  claimThinSplits(*local, builder);
  return local;
}

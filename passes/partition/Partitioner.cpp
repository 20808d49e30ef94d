//===- Partitioner.cpp - From a global graph to one rank's ----------------===//
//
// Op by op: choose the axes of each factor, reshard the operands to match, and
// run the same op on the shards. A partial sum is left as it is until an op
// needs its value, so several can share one collective.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/Partitioner.h"

#include "dialects/oslo/Samples.h"
#include "dialects/oslo/Source.h"
#include "passes/check/Claims.h"
#include "passes/partition/Resharder.h"

using namespace mlir;
using namespace oslo;

namespace {
/// How one op runs on the mesh.
struct OpSharding {
  explicit OpSharding(ShardableOp op)
      : op(op), rule(op.getShardingRule()), factorAxes(rule.factors.size()),
        partialOperands(op->getNumOperands()) {}

  AxisSet getAxes(int factor) const {
    return factor == ShardingRule::kWhole ? 0 : factorAxes[factor];
  }

  LayoutAttr getLayout(ArrayRef<int> factors, AxisSet sum, AxisSet max) const {
    auto splits = llvm::map_to_vector(
        factors, [&](int factor) { return getAxes(factor); });
    return LayoutAttr::get(op->getContext(), splits, sum, max);
  }

  LayoutAttr getResultLayout(unsigned result) const {
    AxisSet reduced = 0;
    for (auto [factor, axes] : llvm::enumerate(factorAxes))
      if (!llvm::is_contained(rule.results[result], int(factor)))
        reduced |= axes;
    AxisSet passed = 0;
    for (AxisSet axes : partialOperands)
      passed |= axes;
    bool sums = rule.reduction == Reduction::Sum;
    return getLayout(rule.results[result], passed | (sums ? reduced : 0),
                     sums ? 0 : reduced);
  }

  bool isReduced(int factor) const {
    return llvm::any_of(rule.results, [&](ArrayRef<int> factors) {
      return !llvm::is_contained(factors, factor);
    });
  }

  ShardableOp op;
  ShardingRule rule;
  SmallVector<AxisSet> factorAxes;
  /// The axes along which each operand goes in as a partial sum.
  SmallVector<AxisSet> partialOperands;
};

class Partitioner {
public:
  Partitioner(CallOp call, const Sharding &sharding)
      : call(call), sharding(sharding), classes(sharding.classes),
        b(call.getLoc(), call.getContext()),
        resharder(b, sharding.mesh, sharding.ghostBatches) {}

  llvm::Expected<OwningOpRef<func::FuncOp>> run();

private:
  OpSharding choose(ShardableOp op);
  bool canSplit(const OpSharding &choice, int factor, AxisSet axes);
  int64_t getBytesSplitOn(const OpSharding &choice, int factor, AxisSet axes);
  std::optional<int> findFactor(const OpSharding &choice, DimClass dimClass,
                                AxisSet axes);
  bool split(OpSharding &choice, DimClass dimClass, AxisSet axes);
  bool passPartialSums(OpSharding &choice, Axis axis);
  void splitSequence(OpSharding &choice);

  FailureOr<SmallVector<Shard>> build(const OpSharding &choice);
  FailureOr<Value> buildOperand(const OpSharding &choice, OpOperand &operand);
  FailureOr<Shard> buildConstant(OpResult value, LayoutAttr layout);
  FailureOr<Value> getLocal(Value value, LayoutAttr layout);
  LayoutAttr getPortLayout(const Port &port, bool isResult);
  void claimThinSplits(func::FuncOp local);

  CallOp call;
  const Sharding &sharding;
  const DimClasses &classes;
  TensorBuilder b;
  Resharder resharder;
  /// Each value as it is produced, and in the other layouts that it is used in.
  DenseMap<Value, Shard> shards;
  DenseMap<std::pair<Value, Attribute>, Value> resharded;
  /// A bit for each dimension of a shard whose padding is known to be zero, as
  /// that of a parameter always is.
  DenseMap<Value, unsigned> zeroedDims;
  /// Along which a reshape takes or gives shards of extent 1.
  AxisSet thinAxes = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

bool Partitioner::canSplit(const OpSharding &choice, int factor, AxisSet axes) {
  if (factor == ShardingRule::kWhole || choice.factorAxes[factor])
    return false;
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

int64_t Partitioner::getBytesSplitOn(const OpSharding &choice, int factor,
                                     AxisSet axes) {
  int64_t bytes = 0;
  for (auto [operand, factors] :
       llvm::zip_equal(choice.op->getOperands(), choice.rule.operands))
    if (LayoutAttr layout = shards.lookup(operand).layout)
      for (auto [found, split] : llvm::zip_equal(factors, layout.getSplits()))
        if (found == factor && split == axes)
          bytes += getByteSize(operand.getType());
  return bytes;
}

/// Of several factors in one class, takes the one that moves the least data.
std::optional<int> Partitioner::findFactor(const OpSharding &choice,
                                           DimClass dimClass, AxisSet axes) {
  std::optional<int> best;
  auto visit = [&](ValueRange values, ArrayRef<SmallVector<int>> dims) {
    for (auto [value, factors] : llvm::zip_equal(values, dims))
      for (auto [found, factor] : llvm::zip(classes.get(value), factors))
        if (found == dimClass && canSplit(choice, factor, axes) &&
            (!best || getBytesSplitOn(choice, factor, axes) >
                          getBytesSplitOn(choice, *best, axes)))
          best = factor;
  };
  visit(choice.op->getOperands(), choice.rule.operands);
  visit(choice.op->getResults(), choice.rule.results);
  return best;
}

bool Partitioner::split(OpSharding &choice, DimClass dimClass, AxisSet axes) {
  std::optional<int> factor = findFactor(choice, dimClass, axes);
  if (factor)
    choice.factorAxes[*factor] = axes;
  return factor.has_value();
}

bool Partitioner::passPartialSums(OpSharding &choice, Axis axis) {
  ShardableOp op = choice.op;
  SmallVector<bool> marked;
  bool savesTraffic = true;
  // A weight's gradient ends in f32 anyway, but an activation's need not.
  auto measure = [&, isActivation =
                         llvm::is_contained(classes.get(op->getResult(0)),
                                            classes.getBatch())](Value value) {
    return isActivation ? getByteSize(value.getType())
                        : getTensorType(value).getNumElements();
  };
  for (Value operand : op->getOperands()) {
    LayoutAttr layout = shards.lookup(operand).layout;
    marked.push_back(layout && (layout.getPartialSum() & axisBit(axis)));
    if (marked.back())
      savesTraffic &=
          operand.hasOneUse() && measure(op->getResult(0)) <= measure(operand);
  }
  if (!llvm::is_contained(marked, true))
    return false;

  // Sums over the batch should wait for the end of the step at any price, so a
  // replicated term beside them becomes a partial sum too.
  bool overBatch = axisBit(axis) & kBatchAxes;
  if (overBatch && !op.isLinearIn(marked))
    marked = llvm::map_to_vector(op->getOperands(), isFloatTensor);
  if (!(overBatch || savesTraffic) || !op.isLinearIn(marked))
    return false;
  for (auto [isMarked, axes] : llvm::zip_equal(marked, choice.partialOperands))
    axes |= isMarked ? axisBit(axis) : 0;
  return true;
}

/// The sequence is split where it already is, and in ops as large as an edge.
/// Smaller ones, such as those on the statistics of a split vocabulary, would
/// only add collectives.
void Partitioner::splitSequence(OpSharding &choice) {
  AxisSet axis = sharding.getTensorAxis();
  std::optional<DimClass> sequence = classes.getSequence();
  std::optional<int> factor =
      sequence ? findFactor(choice, *sequence, axis) : std::nullopt;
  if (!factor)
    return;
  SmallVector<DimClass> result = classes.get(choice.op->getResult(0));
  auto covers = [&](ArrayRef<DimClass> edge) {
    return llvm::all_of(edge, [&](DimClass dimClass) {
      return llvm::is_contained(result, dimClass);
    });
  };
  if (getBytesSplitOn(choice, *factor, axis) > 0 ||
      llvm::any_of(classes.getEdges(), covers))
    choice.factorAxes[*factor] = axis;
}

OpSharding Partitioner::choose(ShardableOp op) {
  OpSharding choice(op);
  if (AxisSet axes = sharding.getBatchAxes();
      axes && !split(choice, classes.getBatch(), axes))
    for (Axis axis : listAxes(axes))
      passPartialSums(choice, axis);

  AxisSet axis = sharding.getTensorAxis();
  if (!axis)
    return choice;
  for (DimClass dimClass : sharding.splits)
    if (split(choice, dimClass, axis))
      return choice;
  if (!passPartialSums(choice, Axis::Tensor) && sharding.sequenceParallel)
    splitSequence(choice);
  return choice;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

FailureOr<Value> Partitioner::buildOperand(const OpSharding &choice,
                                           OpOperand &operand) {
  unsigned index = operand.getOperandNumber();
  const ShardingRule &rule = choice.rule;
  ArrayRef<int> factors = rule.operands[index];
  LayoutAttr layout =
      choice.getLayout(factors, choice.partialOperands[index], 0);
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
    return resharder.shift(local, rule.factors[positions->factor].extent, axes,
                           -1);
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
    local = filled;
  }
  return local;
}

FailureOr<SmallVector<Shard>> Partitioner::build(const OpSharding &choice) {
  SmallVector<Value> operands;
  for (OpOperand &operand : choice.op->getOpOperands()) {
    FailureOr<Value> local = buildOperand(choice, operand);
    if (failed(local))
      return failure();
    operands.push_back(*local);
  }
  Operation *op = b.clone(*choice.op.operator->());
  op->setOperands(operands);
  op->removeDiscardableAttr(kSampleNumbersAttr);
  for (auto [factor, axes] :
       llvm::zip_equal(choice.rule.factors, choice.factorAxes))
    if (factor.onlyEven &&
        sharding.mesh.getShardExtent(factor.extent, axes) == 1)
      thinAxes |= axes;

  SmallVector<Shard> results;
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
FailureOr<Shard> Partitioner::buildConstant(OpResult value, LayoutAttr layout) {
  OpSharding choice(cast<ShardableOp>(value.getOwner()));
  for (auto [factor, axes] : llvm::zip_equal(
           choice.rule.results[value.getResultNumber()], layout.getSplits()))
    if (canSplit(choice, factor, axes))
      choice.factorAxes[factor] = axes;
  FailureOr<SmallVector<Shard>> results = build(choice);
  if (failed(results))
    return failure();
  return (*results)[value.getResultNumber()];
}

FailureOr<Value> Partitioner::getLocal(Value value, LayoutAttr layout) {
  if (Value known = resharded.lookup({value, layout}))
    return known;
  FailureOr<Shard> shard = classes.isConstant(value)
                               ? buildConstant(cast<OpResult>(value), layout)
                               : shards.lookup(value);
  if (failed(shard))
    return failure();
  FailureOr<Value> local =
      resharder.reshard(*shard, getTensorType(value).getShape(), layout);
  if (failed(local))
    return failure();
  // Later uses start from the sum, so that it is taken only once.
  if (shard->layout.getPartialSum() & ~layout.getPartialSum() &
      sharding.getTensorAxis())
    shards[value] = {*local, layout};
  return resharded[{value, layout}] = *local;
}

LayoutAttr Partitioner::getPortLayout(const Port &port, bool isResult) {
  Value outer = getOuterValue(call, port);
  if (!outer)
    return LayoutAttr::get(call.getContext(), {},
                           isResult ? sharding.getBatchAxes() : 0, 0);
  if (port.kind == PortKind::Operand || port.kind == PortKind::Result)
    return sharding.getLayout(outer);
  return sharding.getGradLayout(outer);
}

void Partitioner::claimThinSplits(func::FuncOp local) {
  for (CollectiveOp op : local.getOps<CollectiveOp>())
    if (op.getKind() == Collective::ReduceScatter &&
        op.getType().getDimSize(op.getDim()) == 1)
      thinAxes |= op.getAxes().getValue();
  if (AxisSet axes = sharding.mesh.getActive(thinAxes))
    local->setAttr(kThinSplitsAttr, AxesAttr::get(b.getContext(), axes));
}

static llvm::Error mixesSamples(Operation *op) {
  return llvm::createStringError(describeSource(op) +
                                 " needs all samples of the batch at once, "
                                 "which rules out micro-batches");
}

llvm::Expected<OwningOpRef<func::FuncOp>> Partitioner::run() {
  func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
  OwningOpRef<func::FuncOp> local =
      createFunction(graph.getLoc(), graph.getName());
  b.setInsertionPointToEnd(&local->front());

  for (Port port : getArguments(graph)) {
    port.layout = getPortLayout(port, /*isResult=*/false);
    Type type = port.layout.getLocalType(port.value.getType(), sharding.mesh);
    Value argument = addArgument(*local, port, type).value;
    shards[port.value] = {argument, port.layout};
    if (port.kind == PortKind::Operand &&
        call.getOperand(port.index).getDefiningOp<ParameterOp>())
      zeroedDims[argument] = ~0U;
  }

  for (ShardableOp op : graph.getOps<ShardableOp>()) {
    if (classes.isConstant(op->getResult(0)))
      continue;
    b.setLoc(op.getLoc());
    FailureOr<SmallVector<Shard>> results = build(choose(op));
    if (failed(results))
      return mixesSamples(op);
    for (auto [result, shard] : llvm::zip_equal(op->getResults(), *results))
      shards[result] = shard;
  }

  SmallVector<Port> results = getResults(graph);
  for (Port &port : results) {
    port.layout = getPortLayout(port, /*isResult=*/true);
    FailureOr<Value> value = getLocal(port.value, port.layout);
    if (failed(value))
      return mixesSamples(
          port.value.getDefiningOp() ? port.value.getDefiningOp() : call);
    port.value = *value;
  }
  setResults(*local, results);
  claimThinSplits(*local);
  return local;
}

llvm::Expected<OwningOpRef<func::FuncOp>>
oslo::partitionGraph(CallOp call, const Sharding &sharding) {
  return Partitioner(call, sharding).run();
}

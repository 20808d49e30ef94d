//===- Context.cpp - What context parallelism splits ----------------------===//

#include "passes/partition/Assignments.h"

using namespace mlir;
using namespace oslo;

namespace {
/// Sorts the classes along which a sample is long.
struct Lengths {
  Lengths(ModelOp model, const DimClasses &classes);

  void addLookup(CallOp call, ShardableOp op);

  const DimClasses &classes;
  /// Those of tokens and of a graph's edges.
  SetVector<DimClass> listed;
  /// The batch, what weights have, and a graph's nodes.
  DenseSet<DimClass> excluded;
  /// Those that some float with samples has.
  DenseSet<DimClass> ofActivations;
};
} // namespace

/// Whether integer inputs alone decide `value`.
static bool isGiven(CallOp call, Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (isFloatTensor(sources[i]))
      return false;
    if (Operation *op = sources[i].getDefiningOp())
      sources.insert_range(op->getOperands());
    else if (call.getOperand(cast<BlockArgument>(sources[i]).getArgNumber())
                 .getDefiningOp<CallOp>())
      return false;
  }
  return true;
}

/// Positions that the data gives are tokens or edges. What they point at, a
/// vocabulary or nodes, stays whole, so sums into it are partial.
void Lengths::addLookup(CallOp call, ShardableOp op) {
  auto gather = dyn_cast<GatherOp>(*op);
  auto scatter = dyn_cast<ScatterOp>(*op);
  if (!gather && !scatter)
    return;
  Value positions = gather ? gather.getPositions() : scatter.getPositions();
  SmallVector<DimClass> along = classes.get(positions);
  llvm::erase_if(along, [&](DimClass dimClass) {
    return dimClass == classes.getBatch() || classes.getExtent(dimClass) == 1;
  });
  if (along.empty() || !isGiven(call, positions))
    return;
  listed.insert_range(along);
  SmallVector<DimClass> table =
      classes.get(gather ? Value(gather.getTable()) : op->getResult(0));
  if (table.empty())
    return;
  DimClass rows = table[gather ? gather.getDim() : scatter.getDim()];
  if (!llvm::is_contained(along, rows))
    excluded.insert(rows);
}

Lengths::Lengths(ModelOp model, const DimClasses &classes) : classes(classes) {
  excluded.insert(classes.getBatch());
  for (CallOp call : getDistinctCalls(model)) {
    for (ParameterOp weight : classes.getWeights(call))
      excluded.insert_range(classes.get(weight));
    for (ShardableOp op :
         getFunction(getSegment(call), Phase::Graph).getOps<ShardableOp>()) {
      addLookup(call, op);
      SmallVector<DimClass> result = classes.get(op->getResult(0));
      if (isFloatTensor(op->getResult(0)) &&
          llvm::is_contained(result, classes.getBatch()))
        ofActivations.insert_range(result);
    }
  }
  for (ArrayRef<DimClass> edge : classes.getEdges())
    listed.insert_range(edge);
}

SmallVector<DimClass> oslo::findLengths(ModelOp model,
                                        const DimClasses &classes) {
  Lengths lengths(model, classes);
  auto isLength = [&](DimClass dimClass) {
    return !lengths.excluded.contains(dimClass) &&
           lengths.ofActivations.contains(dimClass) &&
           classes.getExtent(dimClass) > 1;
  };
  auto longest = llvm::filter_to_vector(lengths.listed.getArrayRef(), isLength);
  llvm::sort(longest, [&](DimClass a, DimClass b) {
    return std::pair(-classes.getExtent(a), a) <
           std::pair(-classes.getExtent(b), b);
  });
  SetVector<DimClass> split;
  for (DimClass length : longest)
    split.insert_range(
        llvm::make_filter_range(classes.getKin(length), isLength));
  return split.takeVector();
}

/// The rows of biases that are computed for all samples at once, such as from
/// relative positions. Whole, they would grow with the square of the sequence.
static SetVector<DimClass> findBiasRows(ModelOp model,
                                        const DimClasses &classes,
                                        ArrayRef<DimClass> lengths) {
  SetVector<DimClass> rows;
  auto add = [&](auto op, Value bias) {
    size_t dim = op.getBiasIndices().value_or("").find('q');
    if (bias && dim != StringRef::npos && !classes.isConstant(bias) &&
        llvm::is_contained(lengths, classes.get(op.getOutput())[1]))
      rows.insert(classes.get(bias)[dim]);
  };
  for (CallOp call : getDistinctCalls(model)) {
    func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
    for (AttentionOp op : graph.getOps<AttentionOp>())
      add(op, op.getBias());
    for (AttentionGradOp op : graph.getOps<AttentionGradOp>())
      add(op, op.getBiasGrad());
  }
  rows.set_subtract(lengths);
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    rows.set_subtract(classes.get(parameter));
  return rows;
}

llvm::Error oslo::assignContext(Sharding &sharding, ModelOp model) {
  if (sharding.mesh.getCp() == 1)
    return llvm::Error::success();
  SmallVector<DimClass> split = findLengths(model, sharding.classes);
  if (split.empty())
    return llvm::createStringError(
        "cp splits a sequence or the edges of a graph, but each dimension "
        "between this model's segments is the batch or belongs to a weight; "
        "drop cp");
  llvm::append_range(split, findBiasRows(model, sharding.classes, split));
  sharding.assignments.push_back({axisBit(Axis::Context), split});
  return llvm::Error::success();
}

//===- SampleDims.cpp - Where the samples lie in each tensor --------------===//

#include "passes/simplify/SampleDims.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

SampleDims::SampleDims(ModelOp model) : batch(model.getBatchSize()) {
  for (Operation &op : *model.getBody()) {
    if (op.getNumResults() == 0)
      continue;
    SmallVector<SampleDim> found;
    if (isa<InputOp>(op))
      found.emplace_back();
    for (OpOperand &use : op.getOpOperands())
      for (SampleDim from : get(use.get()))
        if (std::optional<SampleDim> to = follow(use, from);
            to && std::ranges::count(found, to->dim, &SampleDim::dim) == 0)
          found.push_back(*to);
    std::ranges::sort(found, {}, &SampleDim::dim);
    dims[op.getResult(0)] = found;
  }
}

/// The dimension of the result that shares a factor with `dim` of `use`.
static std::optional<int64_t> findInResult(OpOperand &use, int64_t dim) {
  Operation *op = use.getOwner();
  if (auto mean = dyn_cast<MeanOp>(op)) {
    Indices indices = mean.getParsedIndices();
    size_t at = indices.result.find(indices.operands.front()[dim]);
    return at == StringRef::npos ? std::nullopt : std::optional<int64_t>(at);
  }
  if (auto shardable = dyn_cast<ShardableOp>(op)) {
    ShardingRule rule = shardable.getShardingRule();
    int factor = rule.operands[use.getOperandNumber()][dim];
    ArrayRef<int> result = rule.results.front();
    if (factor == ShardingRule::kWhole || !llvm::is_contained(result, factor))
      return std::nullopt;
    return llvm::find(result, factor) - result.begin();
  }
  // The other composite ops keep the leading dimensions of their operands.
  if (dim >= getTensorType(op->getResult(0)).getRank())
    return std::nullopt;
  return dim;
}

std::optional<SampleDim> SampleDims::followReshape(ReshapeOp op,
                                                   SampleDim from) const {
  int64_t stride =
      from.inner *
      llvm::product_of(
          op.getInput().getType().getShape().drop_front(from.dim + 1));
  int64_t span = op.getType().getNumElements();
  for (auto [dim, extent] : llvm::enumerate(op.getType().getShape())) {
    int64_t rest = span / extent;
    if (span % (stride * batch) == 0 && stride % rest == 0)
      return SampleDim{int64_t(dim), stride / rest};
    span = rest;
  }
  return std::nullopt;
}

std::optional<SampleDim> SampleDims::follow(OpOperand &use,
                                            SampleDim from) const {
  Operation *op = use.getOwner();
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return followReshape(reshape, from);
  int64_t period = batch * from.inner;
  std::optional<int64_t> dim = from.dim;
  if (auto slice = dyn_cast<SliceOp>(op)) {
    if (slice.getDim() == from.dim && slice.getStart() % period != 0)
      return std::nullopt;
  } else if (!isa<ConcatOp>(op)) {
    dim = findInResult(use, from.dim);
  }
  if (!dim || getTensorType(op->getResult(0)).getDimSize(*dim) % period != 0)
    return std::nullopt;
  return SampleDim{*dim, from.inner};
}

/// Whether the model adds a multiple of each sample's number to `positions`, as
/// it does to keep the graphs of a flattened batch apart.
bool SampleDims::hasSampleOffsets(Value positions) const {
  llvm::SmallSetVector<Operation *, 8> sources;
  sources.insert(positions.getDefiningOp());
  for (size_t visited = 0; visited < sources.size(); ++visited)
    for (Value operand : sources[visited]->getOperands())
      if (!isFloatTensor(operand))
        sources.insert(operand.getDefiningOp());
  return !get(positions).empty() && llvm::any_of(sources, [&](Operation *op) {
    auto iota = dyn_cast<IotaOp>(op);
    return iota && iota.getType().getDimSize(0) == batch;
  });
}

SmallVector<SampleDim> SampleDims::getMixed(OpOperand &use) const {
  Operation *op = use.getOwner();
  return llvm::filter_to_vector(get(use.get()), [&](SampleDim sample) {
    if (isa<SoftmaxOp, CrossEntropyOp>(op))
      return use.getOperandNumber() == 0 &&
             sample.dim == getTensorType(use.get()).getRank() - 1;
    if (auto scatter = dyn_cast<ScatterOp>(op))
      return use.getOperandNumber() == 0 && !findInResult(use, sample.dim) &&
             !hasSampleOffsets(scatter.getPositions());
    return isa<ReduceOp, MeanOp, ContractOp>(op) &&
           !findInResult(use, sample.dim);
  });
}

bool SampleDims::seesPadding(OpOperand &use) const {
  Operation *op = use.getOwner();
  return llvm::any_of(get(use.get()), [&](SampleDim sample) {
    if (isa<NormOp>(op))
      return sample.dim == getTensorType(use.get()).getRank() - 1;
    if (auto cumsum = dyn_cast<CumsumOp>(op))
      return sample.dim == cumsum.getDim() && cumsum.getReverse();
    if (auto gather = dyn_cast<GatherOp>(op))
      return !follow(use, sample) && !hasSampleOffsets(gather.getPositions());
    return isa<SliceOp, PadOp, FourierOp, AttentionOp, ConvolutionOp, PoolOp>(
               op) &&
           !follow(use, sample);
  });
}

//===- Factors.cpp - The factors that reshapes reveal ---------------------===//

#include "passes/simplify/Factors.h"

using namespace mlir;
using namespace oslo;

/// Leaves room for a batch of one, and for stacking weights.
constexpr size_t kMaxFactors = 10;

Factors::Factors(ModelOp model) {
  unsigned count = 0;
  for (Operation &op : *model.getBody()) {
    for (Value result : op.getResults()) {
      firstIds[result] = count;
      ids.grow(count += getTensorType(result).getRank());
    }
    join(&op);
  }
  ids.compress();
  classes.resize(ids.getNumClasses());
  for (Operation &op : *model.getBody())
    keepWhole(&op);

  for (bool changed = true; std::exchange(changed, false);) {
    for (ReshapeOp op : model.getOps<ReshapeOp>()) {
      changed |= cutLike(op.getInput(), op);
      changed |= cutLike(op, op.getInput());
    }
    for (SliceOp op : model.getOps<SliceOp>())
      changed |= cutParts(op);
  }
  for (Operation &op : *model.getBody())
    for (Value result : op.getResults())
      limitRank(result);
}

SmallVector<int64_t> Factors::get(Value value, int64_t first,
                                  int64_t end) const {
  SmallVector<int64_t> factors;
  for (int64_t dim = first; dim < end; ++dim) {
    int64_t rest = getTensorType(value).getDimSize(dim);
    for (int64_t stride : llvm::reverse(classes[getClass(value, dim)].cuts))
      factors.push_back(std::exchange(rest, stride) / stride);
    if (rest > 1)
      factors.push_back(rest);
  }
  return factors;
}

/// Which dimensions run along together. Empty for an op that needs its tensors
/// in the shapes that they have.
static ShardingRule getSharedDims(Operation *op) {
  if (isa<MapOp, ContractOp, ReduceOp, SliceOp, PadOp, ConcatOp, FourierOp,
          GatherOp, ScatterOp>(op))
    return cast<ShardableOp>(op).getShardingRule();
  if (auto mean = dyn_cast<MeanOp>(op)) {
    Indices indices = mean.getParsedIndices();
    return ShardingRule::fromTerms(op, indices.operands, indices.result);
  }
  if (!isa<NormOp, SoftmaxOp, CrossEntropyOp, DropoutOp, StopGradientOp,
           CumsumOp>(op))
    return {};
  std::string text =
      Indices::ofRank(getTensorType(op->getOperand(0)).getRank());
  if (auto cumsum = dyn_cast<CumsumOp>(op))
    text[cumsum.getDim()] = '_';
  StringRef all = text;
  if (isa<CrossEntropyOp>(op))
    return ShardingRule::fromTerms(op, {all, all.drop_back()}, all.drop_back());
  return ShardingRule::fromTerms(op, all, all);
}

void Factors::join(Operation *op) {
  ShardingRule rule = getSharedDims(op);
  llvm::SmallDenseMap<int, unsigned> members;
  auto joinAll = [&](ValueRange values, ArrayRef<SmallVector<int>> dims) {
    for (auto [value, factors] : llvm::zip(values, dims))
      for (auto [dim, factor] : llvm::enumerate(factors))
        if (unsigned id = firstIds.at(value) + dim;
            factor != ShardingRule::kWhole)
          ids.join(members.try_emplace(factor, id).first->second, id);
  };
  joinAll(op->getOperands(), rule.operands);
  joinAll(op->getResults(), rule.results);
}

void Factors::keepWhole(Operation *op) {
  auto keep = [&](Value value, int64_t dim) {
    classes[getClass(value, dim)].isWhole = true;
  };
  if (isa<InputOp>(op))
    keep(op->getResult(0), 0);
  else if (isa<NormOp, SoftmaxOp, CrossEntropyOp>(op))
    keep(op->getOperand(0), getTensorType(op->getOperand(0)).getRank() - 1);
  else if (auto gather = dyn_cast<GatherOp>(op))
    keep(gather.getTable(), gather.getDim());
  else if (auto scatter = dyn_cast<ScatterOp>(op))
    keep(op->getResult(0), scatter.getDim());
}

/// Returns whether the cut is new, and fits with those that there are.
bool Factors::cut(Value value, int64_t dim, int64_t stride) {
  int64_t extent = getTensorType(value).getDimSize(dim);
  Class &target = classes[getClass(value, dim)];
  auto fits = [&](int64_t other) {
    return other != stride && (other % stride == 0 || stride % other == 0);
  };
  if (target.isWhole || stride <= 1 || stride >= extent ||
      extent % stride != 0 || !llvm::all_of(target.cuts, fits))
    return false;
  target.cuts.insert(llvm::upper_bound(target.cuts, stride), stride);
  return true;
}

/// The two have the same elements in the same order.
bool Factors::cutLike(Value target, Value source) {
  ArrayRef<int64_t> shape = getTensorType(target).getShape();
  bool changed = false;
  int64_t boundary = 1;
  SmallVector<int64_t> factors = get(source);
  for (int64_t factor : llvm::reverse(factors)) {
    boundary *= factor;
    int64_t stride = 1;
    for (int64_t dim = std::ssize(shape) - 1; dim >= 0; stride *= shape[dim--])
      if (boundary % stride == 0)
        changed |= cut(target, dim, boundary / stride);
  }
  return changed;
}

/// A tensor that is only taken apart, as a fused QKV is, has its parts'
/// factors.
bool Factors::cutParts(SliceOp slice) {
  int64_t dim = slice.getDim();
  SmallVector<SliceOp> parts;
  for (Operation *user : slice.getInput().getUsers()) {
    auto part = dyn_cast<SliceOp>(user);
    if (!part || part.getDim() != dim)
      return false;
    parts.push_back(part);
  }
  if (parts.size() < 2)
    return false;
  bool changed = false;
  int64_t stride = 1;
  SmallVector<int64_t> factors = get(slice, dim);
  for (int64_t factor : llvm::reverse(factors)) {
    stride *= factor;
    if (llvm::all_of(parts, [&](SliceOp part) {
          return part.getStart() % stride == 0 &&
                 part.getType().getDimSize(dim) % stride == 0;
        }))
      changed |= cut(slice.getInput(), dim, stride);
  }
  return changed;
}

void Factors::limitRank(Value value) {
  for (int64_t dim = getTensorType(value).getRank() - 1;
       dim >= 0 && get(value).size() > kMaxFactors; --dim)
    classes[getClass(value, dim)].cuts.clear();
}

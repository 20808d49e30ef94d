//===- Mlps.cpp - Finding MLPs by their structure -------------------------===//

#include "passes/experts/Mlps.h"

#include "dialects/oslo/Members.h"
#include "passes/simplify/SampleDims.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

static ParameterOp getWeight(Value value) {
  auto weight = value.getDefiningOp<ParameterOp>();
  return weight && !weight.isBuffer() && !weight->hasAttr(kMembersAttr)
             ? weight
             : nullptr;
}

std::optional<Dense> oslo::matchDense(Operation *op) {
  auto product = dyn_cast<ContractOp>(op);
  if (!product)
    return std::nullopt;
  unsigned side = getWeight(product.getRhs()) ? 1 : 0;
  Indices indices = product.getParsedIndices();
  StringRef input = indices.operands[1 - side], matrix = indices.operands[side];
  StringRef tokens =
      indices.result.take_front(indices.result.find_first_of(matrix));
  StringRef in = matrix, out = indices.result.drop_front(tokens.size());
  ParameterOp weight = getWeight(op->getOperand(side));
  if (!weight || tokens.empty() || out.empty() ||
      !(in.consume_front(out) || in.consume_back(out)) || in.empty())
    return std::nullopt;
  std::string ordered = (tokens + in).str();
  if (!std::ranges::is_permutation(ordered, input))
    return std::nullopt;
  SmallVector<int64_t> order;
  for (char index : ordered)
    order.push_back(int64_t(input.find(index)));
  return Dense{
      op->getOperand(1 - side), weight, tokens, in, out, matrix, order};
}

/// The operands that `op` works on token by token, in the same way for each.
/// Empty if it does anything else.
static SmallVector<Value> getTokenOperands(Operation *op, size_t tokenDims) {
  auto ofMap = [&](MapOp map) -> SmallVector<Value> {
    Indices indices = map.getParsedIndices();
    StringRef tokens = indices.result.take_front(tokenDims);
    SmallVector<Value> operands;
    for (auto [operand, term] : llvm::zip(map.getInputs(), indices.operands)) {
      if (term.starts_with(tokens))
        operands.push_back(operand);
      else if (term.find_first_of(tokens) != StringRef::npos ||
               !getWeight(operand))
        return {};
    }
    return operands;
  };
  auto getTokens = [&](Value value) {
    return getTensorType(value).getShape().take_front(tokenDims);
  };
  if (auto map = dyn_cast<MapOp>(op))
    return ofMap(map);
  if (isa<DropoutOp, ReshapeOp, SliceOp>(op) &&
      getTokens(op->getOperand(0)) == getTokens(op->getResult(0)))
    return {op->getOperand(0)};
  return {};
}

/// Two products with a bias or a scale in between are no MLP, but a matrix of
/// low rank.
static bool isNonlinear(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  auto isAffine = [](Operation &scalar) {
    if (isa<arith::MulFOp>(scalar))
      return llvm::any_of(scalar.getOperands(), [](Value factor) {
        return bool(factor.getDefiningOp<arith::ConstantOp>());
      });
    return isa<arith::ConstantOp, arith::AddFOp, arith::SubFOp, YieldOp>(
        scalar);
  };
  return map && !llvm::all_of(*map.getBody(), isAffine);
}

static OpOperand *findBias(ContractOp product, size_t tokenDims) {
  auto map = dyn_cast<MapOp>(*product->user_begin());
  if (!product->hasOneUse() || !map)
    return nullptr;
  unsigned own = product->use_begin()->getOperandNumber();
  Value result = map.getBody()->getArgument(own);
  if (!result.hasOneUse() || !isa<arith::AddFOp>(*result.user_begin()))
    return nullptr;
  Indices indices = map.getParsedIndices();
  for (Value term : result.user_begin()->getOperands())
    if (auto other = dyn_cast<BlockArgument>(term);
        other && other.hasOneUse() &&
        getWeight(map.getOperand(other.getArgNumber())) &&
        indices.operands[other.getArgNumber()] ==
            indices.operands[own].drop_front(tokenDims))
      return &map->getOpOperand(other.getArgNumber());
  return nullptr;
}

static std::optional<Mlp> matchMlp(ContractOp down) {
  std::optional<Dense> last = matchDense(down);
  if (!last || !llvm::is_sorted(last->order) || down->use_empty())
    return std::nullopt;
  Mlp mlp{{}, {}, last->tokens.size(), {}, down};
  SetVector<Operation *> inside;
  inside.insert(last->input.getDefiningOp());
  for (size_t visited = 0; visited < inside.size(); ++visited) {
    if (std::optional<Dense> first = matchDense(inside[visited])) {
      if (first->tokens.size() != mlp.tokenDims ||
          (mlp.input &&
           (mlp.input != first->input || mlp.order != first->order)))
        return std::nullopt;
      mlp.input = first->input;
      mlp.order = first->order;
      continue;
    }
    SmallVector<Value> operands =
        getTokenOperands(inside[visited], mlp.tokenDims);
    if (operands.empty())
      return std::nullopt;
    for (Value operand : operands)
      inside.insert(operand.getDefiningOp());
  }

  auto leaks = [&](Operation *op) {
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      return user != down && !inside.contains(user);
    });
  };
  if (llvm::any_of(inside, leaks) || llvm::none_of(inside, isNonlinear) ||
      inside.contains(mlp.input.getDefiningOp()))
    return std::nullopt;
  mlp.inside.assign(inside.begin(), inside.end());
  llvm::sort(mlp.inside,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  mlp.bias = findBias(down, mlp.tokenDims);
  return mlp;
}

SmallVector<Mlp, 0> oslo::findMlps(ModelOp model) {
  SmallVector<Mlp, 0> found;
  SampleDims samples(model);
  for (ContractOp product : model.getOps<ContractOp>()) {
    std::optional<Mlp> mlp = matchMlp(product);
    if (!mlp || samples.get(mlp->input).empty())
      continue;
    int64_t dim = samples.get(mlp->input).front().dim;
    mlp->sampleDim = llvm::find(mlp->order, dim) - mlp->order.begin();
    if (mlp->sampleDim < int64_t(mlp->tokenDims) &&
        getTensorType(mlp->input).getDimSize(dim) == model.getBatchSize())
      found.push_back(std::move(*mlp));
  }
  auto isHead = [](Mlp &mlp) {
    return ArrayRef<int64_t>(applyPermutation(
               getTensorType(mlp.input).getShape(), mlp.order)) !=
           mlp.down.getType().getShape();
  };
  if (!llvm::all_of(found, isHead))
    llvm::erase_if(found, isHead);
  // In a chain of products, each belongs to one MLP.
  DenseSet<Operation *> taken;
  SmallVector<Mlp, 0> apart;
  for (Mlp &mlp : found) {
    if (llvm::any_of(mlp.inside, [&](auto *op) { return taken.contains(op); }))
      continue;
    taken.insert(mlp.down);
    apart.push_back(std::move(mlp));
  }
  return apart;
}

//===- Pieces.cpp - Working on a part of the tokens at a time -------------===//
//
// Pieces are shards that lie in time. An op runs unchanged on pieces of its
// operands, and gives a piece of its result or, if that lacks the dimension, a
// term of a sum. A sum is known only after the loop.
//
//===----------------------------------------------------------------------===//

#include "passes/memory/Pieces.h"

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/memory/Slices.h"

#include "dialects/oslo/Transposes.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

constexpr int kWhole = ShardingRule::kWhole;

//===----------------------------------------------------------------------===//
// Which ops go into the loop
//===----------------------------------------------------------------------===//

namespace {
/// The dimension that is cut in each operand and result of an op, or `kWhole`.
struct OpCut {
  SmallVector<int> operands, results;

  bool isSum() const { return results.front() == kWhole; }
};

/// The ops on tensors as large as the seed's result, and those between them.
class LoopFinder {
public:
  LoopFinder(Operation *seed, int dim) : seed(seed), dim(dim) {}

  LogicalResult run();

  DenseMap<Operation *, OpCut> inside;
  /// The other ops that depend on the seed.
  SetVector<Operation *> after;

private:
  LogicalResult spread(Operation *op);
  void settle(Operation *op);
  bool isLarge(Value value) const {
    return getTensorType(value).getNumElements() ==
           getTensorType(seed->getResult(0)).getNumElements();
  }
  /// `kWhole` unless an op inside makes `value` piece by piece.
  int getCutDim(Value value) const;

  Operation *seed;
  int dim;
};
} // namespace

static ShardingRule getRule(Operation *op) {
  auto collective = dyn_cast<CollectiveOp>(op);
  if (!collective)
    return cast<ShardableOp>(op).getShardingRule();
  std::string term = Indices::ofRank(collective.getType().getRank());
  if (collective.getKind() == Collective::AllToAll)
    term.front() = '_';
  if (collective.getKind() != Collective::AllReduce &&
      collective.getKind() != Collective::Permute)
    term[collective.getDim()] = '_';
  return ShardingRule::fromTerms(op, StringRef(term), StringRef(term));
}

static std::optional<OpCut> cutAlong(Operation *op, const ShardingRule &rule,
                                     int factor) {
  if (factor == kWhole || rule.factors[factor].onlyEven ||
      (rule.positions && rule.positions->factor == factor))
    return std::nullopt;
  auto findDim = [&](ArrayRef<int> factors) {
    const int *found = llvm::find(factors, factor);
    return found == factors.end() ? kWhole : int(found - factors.begin());
  };
  OpCut cut{
      llvm::map_to_vector(
          ArrayRef(rule.operands).take_front(op->getNumOperands()), findDim),
      llvm::map_to_vector(rule.results, findDim)};

  OpOperand *into = getTiedOperand(op->getResult(0));
  if (!llvm::is_contained(cut.results, kWhole))
    return into ? std::nullopt : std::optional(cut);
  bool canAddUp = op->getNumResults() == 1 && rule.reduction == Reduction::Sum;
  bool ownsBuffer =
      !into || (isa<BlockArgument>(into->get()) && into->get().hasOneUse());
  return canAddUp && ownsBuffer ? std::optional(cut) : std::nullopt;
}

static std::optional<OpCut> cutResult(Operation *op, int dim) {
  ShardingRule rule = getRule(op);
  return cutAlong(op, rule, rule.results.front()[dim]);
}

int LoopFinder::getCutDim(Value value) const {
  auto found = inside.find(value.getDefiningOp());
  return found == inside.end()
             ? kWhole
             : found->second.results[cast<OpResult>(value).getResultNumber()];
}

/// Cuts an op that depends on the seed as its operands are cut, if it can be.
LogicalResult LoopFinder::spread(Operation *op) {
  bool waits = false;
  bool readsLarge = false;
  SmallVector<OpOperand *> pieces;
  for (OpOperand &use : op->getOpOperands()) {
    Operation *source = use.get().getDefiningOp();
    if (getCutDim(use.get()) == kWhole) {
      waits |= inside.contains(source) || after.contains(source);
    } else {
      pieces.push_back(&use);
      readsLarge |= isLarge(use.get());
    }
  }
  if (!waits && pieces.empty())
    return success();

  if (!waits) {
    ShardingRule rule = getRule(op);
    OpOperand *first = pieces.front();
    std::optional<OpCut> cut = cutAlong(
        op, rule,
        rule.operands[first->getOperandNumber()][getCutDim(first->get())]);
    if (cut && llvm::all_of(pieces, [&](OpOperand *use) {
          return cut->operands[use->getOperandNumber()] ==
                 getCutDim(use->get());
        })) {
      inside[op] = *cut;
      return success();
    }
  }
  after.insert(op);
  return failure(readsLarge);
}

/// Once its users are settled: lets a small op that the loop does not need wait
/// until after it, and draws in a large one that only the loop reads.
void LoopFinder::settle(Operation *op) {
  auto isInside = [&](Operation *user) { return inside.contains(user); };
  if (inside.contains(op)) {
    bool readsLarge = llvm::any_of(op->getOperands(), [&](Value operand) {
      return getCutDim(operand) != kWhole && isLarge(operand);
    });
    if (op != seed && !readsLarge && llvm::none_of(op->getUsers(), isInside)) {
      inside.erase(op);
      after.insert(op);
    }
    return;
  }
  if (op->getNumResults() != 1 || !isLarge(op->getResult(0)) ||
      !llvm::all_of(op->getUsers(), isInside))
    return;
  auto dims = llvm::map_to_vector(op->getUses(), [&](OpOperand &use) {
    return inside.at(use.getOwner()).operands[use.getOperandNumber()];
  });
  if (!dims.empty() && dims.front() != kWhole && llvm::all_equal(dims))
    if (std::optional<OpCut> cut = cutResult(op, dims.front()))
      inside[op] = *cut;
}

LogicalResult LoopFinder::run() {
  std::optional<OpCut> cut = cutResult(seed, dim);
  if (!cut)
    return failure();
  inside[seed] = *cut;
  auto ops = seed->getBlock()->without_terminator();
  for (Operation &op : ops)
    if (failed(spread(&op)))
      return failure();
  for (Operation &op : llvm::reverse(ops))
    settle(&op);
  return success();
}

//===----------------------------------------------------------------------===//
// Building the loop
//===----------------------------------------------------------------------===//

namespace {
/// `count` pieces of `extent` each, from `start` on.
struct Run {
  int64_t start, count, extent;
};

/// A tensor and the dimension that is cut.
using CutTensor = std::pair<Value, int>;

class LoopBuilder {
public:
  LoopBuilder(Block &block, const LoopFinder &found);

  void build(ArrayRef<Run> runs);

private:
  Value stack(CutTensor tensor, Run run);
  Value unstack(Value stacked, CutTensor tensor, Run run);
  LoopOp buildLoop(Run run, ValueRange totals);
  void buildBody(LoopOp loop, int64_t extent);
  void streamOutputs(ArrayRef<Run> runs, ArrayRef<LoopOp> loops);

  Block &block;
  const LoopFinder &found;
  TensorBuilder b;
  SmallVector<Operation *> ops, sums;
  SetVector<CutTensor> inputs;
  SetVector<Value> shared;
  SmallVector<CutTensor> outputs;
};
} // namespace

static RankedTensorType getPieceType(CutTensor tensor, int64_t extent) {
  return withExtent(getTensorType(tensor.first), tensor.second, extent);
}

LoopBuilder::LoopBuilder(Block &block, const LoopFinder &found)
    : block(block), found(found), b(&block.back()) {
  auto isInside = [&](Operation *op) { return found.inside.contains(op); };
  llvm::copy_if(llvm::make_pointer_range(block), std::back_inserter(ops),
                isInside);
  for (Operation *op : ops) {
    const OpCut &cut = found.inside.at(op);
    for (auto [use, dim] : llvm::zip_equal(op->getOpOperands(), cut.operands)) {
      if (isInside(use.get().getDefiningOp()) ||
          getTiedOperand(op->getResult(0)) == &use)
        continue;
      if (dim == kWhole)
        shared.insert(use.get());
      else
        inputs.insert({use.get(), dim});
    }
    if (cut.isSum())
      sums.push_back(op);
    else
      for (auto [result, dim] : llvm::zip_equal(op->getResults(), cut.results))
        if (!llvm::all_of(result.getUsers(), isInside))
          outputs.emplace_back(result, dim);
  }
}

/// With a unit extent nothing moves, so the tensor stays a view.
static Value reorder(TensorBuilder &b, Value tensor, int64_t first,
                     int64_t second) {
  return first == 1 || second == 1 ? tensor
                                   : swapLeading(b, tensor, first, second);
}

static int64_t countRowsBefore(CutTensor tensor) {
  return ShapedType::getNumElements(
      getTensorType(tensor.first).getShape().take_front(tensor.second));
}

/// Only a view, if the pieces lie one after another already.
Value LoopBuilder::stack(CutTensor tensor, Run run) {
  RankedTensorType piece = getPieceType(tensor, run.extent);
  Value part =
      b.slice(tensor.first, tensor.second, run.start, run.count * run.extent);
  Value rows = b.reshape(reorder(b, part, countRowsBefore(tensor), run.count),
                         {run.count, piece.getNumElements()});
  return b.pad(rows, /*dim=*/1, /*start=*/0,
               LoopOp::getStackType(run.count, piece).getDimSize(1));
}

Value LoopBuilder::unstack(Value stacked, CutTensor tensor, Run run) {
  Value rows = b.slice(stacked, /*dim=*/1, /*start=*/0,
                       getPieceType(tensor, run.extent).getNumElements());
  return b.reshape(reorder(b, rows, run.count, countRowsBefore(tensor)),
                   getPieceType(tensor, run.count * run.extent).getShape());
}

void LoopBuilder::buildBody(LoopOp loop, int64_t extent) {
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&loop.getRegion());
  auto addArgument = [&](Type type) {
    return body->addArgument(type, b.getLoc());
  };
  DenseMap<CutTensor, Value> local;
  for (CutTensor input : inputs)
    local[input] = addArgument(getPieceType(input, extent));
  for (Value value : shared)
    local[{value, kWhole}] = addArgument(value.getType());

  SmallVector<Value> yielded;
  for (Operation *op : ops) {
    const OpCut &cut = found.inside.at(op);
    SmallVector<Value> operands;
    for (auto [use, dim] : llvm::zip_equal(op->getOpOperands(), cut.operands))
      if (getTiedOperand(op->getResult(0)) != &use)
        operands.push_back(local.at({use.get(), dim}));
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    if (cut.isSum()) {
      Value total = addArgument(loop.getSums()[yielded.size()].getType());
      copy->getResult(0).setType(total.getType());
      yielded.push_back(
          addTo(total, copy->getResult(0), /*isShared=*/false, b));
      continue;
    }
    for (auto [whole, piece, dim] :
         llvm::zip_equal(op->getResults(), copy->getResults(), cut.results)) {
      piece.setType(getPieceType({whole, dim}, extent));
      local[{whole, dim}] = piece;
    }
  }
  for (CutTensor output : outputs)
    yielded.push_back(local.at(output));
  YieldOp::create(b, yielded);
}

LoopOp LoopBuilder::buildLoop(Run run, ValueRange totals) {
  SmallVector<Value> stacks;
  for (CutTensor input : inputs)
    stacks.push_back(stack(input, run));
  SmallVector<Type> types(totals.getTypes());
  for (CutTensor output : outputs)
    types.push_back(
        LoopOp::getStackType(run.count, getPieceType(output, run.extent)));
  auto loop =
      LoopOp::create(b, types, run.count, stacks, shared.getArrayRef(), totals);
  buildBody(loop, run.extent);
  return loop;
}

/// An output of the model that nothing else waits for is returned as its
/// stacks, so that each piece can leave as soon as it is made.
void LoopBuilder::streamOutputs(ArrayRef<Run> runs, ArrayRef<LoopOp> loops) {
  auto function = cast<func::FuncOp>(block.getParentOp());
  auto isOutside = [&](Operation *op) { return !found.inside.contains(op); };
  SmallVector<Port> results;
  SmallVector<std::pair<size_t, Attribute>> streams;
  for (Port port : getResults(function)) {
    const auto *output = llvm::find_if(
        outputs, [&](CutTensor each) { return each.first == port.value; });
    if (port.kind != PortKind::Output || output == outputs.end() ||
        llvm::count_if(port.value.getUsers(), isOutside) > 1) {
      results.push_back(port);
      continue;
    }
    for (auto [run, loop] : llvm::zip_equal(runs, loops)) {
      streams.emplace_back(
          results.size(),
          b.getDenseI64ArrayAttr({output->second, run.start, run.extent}));
      port.value = loop->getResult(sums.size() + (output - outputs.begin()));
      results.push_back(port);
    }
  }
  if (streams.empty())
    return;
  setResults(function, results);
  b.setInsertionPoint(&block.back());
  for (auto [number, pieces] : streams)
    function.setResultAttr(number, kPiecesAttr, pieces);
}

void LoopBuilder::build(ArrayRef<Run> runs) {
  SmallVector<Value> totals;
  for (Operation *op : sums) {
    OpOperand *into = getTiedOperand(op->getResult(0));
    RankedTensorType type = getTensorType(op->getResult(0));
    totals.push_back(into ? into->get()
                          : b.splat(type.clone(b.getF32Type()), 0));
  }
  SmallVector<SmallVector<Value>> parts(outputs.size());
  SmallVector<LoopOp> loops;
  for (Run run : runs) {
    ValueRange results =
        loops.emplace_back(buildLoop(run, totals)).getResults();
    totals = llvm::to_vector(results.take_front(sums.size()));
    for (auto [list, output, stacked] :
         llvm::zip_equal(parts, outputs, results.drop_front(sums.size())))
      list.push_back(unstack(stacked, output, run));
  }

  streamOutputs(runs, loops);
  for (auto [op, total] : llvm::zip_equal(sums, totals))
    op->getResult(0).replaceAllUsesWith(
        b.convert(total, getElementTypeOrSelf(op->getResult(0))));
  for (auto [list, output] : llvm::zip_equal(parts, outputs))
    output.first.replaceAllUsesWith(
        list.size() == 1 ? list.front() : b.concat(list, output.second));
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    if (found.after.contains(op))
      op->moveBefore(&block.back());
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

//===----------------------------------------------------------------------===//
// Choosing the dimension
//===----------------------------------------------------------------------===//

/// A product with an epilogue has no sharding rule, but its ops do.
static void inlineFusions(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  for (FusionOp fusion : llvm::to_vector(function.getOps<FusionOp>())) {
    Operation *yield = &fusion.getBody()->back();
    rewriter.inlineBlockBefore(fusion.getBody(), fusion, fusion.getInputs());
    rewriter.replaceOp(fusion, yield->getOperands());
    rewriter.eraseOp(yield);
  }
}

static Operation *findLargestProduct(func::FuncOp function) {
  OpSet ops = getSlice(getValues(getResultsOfKinds(
                           function, {PortKind::Loss, PortKind::Output})),
                       [](Operation *) { return true; });
  auto getSize = [](Operation *op) {
    return op ? getTensorType(op->getResult(0)).getNumElements() : 0;
  };
  Operation *largest = nullptr;
  for (Operation &op : function.front())
    if (isProduct(&op) && ops.contains(&op) && getSize(&op) > getSize(largest))
      largest = &op;
  return largest;
}

LogicalResult oslo::cutIntoPieces(func::FuncOp function, int64_t pieces) {
  inlineFusions(function);
  Operation *seed = findLargestProduct(function);
  if (!seed)
    return failure();
  // Even pieces need one loop, and those of the first dimension no copies.
  ArrayRef<int64_t> shape = getTensorType(seed->getResult(0)).getShape();
  auto dims = llvm::to_vector(llvm::seq(int(shape.size())));
  llvm::sort(dims, [&](int a, int b) {
    return std::pair(shape[a] % pieces != 0, a) <
           std::pair(shape[b] % pieces != 0, b);
  });
  for (int dim : dims) {
    LoopFinder found(seed, dim);
    if (shape[dim] < pieces || failed(found.run()))
      continue;
    int64_t extent = llvm::divideCeilSigned(shape[dim], pieces);
    SmallVector<Run> runs{{0, shape[dim] / extent, extent}};
    if (int64_t rest = shape[dim] % extent)
      runs.push_back({shape[dim] - rest, 1, rest});
    LoopBuilder(function.front(), found).build(runs);
    return success();
  }
  return failure();
}

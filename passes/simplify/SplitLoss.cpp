//===- SplitLoss.cpp - From a scalar loss to a term for each sample -------===//
//
// If the loss is an affine function of sums and means across the samples, then
// it is the mean of what the same function gives for each sample by itself. So
// the ops after those reductions gain a dimension, and nothing else changes.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Segment.h"
#include "passes/simplify/CleanUp.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/SampleSum.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_SPLITLOSSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// Whether the step can take this sum before it runs the model.
static bool isCount(Operation *op, const DenseSet<Operation *> &weighted) {
  return SampleSum::match(op) &&
         getTensorType(op->getResult(0)).getRank() == 0 &&
         !weighted.contains(op);
}

namespace {
class Spreader {
public:
  explicit Spreader(ModelOp model);

  /// A tensor with the samples first, whose mean over them is `summary`. Null
  /// if there is none.
  Value spread(Value summary);
  /// Likewise for a map, whose result gains the dimension `sample` if it lacks
  /// it.
  Value spread(MapOp map, char sample);

private:
  Value spread(Operation *op);
  Value spread(const SampleSum &sum);
  Value spread(ConcatOp concat);
  Value reduceWithin(Value input, char sample, const Indices &indices,
                     bool isMean);
  RankedTensorType addSamples(Value like) const;

  int64_t batch;
  TensorBuilder b;
  /// The ops that depend on a reduction across the samples, but for counts.
  DenseSet<Operation *> summaries;
  DenseMap<Value, Value> known;
};
} // namespace

Spreader::Spreader(ModelOp model)
    : batch(model.getBatchSize()), b(&model.getBody()->back()) {
  DenseSet<Operation *> weighted = findWeighted(model);
  summaries = findDescendants(model, [&](Operation *op) {
    return SampleSum::match(op) && !isCount(op, weighted);
  });
}

static bool isAffine(Block &body, ArrayRef<bool> marked) {
  DenseSet<Value> varying;
  for (auto [argument, isMarked] : llvm::zip_equal(body.getArguments(), marked))
    if (isMarked)
      varying.insert(argument);
  auto varies = [&](Value value) { return varying.contains(value); };
  for (Operation &op : body.without_terminator()) {
    auto count = llvm::count_if(op.getOperands(), varies);
    if (count == 0)
      continue;
    if (!(isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, ModeOp>(op) ||
          (isa<arith::MulFOp>(op) && count == 1) ||
          (isa<arith::DivFOp>(op) && !varies(op.getOperand(1))) ||
          (isa<arith::SelectOp>(op) && !varies(op.getOperand(0)))))
      return false;
    varying.insert(op.getResult(0));
  }
  return true;
}

RankedTensorType Spreader::addSamples(Value like) const {
  RankedTensorType type = getTensorType(like);
  return RankedTensorType::Builder(type).insertDim(batch, /*pos=*/0);
}

Value Spreader::spread(MapOp map, char sample) {
  auto marked = llvm::map_to_vector(map.getInputs(), [&](Value input) {
    return summaries.contains(input.getDefiningOp());
  });
  if (!isAffine(*map.getBody(), marked))
    return nullptr;
  Indices indices = map.getParsedIndices();
  SmallVector<Value> inputs;
  SmallVector<std::string> terms;
  for (auto [input, term, isMarked] :
       llvm::zip_equal(map.getInputs(), indices.operands, marked)) {
    if (!inputs.emplace_back(isMarked ? spread(input) : input))
      return nullptr;
    terms.push_back(isMarked ? sample + term.str() : term.str());
  }
  auto copy = cast<MapOp>(b.clone(*map));
  copy->setOperands(inputs);
  std::string result = indices.result.str();
  if (!indices.result.contains(sample)) {
    result.insert(result.begin(), sample);
    copy.getResult().setType(addSamples(map));
  }
  copy.setIndices(llvm::join(terms, ",") + "->" + result);
  return copy;
}

/// The reduction of `indices`, which lack `sample`, for each sample.
Value Spreader::reduceWithin(Value input, char sample, const Indices &indices,
                             bool isMean) {
  if (indices.operands.front() == indices.result)
    return input;
  std::string text = sample + indices.operands.front().str() + "->" + sample +
                     indices.result.str();
  return isMean ? b.mean(text, input) : b.reduce(Reduction::Sum, text, input);
}

Value Spreader::spread(const SampleSum &sum) {
  if (sum.correction != 0)
    return nullptr;
  Value own = reduceWithin(sum.terms, sum.indices.front(),
                           Indices(sum.indices.drop_front()), sum.isMean);
  return sum.isMean ? own : b.map(own, [](ScalarBuilder &s) {
    return s[0] * s.setting(Setting::Samples).toFloat();
  });
}

/// Frameworks stack their losses to sum them.
Value Spreader::spread(ConcatOp concat) {
  SmallVector<Value> parts;
  for (Value part : concat.getInputs()) {
    std::string text = Indices::ofRank(getTensorType(part).getRank() + 1);
    parts.push_back(summaries.contains(part.getDefiningOp())
                        ? spread(part)
                        : b.map(text.substr(1) + "->" + text, part,
                                addSamples(part),
                                [](ScalarBuilder &s) { return s[0]; }));
    if (!parts.back())
      return nullptr;
  }
  return b.concat(parts, concat.getDim() + 1);
}

Value Spreader::spread(Operation *op) {
  if (std::optional<SampleSum> sum = SampleSum::match(op))
    return spread(*sum);
  if (auto map = dyn_cast<MapOp>(op))
    return spread(map, getFreeIndex(map.getIndices()));
  if (auto concat = dyn_cast<ConcatOp>(op))
    return spread(concat);
  auto mean = dyn_cast<MeanOp>(op);
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!isa<ReshapeOp>(op) && !(mean && mean.getCorrection() == 0) &&
      !(reduce && reduce.getKind() == Reduction::Sum))
    return nullptr;
  Value input = spread(op->getOperand(0));
  if (!input)
    return nullptr;
  if (isa<ReshapeOp>(op))
    return b.reshape(input, addSamples(op->getResult(0)).getShape());
  StringRef text = mean ? mean.getIndices() : reduce.getIndices();
  return reduceWithin(input, getFreeIndex(text), Indices(text), bool(mean));
}

Value Spreader::spread(Value summary) {
  if (auto found = known.find(summary); found != known.end())
    return found->second;
  Value terms = spread(summary.getDefiningOp());
  return known[summary] = terms;
}

static Value buildCount(TensorBuilder &b, const SampleSum &sum) {
  auto count = [&](Value terms) -> Value {
    return CountOp::create(b, RankedTensorType::get({}, b.getF32Type()), terms);
  };
  if (!sum.isMean)
    return count(sum.terms);
  return b.map(
      {count(sum.terms), count(b.splat(getTensorType(sum.terms), 1))},
      [&](ScalarBuilder &s) { return s[0] / (s[1] - double(sum.correction)); });
}

/// Only for the loss: what leads to a product may run on another stage.
static void takeCountsFirst(ModelOp model) {
  DenseSet<Operation *> weighted = findWeighted(model);
  DenseSet<Operation *> layers = findAncestors(model, multipliesMatrices);
  for (Operation &op : *model.getBody()) {
    std::optional<SampleSum> sum = SampleSum::match(&op);
    if (!sum || !isCount(&op, weighted))
      continue;
    TensorBuilder b(&op);
    op.getResult(0).replaceUsesWithIf(buildCount(b, *sum), [&](OpOperand &use) {
      return !layers.contains(use.getOwner());
    });
  }
}

static LogicalResult splitLoss(ModelOp model) {
  auto loss = cast<LossOp>(model.getBody()->back());
  auto root = loss.getOperand(0).getDefiningOp<MapOp>();
  if (loss.getNumOperands() != 1 || !root || root.getType().getRank() != 1 ||
      !llvm::all_of(root.getParsedIndices().operands,
                    std::mem_fn(&StringRef::empty)))
    return failure();
  if (succeeded(findWeightedMeans(loss)))
    return success();
  Value terms = Spreader(model).spread(root, root.getIndices().back());
  if (!terms)
    return failure();
  loss.setOperand(0, terms);
  return success();
}

namespace {
struct SplitLossPass : oslo::impl::SplitLossPassBase<SplitLossPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    if (!model->isForwardOnly() && succeeded(splitLoss(*model)))
      takeCountsFirst(*model);
    cleanUp(*model);
  }
};
} // namespace

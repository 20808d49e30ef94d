//===- MarkSamples.cpp - Reductions that skip the padding of a batch ------===//

#include "dialects/oslo/Samples.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "passes/simplify/CleanUp.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Expression.h"
#include "passes/simplify/Formula.h"
#include "passes/simplify/FullBatches.h"
#include "passes/simplify/Origins.h"
#include "passes/simplify/SampleDims.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Pass/Pass.h"

#include <cmath>

namespace oslo {
#define GEN_PASS_DEF_MARKSAMPLESPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
class Marker {
public:
  explicit Marker(ModelOp model)
      : model(model), batch(model.getBatchSize()), dims(model),
        b(model.getOperation()) {}

  void run();

private:
  bool isLength(const Formula &scalar) const;
  bool growsWithBatch(const Formula &scalar) const;
  bool invertsMean(Operation *quotient) const;
  bool isScaledByLength(Value value) const;
  bool isAveraged(Value sum) const;
  bool isAveragedBy(OpOperand &use) const;

  Named separate(const Named &tensor, SampleDim sample, char &index);
  Named putSamplesFirst(const Named &tensor, SampleDim sample);
  Value mask(Value value, ArrayRef<SampleDim> samples, double fill);
  Value scaleToBatch(Value sum, size_t times);

  void scaleDivisors(MapOp map);
  void separateAverages(ReduceOp sum);
  Value buildReduction(Value result, Named input, StringRef kept,
                       ArrayRef<SampleDim> mixed);
  Value rewrite(ContractOp op);
  Value rewrite(Operation *op);
  void findWhatSeesPadding();

  ModelOp model;
  int64_t batch;
  /// The sums of whole constants that may run along the batch.
  DenseSet<Operation *> lengths;
  SampleDims dims;
  TensorBuilder b;
};
} // namespace

//===----------------------------------------------------------------------===//
// Sums that stand for means
//===----------------------------------------------------------------------===//

/// What a value is called inside the map that takes it, or outside the one that
/// yields it. Null for any other use.
static Value getAlias(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto map = dyn_cast<MapOp>(op))
    return map.getBody()->getArgument(use.getOperandNumber());
  return isa<YieldOp>(op) ? op->getParentOp()->getResult(0) : Value();
}

/// Whether `scalar` is the length of a batch, or a multiple of it: a constant,
/// or the sum of one.
bool Marker::isLength(const Formula &scalar) const {
  if (std::optional<double> constant = scalar.getConstant())
    return *constant != 0 && std::fmod(*constant, double(batch)) == 0;
  auto sum = scalar.as<ReduceOp>();
  return sum && lengths.contains(sum);
}

/// Whether `scalar` is a sum across the batch, but for a guard against 0.
bool Marker::growsWithBatch(const Formula &scalar) const {
  if (auto sum = scalar.as<ReduceOp>())
    return sum.getKind() == Reduction::Sum &&
           !dims.getMixed(sum.getInputMutable()).empty();
  if (!scalar.is<arith::AddFOp, arith::SelectOp, arith::MaximumFOp,
                 arith::MaxNumFOp, arith::SIToFPOp, arith::FPToSIOp>())
    return false;
  auto varying = llvm::filter_to_vector(
      llvm::seq<unsigned>(scalar.is<arith::SelectOp>(),
                          scalar.getNumOperands()),
      [&](unsigned operand) { return !scalar[operand].getConstant(); });
  return varying.size() == 1 && growsWithBatch(scalar[varying.front()]);
}

/// Whether `quotient` is `length / sum`, maybe times each sample's weight.
bool Marker::invertsMean(Operation *quotient) const {
  Formula above = Formula(quotient)[0];
  if (above.getConstant() && isLength(above))
    return true;
  // Anything else above is another sum, and the two make a ratio.
  if (!above.getConstant() && dims.get(above.getTensor()).empty())
    return false;
  if (above.is<arith::MulFOp>() && (isLength(above[0]) || isLength(above[1])))
    return true;
  return isScaledByLength(quotient->getResult(0));
}

bool Marker::isScaledByLength(Value value) const {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    if (Value next = getAlias(use))
      return isScaledByLength(next);
    return isa<arith::MulFOp>(use.getOwner()) &&
           isLength(Formula(use.getOwner())[1 - use.getOperandNumber()]);
  });
}

/// An exported `x.sum() / len(x)` has a constant in place of the length. So a
/// sum is a mean if, scaled and added to, it is always divided by a multiple of
/// the batch.
bool Marker::isAveraged(Value sum) const {
  return !sum.use_empty() && llvm::all_of(sum.getUses(), [&](OpOperand &use) {
    return isAveragedBy(use);
  });
}

bool Marker::isAveragedBy(OpOperand &use) const {
  Operation *op = use.getOwner();
  unsigned index = use.getOperandNumber();
  if (Value next = getAlias(use))
    return isAveraged(next);
  if (isa<arith::DivFOp>(op) && index == 1)
    return false;
  if (isa<arith::MulFOp, arith::DivFOp>(op)) {
    Formula other = Formula(op)[1 - index];
    if (isa<arith::DivFOp>(op) && isLength(other))
      return true;
    if (!other.getConstant())
      return false;
  } else if (!isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::SelectOp,
                  ModeOp, ReduceOp, MeanOp, ReshapeOp>(op)) {
    return false;
  }
  return isAveraged(op->getResult(0));
}

//===----------------------------------------------------------------------===//
// Views and masks
//===----------------------------------------------------------------------===//

/// A view in which the samples have a dimension of their own, named `index`.
Named Marker::separate(const Named &tensor, SampleDim sample, char &index) {
  SmallVector<int64_t> shape(getTensorType(tensor.value).getShape());
  std::string term = tensor.term;
  index = term[sample.dim];
  int64_t outer = shape[sample.dim] / batch / sample.inner;
  shape[sample.dim] = batch;
  for (auto [at, extent] : {std::pair(sample.dim + 1, sample.inner),
                            std::pair(sample.dim, outer)}) {
    if (extent == 1)
      continue;
    shape.insert(shape.begin() + at, extent);
    term.insert(term.begin() + at, getFreeIndex(term));
  }
  return {b.reshape(tensor.value, shape), term};
}

Named Marker::putSamplesFirst(const Named &tensor, SampleDim sample) {
  char index = 0;
  Named view = separate(tensor, sample, index);
  std::string term = view.term;
  llvm::erase(term, index);
  term.insert(term.begin(), index);
  return {b.map(view.term + "->" + term, view.value,
                [](ScalarBuilder &s) { return s[0]; }),
          term};
}

Value Marker::mask(Value value, ArrayRef<SampleDim> samples, double fill) {
  RankedTensorType type = getTensorType(value);
  for (SampleDim sample : samples) {
    char index = 0;
    Named view =
        separate({value, Indices::ofRank(type.getRank())}, sample, index);
    value = b.reshape(
        keepRealSamples(b, view.value, int64_t(view.term.find(index)), fill),
        type.getShape());
  }
  return value;
}

/// What a full batch would give, for a sum that ran `times` over the real
/// samples.
Value Marker::scaleToBatch(Value sum, size_t times) {
  for (; times > 0; --times) {
    Value ones = b.splat(RankedTensorType::get(batch, b.getF32Type()), 1);
    sum = b.map({sum, b.sum(keepRealSamples(b, ones))}, [&](ScalarBuilder &s) {
      return s[0] * (s.f32(double(batch)) / s[1].max(s.f32(1)));
    });
  }
  return sum;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// `len(w) / w.sum()` has the length of a full batch too, so its sum must
/// match.
void Marker::scaleDivisors(MapOp map) {
  b.setInsertionPoint(map);
  b.setLoc(map.getLoc());
  for (arith::DivFOp quotient : map.getOps<arith::DivFOp>()) {
    auto divisor = dyn_cast<BlockArgument>(quotient.getRhs());
    if (!divisor || !growsWithBatch(Formula(quotient)[1]) ||
        !invertsMean(quotient))
      continue;
    OpOperand &use = map->getOpOperand(divisor.getArgNumber());
    use.set(scaleToBatch(use.get(), /*times=*/1));
  }
}

/// One sum may serve as a mean here, and as a sum there.
void Marker::separateAverages(ReduceOp sum) {
  if (dims.getMixed(sum.getInputMutable()).empty() || isAveraged(sum))
    return;
  b.setInsertionPoint(sum);
  Value copy = b.clone(*sum)->getResult(0);
  dims.copy(sum, copy);
  sum.getResult().replaceUsesWithIf(
      copy, [&](OpOperand &use) { return isAveragedBy(use); });
}

/// A mean or a sum in place of `result`, with the samples first.
Value Marker::buildReduction(Value result, Named input, StringRef kept,
                             ArrayRef<SampleDim> mixed) {
  input.value = mask(input.value, mixed.drop_front(), /*fill=*/0);
  input = putSamplesFirst(input, mixed.front());
  std::string indices = Indices::join(StringRef(input.term), kept);
  auto mean = result.getDefiningOp<MeanOp>();
  if (!mean && !isAveraged(result))
    return b.reduce(Reduction::Sum, indices, keepRealSamples(b, input.value));

  Value average =
      scaleToBatch(b.mean(indices, input.value, mean ? mean.getCorrection() : 0,
                          /*overSamples=*/true),
                   mixed.size() - 1);
  int64_t count = getTensorType(input.value).getNumElements() /
                  getTensorType(result).getNumElements();
  return mean ? average : b.map(average, [&](ScalarBuilder &s) {
    return s[0] * double(count);
  });
}

Value Marker::rewrite(ContractOp op) {
  Indices indices = op.getParsedIndices();
  for (OpOperand &use : op->getOpOperands()) {
    SmallVector<SampleDim> mixed = dims.getMixed(use);
    if (mixed.empty())
      continue;
    StringRef term = indices.operands[use.getOperandNumber()];
    // A dot product may be the loss, which has to show its terms.
    if (indices.result.empty()) {
      Value terms = b.map(Indices::join(indices.operands, term),
                          {op.getLhs(), op.getRhs()},
                          [](ScalarBuilder &s) { return s[0] * s[1]; });
      return buildReduction(op, {terms, term.str()}, "", mixed);
    }
    Value masked = mask(use.get(), mixed, /*fill=*/0);
    Operation *copy = b.clone(*op);
    copy->setOperand(use.getOperandNumber(), masked);
    return scaleToBatch(copy->getResult(0), isAveraged(op) ? mixed.size() : 0);
  }
  return nullptr;
}

/// What replaces the result of `op`, if anything does.
Value Marker::rewrite(Operation *op) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return rewrite(contract);
  OpOperand &use = op->getOpOperand(0);
  SmallVector<SampleDim> mixed = dims.getMixed(use);
  auto mean = dyn_cast<MeanOp>(op);
  if (mixed.empty() || (mean && mean.getOverSamples()))
    return nullptr;
  auto reduce = dyn_cast<ReduceOp>(op);
  if (mean || (reduce && reduce.getKind() == Reduction::Sum)) {
    Indices indices(mean ? mean.getIndices() : reduce.getIndices());
    return buildReduction(op->getResult(0),
                          {use.get(), indices.operands.front().str()},
                          indices.result, mixed);
  }
  use.set(mask(use.get(), mixed, isa<ScatterAddOp>(op) ? 0 : -INFINITY));
  return nullptr;
}

void Marker::findWhatSeesPadding() {
  for (Operation &op : *model.getBody())
    if (op.getNumResults() > 0 &&
        llvm::any_of(op.getOpOperands(),
                     [&](OpOperand &use) { return dims.seesPadding(use); }))
      return model->getParentOp()->setAttr(
          kNeedsFullBatchesAttr, b.getStringAttr(describeSource(&op)));
}

void Marker::run() {
  if (batch > 1)
    findWhatSeesPadding();
  Origins origins(model);
  for (ReduceOp sum : model.getOps<ReduceOp>())
    if (sum.getKind() == Reduction::Sum && sum.getType().getRank() == 0 &&
        origins.isConstant(sum) &&
        llvm::any_of(sum.getInput().getType().getShape(),
                     [&](int64_t extent) { return extent % batch == 0; }))
      lengths.insert(sum);
  for (MapOp map : model.getOps<MapOp>())
    scaleDivisors(map);
  for (ReduceOp sum : model.getOps<ReduceOp>())
    separateAverages(sum);

  for (Operation &op : llvm::make_early_inc_range(*model.getBody())) {
    if (op.getNumOperands() == 0 || op.getNumResults() == 0)
      continue;
    b.setInsertionPoint(&op);
    b.setLoc(op.getLoc());
    if (Value replacement = rewrite(&op)) {
      dims.copy(op.getResult(0), replacement);
      op.getResult(0).replaceAllUsesWith(replacement);
    }
  }
  cleanUp(model);
}

namespace {
struct MarkSamplesPass : oslo::impl::MarkSamplesPassBase<MarkSamplesPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    Marker(*model).run();
  }
};
} // namespace

//===- LimitInputs.cpp - The range of an input, from its uses -------------===//
//
// A lookup out of range reads zeros, where a framework raises an error, so the
// trainer has to refuse such data. In doubt, an input gets no limit.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Segment.h"
#include "passes/simplify/Formula.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Pass/Pass.h"

#include <set>

namespace oslo {
#define GEN_PASS_DEF_LIMITINPUTSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
struct Range {
  int64_t limit;
  /// Whether a value that the model tests for may lie outside.
  bool hasException = false;
};

class RangeFinder {
public:
  std::optional<Range> find(Value value);

  /// The constants that values are tested for.
  std::set<int64_t> tested;
  /// Whether they are compared by size, as a model does that gives a meaning to
  /// those out of range.
  bool isOrdered = false;

private:
  std::optional<Range> find(OpOperand &use);
  std::optional<Range> find(MapOp map, BlockArgument element);
  std::optional<Range> findInSlices(Value value);
};
} // namespace

std::optional<Range> RangeFinder::find(MapOp map, BlockArgument element) {
  for (OpOperand &use : element.getUses()) {
    isOrdered |= isa<arith::CmpFOp>(use.getOwner());
    auto compare = dyn_cast<arith::CmpIOp>(use.getOwner());
    if (!compare)
      continue;
    isOrdered |= compare.getPredicate() != arith::CmpIPredicate::eq &&
                 compare.getPredicate() != arith::CmpIPredicate::ne;
    if (std::optional<double> constant =
            Formula(compare)[1 - use.getOperandNumber()].getConstant())
      tested.insert(int64_t(*constant));
  }
  // Keras takes labels through floats.
  Operation *last = map.getYielded().getDefiningOp();
  if (map.getYielded() == element ||
      (isa_and_nonnull<arith::SIToFPOp, arith::FPToSIOp>(last) &&
       last->getOperand(0) == element))
    return find(map.getResult());

  // An ignored label is replaced.
  auto select = map.getYielded().getDefiningOp<arith::SelectOp>();
  if (!select || select.getFalseValue() != element)
    return std::nullopt;
  auto compare = select.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
      compare.getLhs() != element)
    return std::nullopt;
  std::optional<Range> range = RangeFinder().find(map.getResult());
  if (range)
    range->hasException = true;
  return range;
}

/// Whether `gather` may look up the weights of classes, which an ignored label
/// does too.
static bool isWeighing(GatherOp gather) {
  return gather.getTable().getType().getRank() == 1;
}

/// Of a use that takes all elements.
std::optional<Range> RangeFinder::find(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isFloatTensor(use.get()) && !isa<MapOp, ReshapeOp>(op))
    return std::nullopt;
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && use.getOperandNumber() == 1)
    return Range{gather.getTable().getType().getDimSize(gather.getDim()),
                 /*hasException=*/isWeighing(gather)};
  if (auto entropy = dyn_cast<CrossEntropyOp>(op))
    return Range{entropy.getLogits().getType().getShape().back(),
                 /*hasException=*/true};
  if (auto map = dyn_cast<MapOp>(op))
    return find(map, map.getBody()->getArgument(use.getOperandNumber()));
  if (isa<ReshapeOp, PadOp, ConcatOp>(op))
    return find(op->getResult(0));
  return std::nullopt;
}

/// Slices limit a tensor if all are limited, and leave out no more than a shift
/// does.
std::optional<Range> RangeFinder::findInSlices(Value value) {
  Range widest{0};
  int64_t covered = 0;
  for (Operation *user : value.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    std::optional<Range> range = slice ? find(slice.getResult()) : std::nullopt;
    if (!range)
      return std::nullopt;
    widest = {std::max(widest.limit, range->limit),
              widest.hasException || range->hasException};
    int64_t extent = slice.getType().getDimSize(slice.getDim());
    int64_t row = slice.getType().getNumElements() / extent;
    covered += (extent > 1 ? extent + 1 : extent) * row;
  }
  if (covered < getTensorType(value).getNumElements())
    return std::nullopt;
  return widest;
}

std::optional<Range> RangeFinder::find(Value value) {
  std::optional<Range> narrowest;
  for (OpOperand &use : value.getUses())
    if (std::optional<Range> range = find(use)) {
      Range before = narrowest.value_or(*range);
      narrowest = {std::min(before.limit, range->limit),
                   before.hasException && range->hasException};
    }
  return narrowest ? narrowest : findInSlices(value);
}

static void limit(InputOp input) {
  RangeFinder finder;
  std::optional<Range> range = finder.find(input.getResult());
  if (!range || finder.isOrdered)
    return;
  auto outside = llvm::filter_to_vector(finder.tested, [&](int64_t value) {
    return range->hasException && (value < 0 || value >= range->limit);
  });
  // Only where one is tested for alone is it plain which the data holds.
  if (outside.size() > 1)
    return;
  input.setLimit(range->limit);
  constexpr int64_t kUsualIgnored = -100;
  if (range->hasException)
    input.setIgnored(outside.empty() ? kUsualIgnored : outside.front());
}

namespace {
struct LimitInputsPass : oslo::impl::LimitInputsPassBase<LimitInputsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    for (InputOp input : model->getOps<InputOp>())
      if (!input.getLimit() && input.getType().getElementType().isInteger(32))
        limit(input);
  }
};
} // namespace

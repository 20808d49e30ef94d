//===- SplitAttention.cpp - Attention over a split sequence ---------------===//

#include "passes/partition/SplitAttention.h"

#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

Value oslo::reshapeDims(TensorBuilder &b, Value input, size_t dim, size_t count,
                        ArrayRef<int64_t> extents) {
  ArrayRef<int64_t> before = getTensorType(input).getShape();
  SmallVector<int64_t> shape(before.take_front(dim));
  llvm::append_range(shape, extents);
  llvm::append_range(shape, before.drop_front(dim + count));
  return b.reshape(input, shape);
}

int64_t SplitAttention::getLength(char index) const {
  return getTensorType(choice.op->getOperand(index == 'q' ? 0 : 1))
      .getDimSize(1);
}

OpSharding SplitAttention::splitSequence(PickSplit pick) const {
  OpSharding split = choice;
  for (char index : {'q', 'k'}) {
    auto factor = int(split.rule.factors.size());
    split.rule.factors.push_back({getLength(index)});
    AxisSet &factorAxes = split.factorAxes.emplace_back();
    auto assign = [&](ArrayRef<std::string> terms,
                      MutableArrayRef<SmallVector<int>> tensors) {
      for (auto [term, dims] : llvm::zip_equal(terms, tensors)) {
        if (pick(term) != index)
          continue;
        dims[term.find(index)] = factor;
        factorAxes = axes;
      }
    };
    assign(form.operands, split.rule.operands);
    assign(form.results, split.rule.results);
  }
  return split;
}

FailureOr<SmallVector<Value>>
SplitAttention::buildOperands(PickSplit pick) const {
  return builder.buildOperands(splitSequence(pick));
}

Shards SplitAttention::describeResults(PickSplit pick,
                                       ValueRange locals) const {
  Shards results;
  for (auto [number, local, term] : llvm::enumerate(locals, form.results)) {
    // A result that is split on one side is no partial sum over the other.
    char index = pick(term);
    OpSharding split = splitSequence([&](StringRef other) {
      return !index || pick(other) == index ? pick(other) : '\0';
    });
    results.push_back({local, split.getResultLayout(number)});
  }
  return results;
}

Operation *SplitAttention::clone(ValueRange operands) const {
  Operation *op = builder.b.clone(*choice.op.operator->());
  op->setOperands(operands);
  std::string queryAndKey = form.operands[0] + "," + form.operands[1] + "->";
  for (auto [result, term] : llvm::zip_equal(op->getResults(), form.results))
    result.setType(getTensorType(result).clone(
        Indices(queryAndKey)
            .getShape(term, operands.take_front(2).getTypes())));
  return op;
}

/// The free axes that split the tokens of a query or a key.
static AxisSet getSequenceAxes(const ShardBuilder &builder,
                               const OpSharding &choice, unsigned operand) {
  LayoutAttr layout = builder.getLayout(choice.op->getOperand(operand));
  AxisSet taken = choice.getUsedAxes() | kBatchAxes;
  return layout
             ? builder.sharding.mesh.getActive(layout.getSplits()[1] & ~taken)
             : 0;
}

Attempt oslo::splitAttention(ShardBuilder &builder, const OpSharding &choice) {
  std::optional<AttentionForm> form = AttentionForm::of(choice.op);
  if (!form)
    return std::nullopt;
  AxisSet ofQueries = getSequenceAxes(builder, choice, 0);
  AxisSet ofKeys = getSequenceAxes(builder, choice, 1);
  if (!ofQueries && !ofKeys)
    return std::nullopt;

  SplitAttention attention{builder, choice, *form,
                           ofQueries ? ofQueries : ofKeys};
  // Every rank has all keys, and a query need not know its position.
  if (!ofKeys && !form->causal && !form->window && !form->packed)
    return builder.build(attention.splitSequence(
        [](StringRef term) { return term.contains('q') ? 'q' : '\0'; }));
  return builder.sharding.contextMode == ContextMode::Ring
             ? attendInRing(attention)
             : attendByHeads(attention);
}

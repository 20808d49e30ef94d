//===- Loss.cpp - The loss of one micro-batch -----------------------------===//

#include "passes/autodiff/Loss.h"

#include "dialects/oslo/Samples.h"

using namespace mlir;
using namespace oslo;

namespace {
class LossBuilder {
public:
  explicit LossBuilder(CallOp call)
      : call(call), graph(getFunction(getSegment(call), Phase::Graph)),
        b(&graph.front().back()) {}

  SmallVector<Port> addCounts(const DenseSet<Value> &active);
  Loss run(const DenseSet<Value> &active);

private:
  bool isKnownFirst(Value value);
  Value sumFirst(Value sum);
  void addTallies(const DenseSet<Value> &active);
  Value addMean(Value terms, Value given);

  CallOp call;
  func::FuncOp graph;
  TensorBuilder b;
  Loss loss;
};
} // namespace

/// Whether `value` depends on inputs and buffers alone, and on no other count.
bool LossBuilder::isKnownFirst(Value value) {
  SmallVector<Value> pending{value};
  DenseSet<Operation *> seen;
  while (!pending.empty()) {
    Value next = pending.pop_back_val();
    if (Operation *op = next.getDefiningOp()) {
      if (seen.insert(op).second)
        llvm::append_range(pending, op->getOperands());
      continue;
    }
    unsigned index = cast<BlockArgument>(next).getArgNumber();
    if (index >= call.getNumOperands())
      return false;
    Operation *source = call.getOperand(index).getDefiningOp();
    auto parameter = dyn_cast<ParameterOp>(source);
    if (!(parameter ? parameter.isBuffer() : isa<InputOp>(source)))
      return false;
  }
  return true;
}

Value LossBuilder::sumFirst(Value sum) {
  auto index = unsigned(loss.results.size());
  loss.results.push_back({PortKind::Count, index, {}, sum});
  return addArgument(graph, {PortKind::Count, index}, sum.getType()).value;
}

Value oslo::weighRealSamples(TensorBuilder &b, Value terms, Value given) {
  Type f32 = b.getF32Type();
  return keepRealSamples(b, given
                                ? b.convert(given, f32)
                                : b.splat(getTensorType(terms).clone(f32), 1));
}

Value oslo::sumWeighted(TensorBuilder &b, Value terms, Value weights) {
  return b.sum(b.map({weights, terms}, [](ScalarBuilder &s) {
    return s[0].equals(s.f32(0)).select(s[0], s[0] * s[1]);
  }));
}

Value LossBuilder::addMean(Value terms, Value given) {
  Value weights = weighRealSamples(b, terms, given);
  RankedTensorType type = getTensorType(weights);
  Value count =
      isKnownFirst(weights)
          ? sumFirst(b.sum(weights))
          : CountOp::create(b, type.clone(ArrayRef<int64_t>()), weights)
                .getResult();
  Value shares = b.map({weights, count}, [](ScalarBuilder &s) {
    return s[0].equals(s.f32(0)).select(s[0], s[0] / s[1]);
  });
  loss.seeds.emplace_back(terms, shares);
  return sumWeighted(b, terms, shares);
}

/// One pass gives them all, so none may depend on another.
void LossBuilder::addTallies(const DenseSet<Value> &active) {
  DenseSet<Operation *> late;
  for (Operation &op : graph.front()) {
    auto count = dyn_cast<CountOp>(op);
    bool isTally = count && count.getType().getRank() > 0 &&
                   !active.contains(count) && !late.contains(count);
    if (isTally || late.contains(&op))
      late.insert_range(op.getUsers());
    if (!isTally)
      continue;
    TensorBuilder inPlace(count);
    count.replaceAllUsesWith(sumFirst(count.expand(inPlace).front()));
  }
}

SmallVector<Port> LossBuilder::addCounts(const DenseSet<Value> &active) {
  addTallies(active);
  for (CountOp count : llvm::to_vector(graph.getOps<CountOp>()))
    if (count.getType().getRank() == 0 && isKnownFirst(count.getInput()))
      count.replaceAllUsesWith(
          sumFirst(b.sum(keepRealSamples(b, count.getInput()))));
  return loss.results;
}

Loss LossBuilder::run(const DenseSet<Value> &active) {
  addCounts(active);
  ValueRange operands = graph.front().back().getOperands();
  size_t means = cast<LossOp>(call->getBlock()->back()).getTerms().size();
  Value total;
  for (size_t index = 0; index < means; ++index) {
    Value mean =
        addMean(operands[index],
                operands.size() > means ? operands[means + index] : Value());
    total = total ? b.add(total, mean) : mean;
  }
  loss.results.push_back({PortKind::Loss, 0, {}, total});
  return loss;
}

Loss oslo::buildLoss(CallOp call, const DenseSet<Value> &active) {
  return LossBuilder(call).run(active);
}

SmallVector<Port> oslo::takeCountsFirst(CallOp call) {
  return LossBuilder(call).addCounts({});
}

//===- FindTransforms.cpp - Contractions with fixed tables ----------------===//

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Tables.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Origins.h"
#include "passes/simplify/SampleDims.h"

#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_FINDTRANSFORMSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// The one index of `term` that `other` lacks, apart from those as short as the
/// parts of a complex number, and its extent.
static std::optional<std::pair<char, int64_t>>
findOnlyOwn(StringRef term, Value tensor, StringRef other) {
  SmallVector<std::pair<char, int64_t>> own;
  for (auto [index, extent] :
       llvm::zip_equal(term, getTensorType(tensor).getShape()))
    if (extent > 2 && !other.contains(index))
      own.emplace_back(index, extent);
  return own.size() == 1 ? std::optional(own.front()) : std::nullopt;
}

/// Null unless one long index takes the place of another. A product that
/// shrinks a dimension by far is better split into partial sums.
static Value buildTransform(ContractOp op, unsigned table) {
  constexpr int64_t kMaxRatio = 16;
  Indices indices = op.getParsedIndices();
  Value input = op.getOperand(1 - table);
  StringRef term = indices.operands[1 - table];
  auto from = findOnlyOwn(term, input, indices.result);
  auto to = findOnlyOwn(indices.result, op, term);
  if (!from || !to || from->second > kMaxRatio * to->second ||
      to->second > kMaxRatio * from->second)
    return nullptr;
  TensorBuilder b(op);
  return TransformOp::create(
      b, op.getType(),
      Indices::join({term, indices.operands[table]}, indices.result), input,
      op.getOperand(table), std::string{from->first, to->first});
}

/// Gives the tables of all contractions, whether or not they are transforms.
static DenseSet<Operation *> findTransforms(ModelOp model) {
  DenseSet<Operation *> tables;
  DenseSet<Operation *> varying = findDescendants(model, [](Operation *op) {
    auto parameter = dyn_cast<ParameterOp>(op);
    return parameter ? !parameter.isBuffer() : isa<InputOp>(op);
  });
  SampleDims samples(model);
  SmallVector<std::pair<ContractOp, unsigned>> candidates;
  for (ContractOp op : model.getOps<ContractOp>()) {
    unsigned table = varying.contains(op.getLhs().getDefiningOp());
    Operation *source = op.getOperand(table).getDefiningOp();
    if (!varying.contains(op) || varying.contains(source))
      continue;
    tables.insert(source);
    if (!op.getInto() && samples.getMixed(op->getOpOperand(1 - table)).empty())
      candidates.emplace_back(op, table);
  }
  for (auto [op, table] : candidates) {
    if (Value transform = buildTransform(op, table)) {
      op.replaceAllUsesWith(transform);
      op.erase();
    }
  }
  return tables;
}

/// What the loss's weights and counts need must stay free of parameters. So
/// must a lookup by the inputs, for each segment to have its own.
static void hoistTables(ModelOp model, const DenseSet<Operation *> &tables) {
  constexpr int64_t kLeastOfProducts = 1 << 12, kLeastOfOthers = 1 << 18;
  auto loss = dyn_cast<LossOp>(model.getBody()->back());
  ValueRange weights = loss ? ValueRange(loss.getWeights()) : ValueRange();
  Origins origins(model);
  DenseSet<Operation *> needed = findAncestors(model, [&](Operation *op) {
    if (auto gather = dyn_cast<GatherOp>(op))
      return !origins.hasParameter(gather) &&
             origins.hasInput(gather.getPositions());
    return isa<CountOp>(op) || (op->getNumResults() == 1 &&
                                llvm::is_contained(weights, op->getResult(0)));
  });
  DenseSet<Operation *> sources =
      findAncestors(model, [&](Operation *op) { return tables.contains(op); });
  DenseSet<Operation *> training = findTrainingOps(model);
  int64_t count = 0;
  for (ConstantOp op : llvm::to_vector(model.getOps<ConstantOp>())) {
    if (needed.contains(op) || !training.contains(op) || !isFloatTensor(op) ||
        op.getType().getNumElements() <
            (sources.contains(op) ? kLeastOfProducts : kLeastOfOthers))
      continue;
    TensorBuilder b(op);
    Operation *buffer = ParameterOp::create(
        b, op.getType(), "oslo.table." + std::to_string(count++), APFloat(0.0F),
        APFloat(0.0F), /*stored=*/nullptr, /*aliases=*/nullptr,
        /*layout=*/nullptr, ParameterRole::Buffer);
    buffer->setAttr(kValuesAttr, op.getValue());
    op->replaceAllUsesWith(buffer);
    op.erase();
  }
}

namespace {
struct FindTransformsPass
    : oslo::impl::FindTransformsPassBase<FindTransformsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    hoistTables(*model, findTransforms(*model));
  }
};
} // namespace

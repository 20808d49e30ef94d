//===- SetPrecision.cpp - Narrow floats where they are safe ---------------===//

#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Tables.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Origins.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DECL_SETPRECISIONPASS
#define GEN_PASS_DEF_SETPRECISIONPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

namespace {
class Narrower {
public:
  Narrower(ModelOp model, FloatType narrow);
  void run();

private:
  bool isNarrow(Value value) const {
    return getElementTypeOrSelf(value) == narrow;
  }
  bool holdsMaskValue(Operation *op) const;
  void traceMasks(Operation *op);
  bool wantsNarrow(MapOp map) const;
  Type chooseElement(Operation *op);
  Type convert(MutableArrayRef<OpOperand> uses, Type element);

  ModelOp model;
  FloatType narrow;
  Type wide;
  Origins origins;
  /// What a product, a norm or a softmax of the loss takes, but for statistics.
  DenseSet<Operation *> layers;
  /// What depends on a weight, and what may hold a mask's huge negative value.
  DenseSet<Operation *> weighted, masked;
  DenseSet<Operation *> spectral;
  DenseMap<Value, Value> converted;
};
} // namespace

static bool takesNarrow(Operation *op) {
  return multipliesMatrices(op) || isa<NormOp, CrossEntropyOp>(op);
}

static bool isReduction(Operation *op) {
  return isa<ReduceOp, MeanOp, CountOp>(op);
}

/// Transforms, what is linear in their spectra, and the weights that only those
/// ops use. A spectrum spans too many orders of magnitude for a narrow type.
static DenseSet<Operation *> findSpectral(ModelOp model) {
  DenseSet<Operation *> found;
  auto isSpectrum = [&](Value value) {
    auto fourier = value.getDefiningOp<FourierOp>();
    return fourier ? !fourier.getRealResult()
                   : found.contains(value.getDefiningOp());
  };
  for (ShardableOp op : model.getOps<ShardableOp>())
    if (auto marked = llvm::map_to_vector(op->getOperands(), isSpectrum);
        isa<FourierOp, TransformOp>(op) ||
        (llvm::is_contained(marked, true) && op.isLinearIn(marked)))
      found.insert(op);
  Origins origins(model);
  for (Operation &op : llvm::reverse(*model.getBody()))
    if (!op.use_empty() && !origins.hasInput(op.getResult(0)) &&
        llvm::all_of(op.getUsers(),
                     [&](Operation *user) { return found.contains(user); }))
      found.insert(&op);
  return found;
}

Narrower::Narrower(ModelOp model, FloatType narrow)
    : model(model), narrow(narrow), wide(Float32Type::get(model.getContext())),
      origins(model), layers(findAncestors(model, takesNarrow, isReduction)),
      weighted(findWeighted(model)), spectral(findSpectral(model)) {}

/// A finite value such as `finfo.min` would round to minus infinity, and a row
/// that is masked whole would then give NaN.
bool Narrower::holdsMaskValue(Operation *op) const {
  double lowest =
      APFloat::getLargest(narrow.getFloatSemantics(), /*Negative=*/true)
          .convertToDouble();
  auto isHuge = [&](const APFloat &value) {
    return value.isFinite() && value.convertToDouble() < lowest / 2;
  };
  if (auto constant = dyn_cast<ConstantOp>(op))
    return llvm::any_of(constant.getValue().getValues<APFloat>(), isHuge);
  if (DenseFPElementsAttr table = getTableValues(op))
    return llvm::any_of(table, isHuge);
  auto map = dyn_cast<MapOp>(op);
  return map && llvm::any_of(map.getOps<arith::ConstantOp>(), [&](auto scalar) {
           auto value = dyn_cast<FloatAttr>(scalar.getValue());
           return value && isHuge(value.getValue());
         });
}

void Narrower::traceMasks(Operation *op) {
  bool readsMasked = llvm::any_of(op->getOperands(), [&](Value operand) {
    return masked.contains(operand.getDefiningOp());
  });
  bool endsMask = takesNarrow(op) || isReduction(op) || isa<SoftmaxOp>(op);
  if (holdsMaskValue(op) || (readsMasked && !endsMask))
    masked.insert(op);
}

/// Statistics stay wide even where a weight scales them.
bool Narrower::wantsNarrow(MapOp map) const {
  bool readsNarrow = false, readsStatistics = false;
  for (Value input : llvm::make_filter_range(map.getInputs(), isFloatTensor)) {
    if (isNarrow(input) && origins.hasInput(input))
      return true;
    readsNarrow |= isNarrow(input);
    readsStatistics |=
        !isNarrow(input) && weighted.contains(input.getDefiningOp());
  }
  return readsNarrow && !readsStatistics;
}

Type Narrower::convert(MutableArrayRef<OpOperand> uses, Type element) {
  for (OpOperand &use : uses) {
    Value value = use.get();
    if (getElementTypeOrSelf(value) == element)
      continue;
    Value &copy = converted[value];
    if (!copy) {
      // Beside its source, the copy lies alike for all layers that share it.
      Operation *source = value.getDefiningOp();
      TensorBuilder b(source);
      b.setInsertionPointAfter(source);
      copy = b.convert(value, element);
      if (StringAttr name = getActivationName(source))
        copy.getDefiningOp()->setAttr(kPartOfAttr, name);
    }
    use.set(copy);
  }
  return element;
}

/// Of the first result. It converts the operands that must have that type too.
Type Narrower::chooseElement(Operation *op) {
  MutableArrayRef<OpOperand> uses = op->getOpOperands();
  bool isLayer = layers.contains(op) && !masked.contains(op);
  if (spectral.contains(op)) {
    for (OpOperand &use : uses)
      if (isFloatTensor(use.get()) && !isa<MapOp, FourierOp, TransformOp>(op))
        convert(use, wide);
    return wide;
  }
  if (isa<ParameterOp>(op))
    return narrow;
  if (isReduction(op) || isa<CrossEntropyOp, ScatterOp>(op)) {
    if (isa<ScatterOp>(op))
      convert(uses.drop_front(2), wide);
    return wide;
  }
  if (auto map = dyn_cast<MapOp>(op))
    return isLayer && wantsNarrow(map) ? narrow : wide;
  if (takesNarrow(op))
    return convert(uses.take_front(isa<AttentionOp>(op) ? 3
                                   : isa<NormOp>(op)    ? 1
                                                        : 2),
                   narrow);
  if (isa<ConcatOp>(op)) {
    bool anyNarrow = llvm::any_of(op->getOperands(),
                                  [&](Value part) { return isNarrow(part); });
    return convert(uses, isLayer && anyNarrow ? narrow : wide);
  }
  if (isa<SoftmaxOp, CumsumOp>(op) && !isLayer)
    return convert(uses, wide);
  return getElementTypeOrSelf(op->getOperand(0));
}

void Narrower::run() {
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(*model.getBody()))) {
    if (isa<LossOp, UpdateOp>(op)) {
      convert(op->getOpOperands(), wide);
      continue;
    }
    if (op->getNumResults() == 0)
      continue;
    Value result = op->getResult(0);
    if (!isFloatTensor(result))
      continue;
    traceMasks(op);
    if (weighted.contains(op))
      result.setType(getTensorType(result).clone(chooseElement(op)));
  }
}

namespace {
struct SetPrecisionPass : oslo::impl::SetPrecisionPassBase<SetPrecisionPass> {
  using SetPrecisionPassBase::SetPrecisionPassBase;

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    Builder b(&getContext());
    if (element == "bf16" || element == "f16") {
      Narrower(*model, element == "f16" ? b.getF16Type() : b.getBF16Type())
          .run();
    } else if (element != "f32") {
      emitError(model->getLoc()) << "unknown element '" << element.getValue()
                                 << "', wanted f32, bf16 or f16";
      signalPassFailure();
    }
  }
};
} // namespace

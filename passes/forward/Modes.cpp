//===- Modes.cpp - What one program keeps of a model ----------------------===//

#include "passes/forward/Modes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;

static void bypass(Operation *op, Value value) {
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

void oslo::keepTraining(ModelOp model) {
  for (Operation &op : llvm::make_early_inc_range(*model.getBody())) {
    if (auto mode = dyn_cast<ModeOp>(op))
      bypass(mode, mode.getTraining());
    else if (isa<OutputOp, MetricOp>(op))
      op.erase();
  }
}

std::string oslo::findObstacle(ModelOp model, EntryPoint entry) {
  if (auto why = model->getAttrOfType<StringAttr>(kNoEvaluationAttr))
    return why.str();
  if (entry == EntryPoint::Predict && model.getOps<OutputOp>().empty())
    return "the model has no outputs; have it return more than its loss, or "
           "in IR, add an oslo.output";
  return "";
}

/// Each mean of the loss becomes a metric, and the others follow those.
static void replaceLoss(ModelOp model, bool keepsMeans) {
  auto loss = cast<LossOp>(model.getBody()->back());
  auto metrics = llvm::to_vector(model.getOps<MetricOp>());
  OpBuilder b(loss);
  if (keepsMeans)
    for (auto [index, terms] : llvm::enumerate(loss.getTerms()))
      MetricOp::create(b, loss.getLoc(), "loss", terms,
                       loss.getWeights().empty() ? Value()
                                                 : loss.getWeights()[index]);
  for (MetricOp metric : metrics) {
    if (keepsMeans)
      metric->moveBefore(loss);
    else
      metric.erase();
  }
  YieldOp::create(b, loss.getLoc(), ValueRange());
  loss.erase();
}

/// One input stays in any case, since it says how large the batch is.
static void removeDeadOps(ModelOp model) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*model.getBody())))
    if (op.getNumResults() > 0 && op.use_empty() && !isa<ParameterOp>(op) &&
        !(isa<InputOp>(op) && llvm::hasSingleElement(model.getOps<InputOp>())))
      op.erase();
}

void oslo::keepForward(ModelOp model, EntryPoint entry) {
  bool evaluates = entry == EntryPoint::Evaluate;
  replaceLoss(model, /*keepsMeans=*/evaluates);
  for (Operation &op : llvm::make_early_inc_range(*model.getBody()))
    llvm::TypeSwitch<Operation *>(&op)
        .Case([](ModeOp mode) { bypass(mode, mode.getEvaluation()); })
        .Case([](DropoutOp dropout) { bypass(dropout, dropout.getInput()); })
        .Case([](AttentionOp attention) {
          attention.setDropout(APFloat(0.0F));
          attention.getRowKeysMutable().clear();
        })
        .Case([](UpdateOp update) { update.erase(); })
        .Case([&](OutputOp output) {
          if (evaluates)
            return output.erase();
          // So that it crosses no cut.
          output->moveAfter(output.getValue().getDefiningOp());
        });
  removeDeadOps(model);
  model->setAttr(kEntryAttr, StringAttr::get(model.getContext(),
                                             stringifyEntryPoint(entry)));
}

//===- DropTrainingPass.cpp - A model for inference alone -----------------===//

#include "dialects/oslo/Segment.h"
#include "passes/Passes.h"
#include "passes/forward/Modes.h"

namespace oslo {
#define GEN_PASS_DEF_DROPTRAININGPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static LogicalResult dropTraining(ModelOp model, StringRef name) {
  Location nowhere = UnknownLoc::get(model.getContext());
  EntryPoint entry = symbolizeEntryPoint(name).value_or(EntryPoint::Train);
  if (entry == EntryPoint::Train)
    return emitError(nowhere) << "--oslo-drop-training has to=" << name
                              << ", wanted evaluate or predict";
  if (model.isForwardOnly())
    return emitError(nowhere, "the model is forward-only already");
  if (std::string why = findObstacle(model, entry); !why.empty())
    return emitError(nowhere) << "cannot " << name << ": " << why;

  keepForward(model, entry);
  for (ParameterOp parameter : llvm::to_vector(model.getOps<ParameterOp>()))
    if (parameter->use_empty())
      parameter.erase();
  return success();
}

namespace {
struct DropTrainingPass : oslo::impl::DropTrainingPassBase<DropTrainingPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model) || failed(dropTraining(*model, entry)))
      signalPassFailure();
  }
};
} // namespace

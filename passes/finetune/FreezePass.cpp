//===- FreezePass.cpp - Freezes parameters by name ------------------------===//

#include "dialects/oslo/Segment.h"
#include "passes/Passes.h"
#include "passes/finetune/NamePattern.h"
#include "passes/finetune/Trained.h"

namespace oslo {
#define GEN_PASS_DEF_FREEZEPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kFlag = "--freeze";

/// Like `requires_grad_(False)`, it leaves buffers to change.
static LogicalResult freeze(ModelOp model, StringRef pattern) {
  FailureOr<llvm::Regex> regex =
      compileNamePattern(pattern, kFlag, model.getContext());
  if (failed(regex))
    return failure();
  SmallVector<StringRef> names;
  bool matches = false;
  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    names.push_back(parameter.getName());
    if (llvm::none_of(getAllNames(parameter),
                      [&](StringRef name) { return regex->match(name); }))
      continue;
    matches = true;
    if (parameter.isTrained())
      parameter.setRole(ParameterRole::Frozen);
  }
  if (!matches)
    return refuseUnmatched(pattern, kFlag, "parameter", names,
                           model.getContext());
  if (countTrainedElements(model) == 0)
    return emitError(UnknownLoc::get(model.getContext()))
           << kFlag << " '" << pattern << "' leaves no parameter to train";
  return success();
}

namespace {
struct FreezePass : oslo::impl::FreezePassBase<FreezePass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    for (StringRef pattern : patterns)
      if (failed(freeze(*model, pattern)))
        return signalPassFailure();
  }
};
} // namespace

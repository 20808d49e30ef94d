//===- Followers.cpp - Taking followers through a pass --------------------===//

#include "passes/forward/Followers.h"

#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace oslo;

LogicalResult oslo::forEachFollower(ModuleOp module, Form form,
                                    function_ref<LogicalResult(ModelOp)> step) {
  for (ModuleOp follower : getFollowers(module)) {
    FailureOr<ModelOp> model = getModel(follower, form);
    if (failed(model))
      return failure();
    std::string why;
    ScopedDiagnosticHandler handler(
        module.getContext(), [&](Diagnostic &error) { why = error.str(); });
    if (succeeded(step(*model)))
      continue;
    blameTrainingPlan(module, getEntry(*model), why);
    follower.erase();
  }
  return success();
}

LogicalResult oslo::inheritPlan(ModelOp follower, ModelOp leader) {
  follower.getParentOp().getBody()->push_front(
      getPlan(leader.getParentOp()).clone());

  auto leaders = llvm::to_vector(leader.getOps<CallOp>());
  for (CallOp call : follower.getOps<CallOp>()) {
    auto number = call->getAttrOfType<IntegerAttr>(kFollowsAttr);
    if (!number || number.getValue().uge(leaders.size()))
      return call.emitOpError() << "follows no call, wanted " << kFollowsAttr
                                << " below " << leaders.size();
    Placement own = leaders[number.getInt()].getPlacementAttr().getValue();
    call.setPlacementAttr(
        PlacementAttr::get(call.getContext(), {.stage = own.stage,
                                               .swap = own.swap,
                                               .chunk = own.chunk,
                                               .pieces = own.pieces}));
  }

  llvm::StringMap<LayoutAttr> layouts;
  for (ParameterOp parameter : leader.getOps<ParameterOp>())
    layouts[parameter.getName()] = parameter.getLayoutAttr();
  for (ParameterOp parameter : follower.getOps<ParameterOp>()) {
    parameter.setLayoutAttr(layouts.lookup(parameter.getName()));
    if (!parameter.getLayoutAttr() && !parameter->use_empty())
      return parameter.emitOpError("is no parameter of the model that trains");
  }
  setForm(follower, Form::Planned);
  return success();
}

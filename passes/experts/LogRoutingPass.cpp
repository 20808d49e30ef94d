//===- LogRoutingPass.cpp - The drops and the load of experts -------------===//

#include "dialects/oslo/Logged.h"
#include "dialects/oslo/Segment.h"
#include "passes/experts/Passes.h"
#include "passes/experts/Router.h"

namespace oslo {
#define GEN_PASS_DEF_LOGROUTINGPASS
#include "passes/experts/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// Logs the mean of `values` over the samples.
static void addToLog(TensorBuilder &b, StringRef key, size_t layer,
                     Reduction kind, Value values) {
  RankedTensorType type = getTensorType(values);
  auto buffer = ParameterOp::create(
      b, type.clone(type.getShape().drop_front()),
      b.getStringAttr("oslo." + key + "." + Twine(layer)), b.getF32FloatAttr(0),
      b.getF32FloatAttr(0), /*stored=*/nullptr, /*aliases=*/nullptr,
      /*layout=*/nullptr);
  buffer.setRole(ParameterRole::Buffer);
  setLogged(buffer, {key, kind});
  UpdateOp::create(b, buffer, values);
}

static void logRouting(ModelOp model) {
  auto routes = llvm::to_vector(model.getOps<RouteOp>());
  for (auto [layer, each] : llvm::enumerate(routes)) {
    RouteOp route = each;
    TensorBuilder b(route);
    RankedTensorType type = route.getChoices().getType();
    auto choices = double(type.getDimSize(1) * type.getDimSize(2));
    auto experts = double(route.getExperts());

    Value counts = countChoices(b, getWishes(route), route.getExperts());
    addToLog(b, "expert_load", layer, Reduction::Max,
             b.map(counts, [&](ScalarBuilder &s) {
               return s[0] * (experts / choices);
             }));
    Value shares = b.map(route.getChoices(), [&](ScalarBuilder &s) {
      Scalar isDropped = (s[0] < s.i32(0)) | (s[0].like(experts) <= s[0]);
      return isDropped.selectOrZero(s.f32(1 / choices / double(routes.size())));
    });
    addToLog(b, "expert_drops", layer, Reduction::Sum,
             b.reduce(Reduction::Sum, "bsk->b", shares));
  }
}

namespace {
struct LogRoutingPass : oslo::impl::LogRoutingPassBase<LogRoutingPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    logRouting(*model);
  }
};
} // namespace

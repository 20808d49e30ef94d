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

static int64_t countChoicesOfSample(RouteOp route) {
  return llvm::product_of(route.getChoices().getType().getShape().drop_front());
}

/// For each sample, the choices that `route` drops, as a share of `total`.
static Value measureDrops(TensorBuilder &b, RouteOp route, int64_t total) {
  Value shares = b.map(route.getChoices(), [&](ScalarBuilder &s) {
    Scalar isDropped = (s[0] < s.i32(0)) | (s.i32(route.getExperts()) <= s[0]);
    return isDropped.selectOrZero(s.f32(1 / double(total)));
  });
  return b.reduce(Reduction::Sum, "bsk->b", shares);
}

static void logRouting(ModelOp model) {
  auto routes = llvm::to_vector(model.getOps<RouteOp>());
  int64_t total = llvm::sum_of(llvm::map_range(routes, countChoicesOfSample));
  for (size_t layer = 0; layer < routes.size(); ++layer) {
    RouteOp route = routes[layer];
    TensorBuilder b(route);
    double even =
        double(countChoicesOfSample(route)) / double(route.getExperts());
    addToLog(b, "expert_load", layer, Reduction::Max,
             b.map(countChoices(b, getWishes(route), route.getExperts()),
                   [&](ScalarBuilder &s) { return s[0] / even; }));

    // Choices straight from a router are all kept, and one zero says so.
    if (!route.getChoices().getDefiningOp<TopKOp>())
      addToLog(b, "expert_drops", layer, Reduction::Sum,
               measureDrops(b, route, total));
    else if (layer == 0)
      addToLog(
          b, "expert_drops", layer, Reduction::Sum,
          b.splat(RankedTensorType::get(model.getBatchSize(), b.getF32Type()),
                  0));
  }
}

namespace {
struct LogRoutingPass : oslo::impl::LogRoutingPassBase<LogRoutingPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    if (!model->isForwardOnly())
      logRouting(*model);
  }
};
} // namespace

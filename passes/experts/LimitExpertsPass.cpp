//===- LimitExpertsPass.cpp - A capacity for each expert ------------------===//

#include "dialects/oslo/Segment.h"
#include "passes/experts/Passes.h"
#include "passes/experts/Router.h"

#include <cmath>

namespace oslo {
#define GEN_PASS_DEF_LIMITEXPERTSPASS
#include "passes/experts/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static void limit(RouteOp route, double factor) {
  Value wishes = getWishes(route);
  Operation *earlier = route.getChoices().getDefiningOp();
  route.getChoicesMutable().assign(wishes);
  route.setCapacity(0);
  if (earlier->use_empty())
    earlier->erase();

  RankedTensorType type = getTensorType(wishes);
  int64_t tokens = type.getDimSize(1), experts = route.getExperts();
  double even = double(tokens * type.getDimSize(2)) / double(experts);
  // 1.1 * 10 is a little over 11 in binary.
  constexpr double kRounding = 1e-12;
  double slots = std::ceil(factor * even * (1 - kRounding));
  if (slots >= double(tokens))
    return;
  TensorBuilder b(route);
  route.getChoicesMutable().assign(
      DropOverflowOp::create(b, type, wishes, experts, int64_t(slots)));
  route.setCapacity(int64_t(slots));
}

namespace {
struct LimitExpertsPass : oslo::impl::LimitExpertsPassBase<LimitExpertsPass> {
  using Base::Base;

  LogicalResult run(ModelOp model) {
    auto refuse = [&] { return emitError(UnknownLoc::get(&getContext())); };
    if (!(factor > 0))
      return refuse() << "--capacity-factor is " << double(factor)
                      << ", wanted a number above 0";
    if (model.getOps<RouteOp>().empty())
      return refuse() << "--capacity-factor bounds experts, but this model has "
                         "none; add --experts N, or drop the flag";
    for (RouteOp route : model.getOps<RouteOp>())
      limit(route, factor);
    return success();
  }

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model) || failed(run(*model)))
      signalPassFailure();
  }
};
} // namespace

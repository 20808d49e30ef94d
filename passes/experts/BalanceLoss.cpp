//===- BalanceLoss.cpp - The loss that spreads tokens over experts --------===//
//
// It is E * sum(f * p) over the E experts, where f is the share of tokens that
// chose an expert and p its mean probability. Both sums run from layer to layer
// for each sample, and only f is taken across the batch before the loss is.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Segment.h"
#include "passes/experts/Passes.h"
#include "passes/experts/Router.h"

namespace oslo {
#define GEN_PASS_DEF_BALANCEEXPERTSPASS
#include "passes/experts/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kSource = "the balance loss";
/// A unit attribute on a model that has this loss.
constexpr StringLiteral kBalancedAttr = "oslo.balanced";

namespace {
/// For each sample, over the layers so far.
struct Sums {
  /// [batch, experts].
  Value choices, probabilities;
  /// [batch].
  Value tokens;
};
} // namespace

/// The keys that every attention is blind to are padding. Null if none are.
static Value findPadding(ModelOp model) {
  auto masks = llvm::map_to_vector(model.getOps<AttentionOp>(),
                                   [](AttentionOp op) { return op.getMask(); });
  return masks.empty() || !llvm::all_equal(masks) ? Value() : masks.front();
}

/// [batch, tokens] in f32, and 1 where a token of `router` counts.
static Value markTokens(TensorBuilder &b, TopKOp router, Value padding) {
  ArrayRef<int64_t> shape = router.getType().getShape().drop_back();
  if (!padding || getTensorType(padding).getShape() != shape ||
      !padding.getDefiningOp()->isBeforeInBlock(router))
    return b.splat(RankedTensorType::get(shape, b.getF32Type()), 1);
  return b.map(padding, [](ScalarBuilder &s) {
    return (~s[0].equals(s.i32(0))).toFloat();
  });
}

static void addLayer(TensorBuilder &b, TopKOp router, Value marks, Sums &sums) {
  auto addTo = [&](Value &sum, Value term) {
    sum = sum ? b.add(sum, term) : term;
  };
  Value counted = b.map(
      "bse,bs->bse", {router.getScores(), marks},
      [](ScalarBuilder &s) { return (s.f32(0) < s[1]).selectOrZero(s[0]); },
      b.getF32Type());
  addTo(sums.probabilities, b.reduce(Reduction::Sum, "bse->be", counted));
  addTo(sums.choices,
        countChoices(b, router, getTensorType(counted).getDimSize(2), marks));
  addTo(sums.tokens, b.reduce(Reduction::Sum, "bs->b", marks));
}

static void appendToLoss(TensorBuilder &b, LossOp loss, Value terms,
                         Value weights) {
  if (loss.getWeights().empty())
    for (Value other : llvm::to_vector(loss.getTerms()))
      loss.getWeightsMutable().append(b.splat(getTensorType(other), 1));
  loss.getTermsMutable().append(terms);
  loss.getWeightsMutable().append(weights);
}

/// `scale` multiplies each expert's share of all choices.
static Value buildTerms(TensorBuilder &b, const Sums &sums, double scale) {
  auto divide = [](Scalar sum, Scalar count) {
    return (count.like(0) < count).selectOrZero(sum / count);
  };
  RankedTensorType type = getTensorType(sums.choices);
  Value chosen = CountOp::create(b, type.clone(type.getShape().drop_front()),
                                 sums.choices);
  Value shares = b.map({chosen, b.sum(chosen)}, [&](ScalarBuilder &s) {
    return divide(s[0], s[1]) * scale;
  });
  Value products =
      b.map("be,b,e->be", {sums.probabilities, sums.tokens, shares},
            [&](ScalarBuilder &s) { return divide(s[0], s[1]) * s[2]; });
  return b.reduce(Reduction::Sum, "be->b", products);
}

static FailureOr<SmallVector<TopKOp>> findRouters(ModelOp model) {
  auto refuse = [&] { return emitError(UnknownLoc::get(model.getContext())); };
  auto routes = llvm::to_vector(model.getOps<RouteOp>());
  if (routes.empty())
    return refuse() << "a balance loss needs experts, but this model has none; "
                       "add --experts N, or drop --balance-loss";
  SmallVector<TopKOp> routers;
  for (RouteOp route : routes) {
    routers.push_back(getWishes(route).getDefiningOp<TopKOp>());
    if (!routers.back())
      return emitError(route.getLoc(),
                       "a balance loss needs the choices of each oslo.route to "
                       "be the oslo.top_k of probabilities");
    if (int64_t first = routes.front().getExperts();
        routers.back().getScores().getType().getShape().back() != first)
      return emitError(route.getLoc())
             << "a balance loss needs probabilities for " << first
             << " experts in every layer, as in the first";
    if (routers.back().getType().getShape().back() !=
        routers.front().getType().getShape().back())
      return emitError(route.getLoc(), "a balance loss needs as many choices "
                                       "for a token in every layer");
  }
  return routers;
}

LogicalResult oslo::addBalanceLoss(ModelOp model, double coefficient) {
  FailureOr<SmallVector<TopKOp>> routers = findRouters(model);
  if (failed(routers))
    return failure();
  if (model->hasAttr(kBalancedAttr))
    return emitError(UnknownLoc::get(model.getContext()),
                     "the model has a balance loss already; drop "
                     "--balance-loss");
  TensorBuilder b(NameLoc::get(StringAttr::get(model.getContext(), kSource)),
                  model.getContext());
  model->setAttr(kBalancedAttr, b.getUnitAttr());
  Value padding = findPadding(model);
  Sums sums;
  for (TopKOp router : *routers) {
    b.setInsertionPointAfter(router);
    addLayer(b, router, markTokens(b, router, padding), sums);
  }
  auto loss = dyn_cast<LossOp>(model.getBody()->back());
  if (!loss)
    return emitError(model.getLoc(), "a forward-only model has no loss to add "
                                     "to; run this pass before "
                                     "--oslo-drop-training");
  b.setInsertionPoint(loss);
  double experts = double(getTensorType(sums.choices).getDimSize(1));
  double k = double(routers->front().getType().getShape().back());
  appendToLoss(b, loss, buildTerms(b, sums, coefficient * experts * k),
               sums.tokens);
  return success();
}

namespace {
struct BalanceExpertsPass
    : oslo::impl::BalanceExpertsPassBase<BalanceExpertsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model) || failed(addBalanceLoss(*model, coefficient)))
      signalPassFailure();
  }
};
} // namespace

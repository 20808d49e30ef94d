//===- Router.h - From scores to choices of experts -------------*- C++ -*-===//

#ifndef OSLO_PASSES_EXPERTS_ROUTER_H
#define OSLO_PASSES_EXPERTS_ROUTER_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// Each expert has names in the IR, so their number is bounded.
inline constexpr int64_t kMaxExperts = 4096;

/// Each is [batch, tokens, k].
struct Choices {
  mlir::Value experts;
  /// The f32 weight of each chosen expert's result.
  mlir::Value gates;
};

/// Stands in the name and the aliases of a stack of experts' weights.
inline constexpr llvm::StringLiteral kEachExpert = "experts.*";

/// Gives `stack` one member for each expert, whose names have its number in
/// place of that star.
void numberMembers(ParameterOp stack);

/// The `k` most probable experts under `logits`, which are [batch, tokens,
/// experts]. The gates are their probabilities, which `renormalize` scales to a
/// sum of 1.
Choices chooseExperts(TensorBuilder &b, mlir::Value logits, int64_t k,
                      bool renormalize);

/// `rows` of [batch, block, row, ...], each times its entry of `gates`. This
/// belongs before an expert's last product, whose result is then never kept.
mlir::Value applyGates(TensorBuilder &b, mlir::Value rows, mlir::Value gates);

/// How often each sample chose each expert, in f32. `mask` may be null, or else
/// is [batch, tokens], and 0 for a token that does not count.
mlir::Value countChoices(TensorBuilder &b, mlir::Value choices, int64_t experts,
                         mlir::Value mask = {});

/// The choices of `route`, before any capacity dropped some.
mlir::Value getWishes(RouteOp route);

/// Adds `coefficient` times the balance loss of Switch Transformers, taken over
/// the tokens of all layers together, as transformers takes it.
mlir::LogicalResult addBalanceLoss(ModelOp model, double coefficient);

} // namespace oslo

#endif // OSLO_PASSES_EXPERTS_ROUTER_H

//===- Experts.h - Tokens as the rows of experts ----------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_EXPERTS_H
#define OSLO_DIALECTS_OSLO_EXPERTS_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// A tensor of rows starts with the batch, the block of experts and the row.
inline constexpr int64_t kRowDims = 3;

/// Builds an `oslo.route`, and the ops that use it.
class Routing {
public:
  Routing(TensorBuilder &b, mlir::Value choices, int64_t experts,
          int64_t capacity = 0);

  /// Of [batch, tokens, ...].
  mlir::Value dispatch(mlir::Value tokens) const;
  /// Of [batch, tokens, k, ...].
  mlir::Value dispatchEach(mlir::Value choices) const;
  /// Rows times the weights of their experts, as in "bgrd,gfd->bgrf".
  mlir::Value contract(llvm::StringRef indices, mlir::Value rows,
                       mlir::Value weights) const;
  /// The sum of each token's rows.
  mlir::Value combine(mlir::Value rows) const;

private:
  mlir::Value dispatch(mlir::Value input, int64_t leadingDims) const;

  TensorBuilder &b;
  mutable RouteOp route;
};

/// Whether it sums over the rows, as the gradient of the weights does.
bool sumsRows(GroupedContractOp op);

/// The indices of a grouped contraction's matrices, which are `first` by
/// `second` for each expert.
struct GroupedMatrices {
  std::string first, second;
  /// Whether the matrices are stored as `second` by `first`.
  bool transposed = false;
};

/// `first` are the indices that follow the rows in `lhs`, and `second` those in
/// the other tensor of rows.
GroupedMatrices getMatrices(GroupedContractOp op);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_EXPERTS_H

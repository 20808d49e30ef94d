//===- Mlps.h - Finding MLPs by their structure -----------------*- C++ -*-===//

#ifndef OSLO_PASSES_EXPERTS_MLPS_H
#define OSLO_PASSES_EXPERTS_MLPS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// A product with a matrix of weights that gives [tokens..., features...].
struct Dense {
  mlir::Value input;
  ParameterOp weight;
  /// The indices of the tokens, of the features before and after, and of the
  /// weight.
  llvm::StringRef tokens, in, out, matrix;
  /// The dimensions of `input` that are the tokens, and then the features.
  llvm::SmallVector<int64_t> order;
};

std::optional<Dense> matchDense(mlir::Operation *op);

/// Products of one input, an activation of those, and one more product. Nothing
/// in it mixes tokens, and nothing else reads its inside.
struct Mlp {
  mlir::Value input;
  /// As in `Dense`.
  llvm::SmallVector<int64_t> order;
  size_t tokenDims = 0;
  /// In their order, up to `down`.
  llvm::SmallVector<mlir::Operation *> inside;
  ContractOp down;
  /// Where a parameter is added to the result of `down`, or null.
  mlir::OpOperand *bias = nullptr;
  /// The one of `tokenDims` that is the batch.
  int64_t sampleDim = 0;
};

/// Those that work on samples. If some of them give the shape that they take,
/// only those: the others are heads.
llvm::SmallVector<Mlp, 0> findMlps(ModelOp model);

} // namespace oslo

#endif // OSLO_PASSES_EXPERTS_MLPS_H

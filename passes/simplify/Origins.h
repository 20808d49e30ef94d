//===- Origins.h - What the values of a model depend on ---------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_ORIGINS_H
#define OSLO_PASSES_SIMPLIFY_ORIGINS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Knows the ops that the model had when this was made.
class Origins {
public:
  explicit Origins(ModelOp model);

  bool hasInput(mlir::Value value) const {
    return fromInputs.contains(value.getDefiningOp());
  }
  bool hasParameter(mlir::Value value) const {
    return fromParameters.contains(value.getDefiningOp());
  }
  bool isConstant(mlir::Value value) const {
    return !hasInput(value) && !hasParameter(value);
  }

private:
  llvm::DenseSet<mlir::Operation *> fromInputs, fromParameters;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_ORIGINS_H

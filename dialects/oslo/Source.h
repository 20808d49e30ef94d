//===- Source.h - Where in the user's model an op comes from ----*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_SOURCE_H
#define OSLO_DIALECTS_OSLO_SOURCE_H

#include "mlir/IR/Operation.h"

namespace oslo {

/// A unit attribute of a model whose activations are named after their modules.
/// Where the inputs of equal segments then differ in name, they go without one,
/// and the segments are shared all the same.
inline constexpr llvm::StringLiteral kDerivedNamesAttr = "oslo.derived_names";

/// From a location such as `loc("layers.3.mlp.up"("aten.linear"))`. What it
/// does not tell is empty.
struct Source {
  explicit Source(mlir::Operation *op);

  llvm::StringRef module, opName;
  /// What the user calls the result: a third name, inside those two.
  llvm::StringRef givenName;
};

void setGivenName(mlir::Operation *op, llvm::StringRef name);

/// As in "aten.batch_norm in stem.norm", or "oslo.map on line 7".
std::string describeSource(mlir::Operation *op);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_SOURCE_H

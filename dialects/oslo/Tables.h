//===- Tables.h - Buffers that carry their values ---------------*- C++ -*-===//
//
// A table is split and counted like any buffer, but the planned binary holds
// its values, and no file of weights does.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_TABLES_H
#define OSLO_DIALECTS_OSLO_TABLES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace oslo {

/// On `oslo.parameter` and `exec.parameter`: dense f32 elements.
inline constexpr llvm::StringLiteral kValuesAttr = "oslo.values";

/// Null if `parameter` is no table.
inline mlir::DenseFPElementsAttr getTableValues(mlir::Operation *parameter) {
  return parameter->getAttrOfType<mlir::DenseFPElementsAttr>(kValuesAttr);
}

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_TABLES_H

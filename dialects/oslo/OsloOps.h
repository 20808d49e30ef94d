//===- OsloOps.h - The ops of the oslo dialect ------------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_OSLOOPS_H
#define OSLO_DIALECTS_OSLO_OSLOOPS_H

#include "dialects/oslo/Indices.h"
#include "dialects/oslo/OsloAttrs.h"
#include "dialects/oslo/ShardingRule.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace oslo {

class TensorBuilder;

struct OpCost {
  /// Multiplies and adds of matrix products.
  double productFlops = 0;
  /// All other arithmetic.
  double scalarFlops = 0;
  /// Read from and written to device memory.
  double bytes = 0;
};

/// Static, with no empty dimension, and small enough for 64-bit byte counts.
bool hasValidShape(mlir::Type type);

inline mlir::RankedTensorType getTensorType(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}

inline bool isFloatTensor(mlir::Value value) {
  return mlir::isa<mlir::FloatType>(getTensorType(value).getElementType());
}

/// An i1 element takes a whole byte.
int64_t getByteSize(mlir::Type tensor);

/// The bytes of all of `op`'s operands and results.
double getTouchedBytes(mlir::Operation *op);

/// What the body of a map sees of an element: f32, i32 or i1.
mlir::Type getScalarType(mlir::Type tensor);

/// The value that `tensor` is a view of.
mlir::Value skipReshapes(mlir::Value tensor);

/// A contraction or a convolution: a sum of products of its first two operands,
/// which a library computes, and adds to the third if there is one.
bool isProduct(mlir::Operation *op);

/// Checks the element types of a product.
mlir::LogicalResult verifyProductTypes(mlir::Operation *op);

/// The operand whose buffer `result` is written in, if any: the `into` of a
/// product or scatter, also through a fusion, or a sum of a loop.
mlir::OpOperand *getTiedOperand(mlir::OpResult result);

} // namespace oslo

#include "dialects/oslo/OsloInterfaces.h.inc"
#define GET_OP_CLASSES
#include "dialects/oslo/OsloOps.h.inc"

#endif // OSLO_DIALECTS_OSLO_OSLOOPS_H

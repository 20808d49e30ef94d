//===- Indices.h - Dimensions named by letters ------------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_INDICES_H
#define OSLO_DIALECTS_OSLO_INDICES_H

#include "mlir/IR/Operation.h"

namespace oslo {

/// A view of a text such as "bsd,df->bsf", with one term for each tensor.
struct Indices {
  explicit Indices(llvm::StringRef text);

  /// "abc" for rank 3.
  static std::string ofRank(int64_t rank);
  static std::string join(llvm::ArrayRef<llvm::StringRef> operands,
                          llvm::StringRef result);

  /// Checks that the terms fit the tensors, and that each index has one extent.
  static mlir::LogicalResult verify(mlir::Operation *op, llvm::StringRef text,
                                    mlir::TypeRange operandTypes);

  /// The extents of `term`'s indices, each of which some operand must have.
  llvm::SmallVector<int64_t> getShape(llvm::StringRef term,
                                      mlir::TypeRange operandTypes) const;

  llvm::SmallVector<llvm::StringRef> operands;
  llvm::StringRef result;
};

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_INDICES_H

//===- Epilogues.h - Sums that a product adds itself ------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_FUSE_EPILOGUES_H
#define OSLO_PASSES_CODEGEN_FUSE_EPILOGUES_H

#include "dialects/oslo/OsloOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace oslo {

/// A plain product, and the one or two sums that alone read it.
struct Epilogue {
  /// Empty unless `fusion` is such a product with its sums, and nothing else.
  static std::optional<Epilogue> of(FusionOp fusion);

  /// The sums as a kernel that takes the product, the bias and the addend. It
  /// is in no block.
  mlir::OwningOpRef<FusionOp> buildFallback() const;

  ContractOp product;
  llvm::SmallVector<mlir::Operation *, 2> sums;
  /// One row of the product's matrix, and a whole one. Either may be null.
  mlir::Value bias, addend;
};

/// Makes a fusion of each product of `graph` that has an epilogue on `target`.
void addEpilogues(mlir::func::FuncOp graph, Target target);

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_FUSE_EPILOGUES_H

//===- Work.h - What kernels, libraries and collectives give ----*- C++ -*-===//
//
// Each function takes the contents of an op's inputs and gives those of its
// outputs, or reports why the op cannot run on such inputs.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_WORK_H
#define OSLO_PASSES_CHECK_WORK_H

#include "passes/check/Contents.h"

namespace oslo {

/// `op` launches the kernel that `body` is, or is a part of.
mlir::FailureOr<llvm::SmallVector<Contents>>
inferKernel(mlir::Operation *op, mlir::Block &body, const Ranks &ranks,
            llvm::ArrayRef<Contents> inputs);

/// Of the two operands alone.
mlir::FailureOr<Contents> inferProduct(exec::MatmulOp op, const Ranks &ranks,
                                       const Contents &a, const Contents &b);
mlir::FailureOr<Contents>
inferGroupedProduct(exec::MatmulOp op, const Ranks &ranks, const Contents &a,
                    const Contents &b, const Contents &groups);
mlir::FailureOr<Contents> inferProduct(exec::ConvolutionOp op,
                                       const Ranks &ranks, const Contents &a,
                                       const Contents &b);

mlir::FailureOr<llvm::SmallVector<Contents>>
inferAttention(exec::AttentionOp op, const Ranks &ranks,
               llvm::ArrayRef<Contents> inputs);

/// `sources` has the source on each of `stages`.
mlir::FailureOr<Contents> inferCollective(exec::CollectiveOp op,
                                          const Ranks &ranks,
                                          llvm::ArrayRef<int64_t> stages,
                                          llvm::ArrayRef<Contents> sources);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_WORK_H

//===- Verification.h - Checks that the verifiers share ---------*- C++ -*-===//

#ifndef OSLO_DIALECTS_EXEC_VERIFICATION_H
#define OSLO_DIALECTS_EXEC_VERIFICATION_H

#include "dialects/exec/ExecOps.h"

namespace oslo::exec {

/// Of the program around `op`.
MeshAttr getMesh(mlir::Operation *op);

/// Checks that `type` has a size that offsets can be added to.
mlir::LogicalResult verifySize(mlir::Operation *op, mlir::Type type);

mlir::LogicalResult verifyAligned(mlir::Operation *op, llvm::StringRef what,
                                  std::optional<int64_t> bytes);

mlir::LogicalResult verifyOnDevice(mlir::Operation *op);

/// Checks that the runtime knows `element`, and that `shape` is not empty.
mlir::LogicalResult verifyTensor(mlir::Operation *op,
                                 llvm::ArrayRef<int64_t> shape,
                                 mlir::Type element);

/// Checks that `buffer` holds that tensor and at most its alignment padding.
mlir::LogicalResult verifyHolds(mlir::Operation *op, const llvm::Twine &what,
                                mlir::Value buffer,
                                llvm::ArrayRef<int64_t> shape,
                                mlir::Type element);

mlir::LogicalResult verifyStages(mlir::Operation *op,
                                 llvm::ArrayRef<int64_t> stages);

} // namespace oslo::exec

#endif // OSLO_DIALECTS_EXEC_VERIFICATION_H

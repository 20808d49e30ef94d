//===- Layers.h - What several ATen ops are made of -------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_LAYERS_H
#define OSLO_TOOLS_IMPORT_TORCH_LAYERS_H

#include "tools/import/torch/Table.h"

namespace oslo::torch {

/// `bias` may be null.
mlir::Value buildLinear(ArrayBuilder &b, mlir::Value input, mlir::Value weight,
                        mlir::Value bias);
mlir::Value buildSoftmax(ArrayBuilder &b, mlir::Value input, int64_t dim);
mlir::Value buildLogSoftmax(ArrayBuilder &b, mlir::Value input, int64_t dim);
mlir::Value buildDropout(Call &call, mlir::Value input, double rate);
/// Has no gradient where it is 0, as in PyTorch.
mlir::Value buildVectorNorm(ArrayBuilder &b, mlir::Value input, double order,
                            llvm::ArrayRef<int64_t> dims, bool keepDims);
/// Of what is not negative; likewise.
Scalar safeRoot(Scalar x, double order = 2);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_LAYERS_H

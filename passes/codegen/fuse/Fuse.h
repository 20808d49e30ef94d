//===- Fuse.h - Grouping primitives into kernels ----------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_FUSE_FUSE_H
#define OSLO_PASSES_CODEGEN_FUSE_FUSE_H

#include "dialects/oslo/OsloOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace oslo {

/// Leaves in `function`, which has one block, only fusions, plain products,
/// attention, collectives, reshapes and loops of those. Fusions that it had
/// stay as they are, and dead ops are dropped.
///
/// Looking through reshapes, each returned value is then a distinct result of
/// an op. A returned `map` of an argument of its own shape may be given that
/// argument's buffer, if nothing else uses the argument.
void fuseFunction(mlir::func::FuncOp function, Target target);

/// `fuseFunction` for primitives that come from fusions. It leaves the steps of
/// their reductions alone, and so changes no result.
void fuseAgain(mlir::func::FuncOp function, Target target);

/// C[batch, m, n] = A[batch, m, k] * B[batch, k, n]. A transposed operand is
/// stored with its last two dimensions swapped.
struct GemmShape {
  int64_t batch = 1, m = 1, n = 1, k = 1;
  bool transposeA = false, transposeB = false;
  /// A is the contraction's `rhs` and B its `lhs`.
  bool swapped = false;
};

/// Whether all three tensors are batches of matrices, transposed or not.
bool isPlainProduct(ContractOp op);

/// `op` must be a plain product, as all are after `fuseFunction`.
GemmShape getGemmShape(ContractOp op);

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_FUSE_FUSE_H

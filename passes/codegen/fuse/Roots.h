//===- Roots.h - Which values are computed only once ------------*- C++ -*-===//
//
// A primitive is either inlined, and then computed anew in each kernel that
// needs it, or a root, which one kernel computes and stores if others need it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_FUSE_ROOTS_H
#define OSLO_PASSES_CODEGEN_FUSE_ROOTS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo::codegen {

/// Whether `op` is a primitive that the emitters have a rule for.
bool isFusible(mlir::Operation *op);

/// Whether `op` is a product or attention, beside which a collective may run.
/// So no kernel that waits for a collective is moved up past one.
bool hidesCollectives(mlir::Operation *op);

/// What an op reads, through the ops inlined into it, of a value that is not
/// inlined.
struct Read {
  mlir::Value source;
  /// Element `i` reads only element `i / n`, where `n` is the ratio of sizes.
  bool aligned = false;
};

struct Root {
  mlir::Operation *op = nullptr;
  /// One for each source.
  llvm::SmallVector<Read> reads;
};

/// The ops of `body` that are not inlined, in order: roots, ops that are not
/// fusible, and the terminator.
std::vector<Root> findRoots(mlir::Block &body, Target target);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_FUSE_ROOTS_H

//===- Kernel.h - The order of work in a kernel -----------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_KERNEL_KERNEL_H
#define OSLO_PASSES_CODEGEN_KERNEL_KERNEL_H

#include "passes/codegen/kernel/Space.h"

namespace oslo::codegen {

struct Output {
  mlir::Value tensor;
  unsigned buffer = 0;
};

/// One sweep along a row. It may use the reductions of earlier phases.
struct Phase {
  llvm::SmallVector<ReduceOp> rowReductions;
  llvm::SmallVector<Output> stores, columnReductions;
};

/// A body of primitives, analysed. It is either a scatter or a list of phases.
struct Part {
  mlir::Block &getBody() const { return op->getRegion(0).front(); }

  /// Its own among the `pointers` to all of the kernel's buffers.
  llvm::SmallVector<mlir::Value> select(mlir::ValueRange pointers) const;

  mlir::Operation *op = nullptr;
  /// What each buffer holds: the arguments, then the results.
  llvm::SmallVector<mlir::Value> buffers;
  /// The position of each among the kernel's buffers.
  llvm::SmallVector<unsigned> positions;
  /// 32 bits wherever those are enough.
  mlir::IntegerType indexType;

  ScatterOp scatter;
  Space space;
  llvm::SmallVector<Phase> phases;
  /// Results with one element for each row, stored after the last phase.
  llvm::SmallVector<Output> rowStores;
  /// If given, a row whose element here is negative may be left out.
  mlir::Value marks;
};

/// What one launch runs: one part, or several independent ones side by side.
struct Kernel {
  /// Emits a diagnostic unless the one region of `op` can run as one kernel.
  static mlir::FailureOr<Kernel> analyze(mlir::Operation *op,
                                         llvm::StringRef name, bool inPlace);

  mlir::Operation *op = nullptr;
  std::string name;
  bool inPlace = false;
  /// The arguments, then the results.
  unsigned numBuffers = 0;
  llvm::SmallVector<Part, 1> parts;
};

/// The updates of `op` around the dimensions of its positions.
Sections getUpdateSections(ScatterOp op);
/// Its result around the dimension that the positions run along.
Sections getTableSections(ScatterOp op);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_KERNEL_KERNEL_H

//===- Elements.h - The elements of a kernel's tensors ----------*- C++ -*-===//
//
// What both targets share. An element is computed on demand from those that it
// depends on, once, in the outermost scope in which its index exists. A target
// only decides which threads and lanes visit which indices.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_KERNEL_ELEMENTS_H
#define OSLO_PASSES_CODEGEN_KERNEL_ELEMENTS_H

#include "passes/codegen/kernel/Buffer.h"
#include "passes/codegen/kernel/Kernel.h"

namespace oslo::codegen {

class Elements {
public:
  /// `entry` is the scope of one unit of work. `settings` holds an i32 for each
  /// `Setting`.
  Elements(const Part &part, Target target, Scope &entry, Values pointers,
           Values settings);

  /// Fails if `get` has emitted a diagnostic.
  mlir::LogicalResult getStatus() const { return status; }

  mlir::Value get(mlir::Value tensor, const Index &index);
  /// Makes `get` give `value`, which is already rounded.
  void set(mlir::Value tensor, const Index &index, mlir::Value value);
  /// `set` for the outcome of reducing `row`.
  void setReduced(ReduceOp op, const Index &row, mlir::Value value);
  /// Makes `get` load at `index` what the phases before `phase` have stored,
  /// since their operands may be overwritten and loading is cheaper.
  void reloadBefore(const Phase &phase, const Index &index);

  Buffer getBuffer(unsigned number) const;

  /// Runs `body` on `group`, unless the part's marks call that row empty.
  void whenFilled(Scope &scope, const Index &group,
                  llvm::function_ref<void(Scope &, const Index &)> body);

  /// Where an update of the kernel's scatter goes, safe to compare and branch
  /// on.
  mlir::Value getPosition(const Index &outer, const Index &update);
  /// Combines one vector of those updates with the result.
  void applyUpdate(Scope &scope, const Index &outer, const Index &update,
                   const Index &position, const Index &inner);

private:
  Scope &getScope(const Index &index);
  Format getFormat(mlir::Value tensor) const;
  mlir::Value getConstant(mlir::Value tensor, int64_t value);
  mlir::Value getFrozen(mlir::Value tensor, const Index &index);

  mlir::Value compute(mlir::Value tensor, const Index &index);
  mlir::Value compute(MapOp op, const Index &index);
  mlir::Value compute(SliceOp op, const Index &index);
  mlir::Value compute(PadOp op, const Index &index);
  mlir::Value compute(ConcatOp op, const Index &index);
  mlir::Value compute(IotaOp op, const Index &index);
  mlir::Value compute(ConstantOp op, const Index &index);
  mlir::Value compute(GatherOp op, const Index &index);
  mlir::Value compute(PoolOp op, const Index &index);
  mlir::Value compute(UnpoolOp op, const Index &index);
  /// The element of `piece`, which lies at `start` along `dim` of `whole`, or
  /// `otherwise` where `index` is outside it.
  mlir::Value overlay(mlir::Value whole, const Index &index, mlir::Value piece,
                      int64_t dim, int64_t start, mlir::Value otherwise);

  const Part &part;
  Target target;
  Scope &entry;
  Values pointers, settings;
  mlir::LogicalResult status = mlir::success();
};

/// The value that a reduction starts from, in every lane.
mlir::Value getIdentity(Scope &scope, ReduceOp op);
mlir::Value combine(Scope &scope, ReduceOp op, mlir::Value lhs,
                    mlir::Value rhs);
/// Combines the halves of `vector` until a scalar is left.
mlir::Value combineLanes(Scope &scope, ReduceOp op, mlir::Value vector);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_KERNEL_ELEMENTS_H

//===- ProgramBuilder.h - A program's kernels and routines ------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_PROGRAMBUILDER_H
#define OSLO_PASSES_SCHEDULE_PROGRAMBUILDER_H

#include "dialects/exec/ExecOps.h"
#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Adds kernels and routines to a program, and shares equal kernels.
class ProgramBuilder {
public:
  ProgramBuilder(mlir::Location loc, llvm::StringRef name, Target target,
                 MeshAttr mesh, Optimizer optimizer);

  /// Adds to a program that it does not own, after the last op.
  explicit ProgramBuilder(exec::ProgramOp program);

  exec::ProgramOp getProgram() { return program; }
  exec::ProgramOp release() { return owned.release(); }
  template <typename Op> Op lookup(llvm::StringRef name) const {
    return symbols.lookup<Op>(name);
  }

  exec::RoutineOp addRoutine(const llvm::Twine &name);
  exec::KernelOp getKernel(FusionOp fusion, bool inPlace,
                           llvm::StringRef routine);

private:
  mlir::OwningOpRef<exec::ProgramOp> owned;
  exec::ProgramOp program;
  mlir::SymbolTable symbols;
  /// By their function types.
  llvm::DenseMap<mlir::Type, llvm::SmallVector<exec::KernelOp>> kernels;
  int64_t numKernels = 0;
};

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_PROGRAMBUILDER_H

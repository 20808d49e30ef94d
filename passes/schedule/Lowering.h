//===- Lowering.h - From functions on tensors to routines -------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_LOWERING_H
#define OSLO_PASSES_SCHEDULE_LOWERING_H

#include "dialects/oslo/Segment.h"
#include "passes/schedule/ExecBuilder.h"

namespace oslo {

struct Routine {
  struct Argument {
    PortKind kind;
    unsigned index;
    int64_t bytes;
    LayoutAttr layout = nullptr;
    Policy policy = Policy::Auto;
    bool isWritten = false;
  };

  explicit operator bool() const { return bool(op); }

  /// Its argument for the same port as `other`, or null.
  const Argument *find(const Argument &other) const;

  exec::RoutineOp op;
  /// The function's arguments, then those of its results that are not updated
  /// in place.
  llvm::SmallVector<Argument> arguments;
};

/// Whether a call's weight gradients convolve, and need nothing from its input
/// gradients. They then go first, so that the image that they read is gone
/// before its gradient takes room.
bool runsWeightGradsFirst(const Routine &inputGrads,
                          const Routine &weightGrads);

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

  /// `function` must be fused.
  mlir::FailureOr<Routine> lower(mlir::func::FuncOp function,
                                 const llvm::Twine &name);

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

#endif // OSLO_PASSES_SCHEDULE_LOWERING_H

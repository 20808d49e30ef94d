//===- Lowering.h - From functions on tensors to routines -------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_LOWERING_H
#define OSLO_PASSES_SCHEDULE_LOWERING_H

#include "dialects/oslo/Segment.h"
#include "passes/schedule/ExecBuilder.h"
#include "passes/schedule/ProgramBuilder.h"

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

/// `function` must be fused.
mlir::FailureOr<Routine> lowerToRoutine(ProgramBuilder &program,
                                        mlir::func::FuncOp function,
                                        const llvm::Twine &name);

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_LOWERING_H

//===- StageRoutines.h - One micro-batch on one stage -----------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_STAGEROUTINES_H
#define OSLO_PASSES_SCHEDULE_STAGEROUTINES_H

#include "passes/schedule/StageState.h"

namespace oslo {

/// The routine of each function, by segment and phase.
using SegmentRoutines =
    llvm::DenseMap<std::pair<mlir::Attribute, Phase>, Routine>;

/// A buffer that the stage hands to its routines.
struct StageBuffer {
  enum Kind : uint8_t {
    /// `value` is a persistent buffer. The other kinds are per micro-batch.
    Fixed,
    /// `value` is an input, or an edge to or from another stage.
    Input,
    Edge,
    EdgeGrad,
    /// All that the forward pass keeps, on the device and on the host.
    Stash,
    HostStash,
  };

  bool operator==(const StageBuffer &) const = default;

  Kind kind = Fixed;
  mlir::Value value = nullptr;
};

struct StageRoutine {
  exec::RoutineOp op;
  llvm::SmallVector<StageBuffer> arguments;
};

/// `count` has no op unless the stage holds the loss.
struct StageRoutines {
  StageRoutine count, forward, backward;
};

/// Builds the routines that take one micro-batch through `calls`. A swap runs
/// beside the call that follows it, or on the way back precedes it.
StageRoutines buildStageRoutines(ProgramBuilder &program,
                                 llvm::ArrayRef<CallOp> calls,
                                 const SegmentRoutines &routines,
                                 const StageState &state);

/// The bytes of one rank's shard of `edge`, a result of a call.
int64_t getEdgeBytes(mlir::Value edge, const SegmentRoutines &routines);

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_STAGEROUTINES_H

//===- Followers.h - Taking followers through a pass ------------*- C++ -*-===//

#ifndef OSLO_PASSES_FORWARD_FOLLOWERS_H
#define OSLO_PASSES_FORWARD_FOLLOWERS_H

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/Segment.h"

namespace oslo {

/// Runs `step` on the model of each follower, which must be in `form`. Training
/// does not depend on them, so one that `step` refuses is dropped, and the
/// error is kept for whoever asks for its program.
mlir::LogicalResult
forEachFollower(mlir::ModuleOp module, Form form,
                llvm::function_ref<mlir::LogicalResult(ModelOp)> step);

/// Gives `follower` the plan of `leader`, and the places of its calls and the
/// layouts of its parameters.
mlir::LogicalResult inheritPlan(ModelOp follower, ModelOp leader);

} // namespace oslo

#endif // OSLO_PASSES_FORWARD_FOLLOWERS_H

//===- Update.h - The end of a step -----------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_UPDATE_H
#define OSLO_PASSES_SCHEDULE_UPDATE_H

#include "passes/schedule/StageState.h"

namespace oslo {

/// Appends to a stage what follows its last backward pass: the sums of
/// gradients over ranks, their global norm, clipping and the optimizer, which
/// also zeroes the gradients for the next step.
mlir::LogicalResult buildUpdate(ExecBuilder &b, ProgramBuilder &program,
                                const StageState &state, int64_t stage);

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_UPDATE_H

//===- OptimizerFlags.h - Planning for the flags of a run -------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_OPTIMIZERFLAGS_H
#define OSLO_TOOLS_OSLO_OPTIMIZERFLAGS_H

#include "tools/oslo/PlanFlags.h"

namespace oslo {

/// Adds to `--optimizer` the options that `fitWords` need, such as +momentum
/// for `--momentum`, and refuses the settings of another optimizer. A plan from
/// a file stays as it is, and its binary refuses what it lacks.
llvm::Error followFitFlags(PlanFlags &planning,
                           llvm::ArrayRef<std::string> fitWords);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_OPTIMIZERFLAGS_H

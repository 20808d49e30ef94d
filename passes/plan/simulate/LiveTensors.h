//===- LiveTensors.h - What a stage holds at its peak -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_LIVETENSORS_H
#define OSLO_PASSES_PLAN_SIMULATE_LIVETENSORS_H

#include "dialects/exec/ExecOps.h"

namespace oslo {

/// Buffers of one name that are live together.
struct LiveTensors {
  std::string name;
  /// "parameters", "gradients", "optimizer" or "activations".
  llvm::StringRef kind;
  int64_t count = 0, bytes = 0;
};

/// Largest first. `stage` must be allocated.
std::vector<LiveTensors> listPeakTensors(exec::StageOp stage,
                                         mlir::SymbolTableCollection &symbols);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_LIVETENSORS_H

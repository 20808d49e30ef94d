//===- BatchScript.h - A Slurm job that outlasts its time limit -*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_BATCHSCRIPT_H
#define OSLO_TOOLS_OSLO_BATCHSCRIPT_H

#include "passes/plan/cluster/Cluster.h"

#include <filesystem>

namespace oslo {

/// For sbatch. It runs `fit` of `binary` on as much of `cluster` as `plan`
/// needs, with the script's arguments as flags.
std::string formatBatchScript(const std::filesystem::path &binary,
                              const Cluster &cluster,
                              const llvm::json::Object &plan);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_BATCHSCRIPT_H

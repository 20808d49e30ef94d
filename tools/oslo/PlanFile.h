//===- PlanFile.h - What a stored plan was made from ------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_PLANFILE_H
#define OSLO_TOOLS_OSLO_PLANFILE_H

#include "passes/plan/cluster/Cluster.h"
#include "tools/oslo/PlanFlags.h"

namespace oslo {

/// The parts of a plan that are needed before its model is imported.
class PlanFile {
public:
  static llvm::Expected<PlanFile> read(llvm::StringRef path);

  /// Fails with the differences if the plan was made for another cluster.
  llvm::Error checkCluster(llvm::StringRef name) const;

  /// `flags`, with the plan's batch, type and inputs where they name none.
  ModelFlags complete(ModelFlags flags) const;

  /// The ways to the plan's model: its file, or else `model`, if it came from
  /// a .pt2 or a .mlir, and then its config if it has one. Not empty.
  llvm::Expected<std::vector<ModelFlags>>
  listSources(llvm::StringRef model = "") const;

  std::string path, text;
  llvm::json::Object json;
  Cluster cluster;

private:
  llvm::Error blame(const llvm::Twine &why) const;
};

/// The `source` of a plan that is made with these flags.
llvm::json::Object recordSource(const ModelFlags &flags,
                                const PlanFlags &planning);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_PLANFILE_H

//===- PlanFlags.h - The flags that steer a plan ----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_PLANFLAGS_H
#define OSLO_TOOLS_OSLO_PLANFLAGS_H

#include "tools/oslo/ModelFlags.h"
#include "tools/oslo/ReportFlags.h"

namespace oslo {

/// An empty string is a flag that was not given.
struct PlanFlags {
  void addTo(Command &command);
  /// Those of commands that go on to build the plan.
  void addBuildFlagsTo(Command &command);
  /// Of `shape` too. Only a stored plan may stand for the model.
  llvm::Error check(const Command &command, const ModelFlags &shape) const;
  /// Before the search: the report's files, and `otherOutputs`, can be written,
  /// and are none that these flags or `shape` read.
  llvm::Error checkFiles(const ModelFlags &shape,
                         llvm::ArrayRef<NamedFile> otherOutputs = {}) const;

  std::string cluster, memory, hostMemory, pins, optimizer, policyFile;
  /// Only `oslo plan` has `--for`.
  std::string trainer;
  std::vector<std::string> cuts, keep, swap, recompute;
  std::string planFile;
  /// Those that were given, but for the report's.
  std::vector<std::string> words;
  ReportFlags report;
  bool ghostBatch = false, poison = false;
  /// Whether the command has the flags of those that build.
  bool builds = false;
  /// Off for plans that no one will draw.
  bool withDetail = true;
};

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_PLANFLAGS_H

//===- RunCommand.h - Commands that end in a planned binary -----*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_RUNCOMMAND_H
#define OSLO_TOOLS_OSLO_RUNCOMMAND_H

#include "runtime/options/WeightOptions.h"
#include "tools/oslo/Compilation.h"

namespace oslo {

/// Builds, or takes the binary from the cache, and runs one of its commands.
struct RunCommand : Command {
  /// `task` is the binary's command, and `groups` are its flags.
  RunCommand(llvm::StringRef task, llvm::ArrayRef<runtime::FlagGroup> groups);

  llvm::Error check() override;
  /// Returns only if it fails: the planned binary replaces the process.
  llvm::Error run() override;

  /// Reads all of `words` as the binary will. Throws `UsageError`.
  virtual runtime::WeightOptions parseWords() const = 0;
  /// Before planning.
  virtual llvm::Error prepare(Compilation &compilation) = 0;

  ModelFlags shape;
  PlanFlags planning;
  /// To be passed on to the planned binary.
  std::vector<std::string> words;

private:
  llvm::Error passOnTokenizer(ModelSource &source);
  llvm::Error tokenizeText(Compilation &compilation);
  llvm::Expected<std::filesystem::path> findWeights(ModelSource &source) const;

  llvm::StringRef task;
};

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_RUNCOMMAND_H

//===- CommandLine.h - The words after `oslo` -------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_COMMANDLINE_H
#define OSLO_TOOLS_OSLO_COMMANDLINE_H

#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace oslo {

enum class ExitStatus : uint8_t { Done, Failed, WrongUsage, NoPlanFits };

/// A failure with another status than `Failed`.
class StatusError : public llvm::ErrorInfo<StatusError, llvm::StringError> {
public:
  StatusError(ExitStatus status, const llvm::Twine &message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()), status(status) {}

  static char ID; // NOLINT(readability-identifier-naming): LLVM's name
  ExitStatus status;
};

enum class Command : uint8_t { Import, Plan, Build, Train };

/// An empty string is a flag that was not given.
struct CommandLine {
  Command command = Command::Import;
  /// If not empty, the whole answer: the help or the version.
  std::string reply;

  std::string model, data, dtype, mode, parameters;
  std::optional<int64_t> batch, sequence;
  std::vector<std::string> overrides;
  std::string importer;

  std::optional<int64_t> experts, topK;
  std::optional<double> capacityFactor, balanceLoss;

  std::vector<std::string> freeze;
  std::optional<int64_t> loraRank;
  std::optional<double> loraAlpha, loraDropout;
  std::string loraTargets;

  std::string cluster, memory, hostMemory, pins, optimizer, policyFile;
  std::vector<std::string> cuts, keep, swap, recompute;
  std::string planFile, json, output, weightsOutput;
  bool listsActivations = false, ghostBatch = false, poison = false,
       raw = false;

  /// Checked, and to be passed on to the planned binary.
  std::vector<std::string> fitWords;
};

/// Touches no file. Fails with `ExitStatus::WrongUsage`.
llvm::Expected<CommandLine>
parseCommandLine(llvm::ArrayRef<llvm::StringRef> words);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_COMMANDLINE_H

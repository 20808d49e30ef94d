//===- Command.h - What each command of `oslo` has --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_COMMAND_H
#define OSLO_TOOLS_OSLO_COMMAND_H

#include "tools/oslo/Flag.h"

#include "llvm/Support/Error.h"

#include <memory>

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

inline llvm::Error wrongUsage(const llvm::Twine &message) {
  return llvm::make_error<StatusError>(ExitStatus::WrongUsage, message);
}

/// A command is one file in commands/. Its constructor fills in the fields
/// below, with flags that store into its own members.
struct Command {
  Command() = default;
  Command(const Command &) = delete;
  virtual ~Command() = default;

  /// After the flags are stored. `check` touches no file.
  virtual llvm::Error check() { return llvm::Error::success(); }
  virtual llvm::Error run() = 0;

  /// The wrong usage of giving no `what`.
  llvm::Error lacks(llvm::StringRef what) const {
    return wrongUsage("no " + what + " was given; usage: oslo " + name + " " +
                      usage);
  }

  llvm::StringRef name, usage, summary;
  Flags flags;
  /// Where the one word that is no flag goes, if any, and what it is.
  std::string *operand = nullptr;
  llvm::StringRef operandName;
  /// Where further such words go, if there may be any.
  std::vector<std::string> *moreOperands = nullptr;
  /// The parts of a `--config` file that it reads, if not that of its name.
  std::vector<std::string_view> configSections;
  /// Paragraphs of the help, before and after the flags.
  std::string preface, afterword;
  /// One to three shell commands, which end the help. test_manual.py runs them.
  std::vector<llvm::StringRef> examples;
};

std::unique_ptr<Command> makeImportCommand();
std::unique_ptr<Command> makePlanCommand();
std::unique_ptr<Command> makeBuildCommand();
std::unique_ptr<Command> makeTrainCommand();
std::unique_ptr<Command> makeEvaluateCommand();
std::unique_ptr<Command> makePredictCommand();
std::unique_ptr<Command> makeTokenizeCommand();
std::unique_ptr<Command> makeExportCommand();
std::unique_ptr<Command> makeReportCommand();
std::unique_ptr<Command> makeRehearseCommand();
std::unique_ptr<Command> makeCalibrateCommand();
std::unique_ptr<Command> makeSchemaCommand();
std::unique_ptr<Command> makeDoctorCommand();
std::unique_ptr<Command> makeCompletionCommand();

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_COMMAND_H

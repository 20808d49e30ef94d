//===- CommandLine.h - The words after `oslo` -------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_COMMANDLINE_H
#define OSLO_TOOLS_OSLO_COMMANDLINE_H

#include "tools/oslo/Command.h"

#include "llvm/ADT/ArrayRef.h"

namespace oslo {

/// Stores the flags and the operand among `words`. Touches no file, and fails
/// with `ExitStatus::WrongUsage`.
llvm::Error parseArguments(Command &command,
                           llvm::ArrayRef<llvm::StringRef> words);

/// Runs the command that `words` name, or prints the help or the version.
llvm::Error runCommandLine(llvm::ArrayRef<llvm::StringRef> words);

/// In the order of the help.
llvm::SmallVector<std::unique_ptr<Command>> makeCommands();

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_COMMANDLINE_H

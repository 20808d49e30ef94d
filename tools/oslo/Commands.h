//===- Commands.h - What each command does ----------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_COMMANDS_H
#define OSLO_TOOLS_OSLO_COMMANDS_H

#include "tools/oslo/CommandLine.h"

namespace oslo {

/// `train` returns only if it fails: the planned binary replaces the process.
llvm::Error runCommand(const CommandLine &line);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_COMMANDS_H

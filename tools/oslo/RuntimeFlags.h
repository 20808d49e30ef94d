//===- RuntimeFlags.h - Flags that go on to a planned binary ----*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_RUNTIMEFLAGS_H
#define OSLO_TOOLS_OSLO_RUNTIMEFLAGS_H

#include "runtime/options/Flag.h"
#include "tools/oslo/Command.h"

namespace oslo {

/// Makes `command` take the flags of `groups`, explain them, and add them to
/// `words`, unchecked. One that it has already stays its own, and is not added.
void addRuntimeFlags(Command &command,
                     llvm::ArrayRef<runtime::FlagGroup> groups,
                     std::vector<std::string> &words);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_RUNTIMEFLAGS_H

//===- Trial.h - Two binaries, trained side by side -------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_REHEARSE_TRIAL_H
#define OSLO_TOOLS_OSLO_REHEARSE_TRIAL_H

#include "tools/support/Workspace.h"

#include "llvm/Support/JSON.h"

namespace oslo::rehearse {

/// The files that a workspace must hold.
inline constexpr llvm::StringLiteral kRehearsed = "rehearsed",
                                     kReference = "reference",
                                     kData = "data.safetensors";

struct Trial {
  int64_t steps = 0, seed = 0;
  llvm::StringRef dtype, optimizer;
  /// Empty for those of the seed.
  std::string weights;
};

/// Trains both from the same weights. Gives `agrees`, `checks` and `steps`, as
/// a rehearsal's JSON has them.
llvm::Expected<llvm::json::Object> runTrial(Workspace &workspace,
                                            const Trial &trial);

} // namespace oslo::rehearse

#endif // OSLO_TOOLS_OSLO_REHEARSE_TRIAL_H

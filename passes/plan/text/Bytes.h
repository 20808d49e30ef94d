//===- Bytes.h - Sizes as people write them ---------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TEXT_BYTES_H
#define OSLO_PASSES_PLAN_TEXT_BYTES_H

#include "llvm/Support/Error.h"

namespace oslo {

/// As `runtime::parseSize`.
llvm::Expected<int64_t> parseBytes(llvm::StringRef text);

/// As in "70 GiB" or "1.46 MiB". It rounds up, so that a need which it prints
/// is enough when given back as a budget.
std::string formatBytes(int64_t bytes);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TEXT_BYTES_H

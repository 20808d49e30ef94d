//===- IrLimits.h - How large a text of IR may be ---------------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_IRLIMITS_H
#define OSLO_TOOLS_SUPPORT_IRLIMITS_H

#include <string_view>

namespace oslo {

/// Refuses a text that would exhaust the stack or the memory of MLIR's parser
/// or printer, with a `runtime::Error` that calls it `subject`.
void checkIrLimits(std::string_view text, std::string_view subject);

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_IRLIMITS_H

//===- Limits.h - How large a text may be -----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_LIMITS_H
#define OSLO_RUNTIME_SUPPORT_LIMITS_H

#include <cstdint>
#include <string_view>

namespace oslo::runtime {

// Each check comes before the parser, allocates nothing, and throws an `Error`
// that calls the text `subject`. docs/limits.md lists all limits.

/// Of a text that is read whole.
void checkTextSize(uint64_t bytes, std::string_view subject);

/// Of the brackets in JSON or MLIR, whose parsers and printers recurse.
void checkNesting(std::string_view text, std::string_view subject);

/// Both of those, and the numbers of ops and of their results.
void checkIrLimits(std::string_view text, std::string_view subject);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_LIMITS_H

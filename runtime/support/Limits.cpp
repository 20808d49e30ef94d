//===- Limits.cpp - How large a text may be -------------------------------===//

#include "runtime/support/Limits.h"

#include "runtime/support/Text.h"

namespace oslo::runtime {

static constexpr uint64_t kMaxTextBytes = uint64_t{1} << 30;

void checkTextSize(uint64_t bytes, std::string_view subject) {
  if (bytes > kMaxTextBytes)
    fail(subject, " has ", formatBytes(bytes), ", but a text may have at most ",
         formatBytes(kMaxTextBytes), "; is it the right file?");
}

void checkDepth(int64_t depth, std::string_view subject) {
  constexpr int kMaxNesting = 1000;
  if (depth > kMaxNesting)
    fail(subject, " nests deeper than ", kMaxNesting,
         " levels; is it the right file?");
}

void checkNesting(std::string_view text, std::string_view subject) {
  walkBrackets(text, subject, [](size_t, int) {});
}

} // namespace oslo::runtime

//===- Limits.cpp - How large a text may be -------------------------------===//

#include "runtime/support/Limits.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace oslo::runtime {

static constexpr uint64_t kMaxTextBytes = uint64_t{1} << 30;
static constexpr int kMaxNesting = 1000;
static constexpr int64_t kMaxOps = 1'000'000;

void checkTextSize(uint64_t bytes, std::string_view subject) {
  if (bytes > kMaxTextBytes)
    fail(subject, " has ", formatBytes(bytes), ", but a text may have at most ",
         formatBytes(kMaxTextBytes), "; is it the right file?");
}

void checkNesting(std::string_view text, std::string_view subject) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
    case '"':
      while (++at < text.size() && text[at] != '"')
        at += text[at] == '\\';
      break;
    case '/':
      if (text.substr(at).starts_with("//"))
        at = std::min(text.find_first_of("\r\n", at), text.size());
      break;
    case '-':
      at += text.substr(at).starts_with("->");
      break;
    case '(':
    case '[':
    case '{':
    case '<':
      if (++depth > kMaxNesting)
        fail(subject, " nests deeper than ", kMaxNesting,
             " levels; is it the right file?");
      break;
    case ')':
    case ']':
    case '}':
    case '>':
      depth = std::max(depth - 1, 0);
      break;
    default:
      break;
    }
  }
}

/// MLIR's parser makes room for all results up to the one that `%name#N` uses.
static void checkResultNumbers(std::string_view text,
                               std::string_view subject) {
  constexpr size_t kMaxDigits = 6;
  for (size_t at = 0; (at = text.find('%', at)) != text.npos;) {
    at = std::min(text.find_first_of("#%, \n", at + 1), text.size());
    std::string_view number = text.substr(at, kMaxDigits + 2);
    if (number.starts_with('#') && number.size() == kMaxDigits + 2 &&
        number.find_first_not_of("0123456789", 1) == text.npos)
      fail(subject, " uses a result whose number has more than ", kMaxDigits,
           " digits; no op has so many");
  }
}

void checkIrLimits(std::string_view text, std::string_view subject) {
  checkTextSize(text.size(), subject);
  checkNesting(text, subject);
  checkResultNumbers(text, subject);
  // As IR is printed, an op with results starts a line with their name.
  int64_t ops = 0;
  for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != text.npos;
       at = text.find('\n', at))
    if (text[at] == '%' && ++ops > kMaxOps)
      fail(subject, " has more than ", kMaxOps,
           " ops; write its repeated ops as one op on a larger tensor");
}

} // namespace oslo::runtime

//===- Limits.h - How large a text may be -----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_LIMITS_H
#define OSLO_RUNTIME_SUPPORT_LIMITS_H

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace oslo::runtime {

// Each check comes before the parser, allocates nothing, and throws an `Error`
// that calls the text `subject`. docs/limits.md lists all limits.

/// Of a text that is read whole.
void checkTextSize(uint64_t bytes, std::string_view subject);

/// Parsers and printers of JSON and MLIR recurse.
void checkDepth(int64_t depth, std::string_view subject);

/// Of the brackets in JSON.
void checkNesting(std::string_view text, std::string_view subject);

/// Checks that too, and calls `visit` with the position and the depth of each
/// byte outside strings and comments. A bracket counts as outside itself.
void walkBrackets(std::string_view text, std::string_view subject, auto visit) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
    case '"':
      visit(at, depth);
      while (++at < text.size() && text[at] != '"')
        at += text[at] == '\\';
      break;
    case '/':
      if (text.substr(at).starts_with("//"))
        at = std::min(text.find_first_of("\r\n", at), text.size()) - 1;
      break;
    case '-':
      visit(at, depth);
      at += text.substr(at).starts_with("->");
      break;
    case '(':
    case '[':
    case '{':
    case '<':
      visit(at, depth);
      checkDepth(++depth, subject);
      break;
    case ')':
    case ']':
    case '}':
    case '>':
      depth = std::max(depth - 1, 0);
      [[fallthrough]];
    default:
      visit(at, depth);
    }
  }
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_LIMITS_H

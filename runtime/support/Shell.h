//===- Shell.h - Words for a shell ------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_SHELL_H
#define OSLO_RUNTIME_SUPPORT_SHELL_H

#include <string>
#include <string_view>

namespace oslo::runtime {

/// What a POSIX shell reads as the one word `text`.
inline std::string quoteForShell(std::string_view text) {
  std::string word = "'";
  for (char letter : text)
    word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SHELL_H

//===- Shell.h - Words for a shell ------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_SHELL_H
#define OSLO_RUNTIME_SUPPORT_SHELL_H

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace oslo::runtime {

/// What a POSIX shell reads as the one word `text`. All user text in a script,
/// or in a command that a message offers, goes through this.
std::string quoteForShell(std::string_view text);

/// Takes quotes and backslashes as a shell does, but expands nothing. Nothing
/// if a quote is left open.
std::optional<std::vector<std::string>> splitIntoWords(std::string_view text);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SHELL_H

//===- Suggestion.h - The name that was probably meant ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_SUGGESTION_H
#define OSLO_RUNTIME_SUPPORT_SUGGESTION_H

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oslo::runtime {

/// "; did you mean '--lr'?", if one of `names` is a few slips from `typed`, or
/// one of the two starts with the other.
std::optional<std::string>
suggestAmong(std::string_view typed, std::span<const std::string_view> names);

/// Likewise, for any range of strings.
std::optional<std::string> suggest(std::string_view typed, const auto &names) {
  return suggestAmong(
      typed, std::vector<std::string_view>(std::begin(names), std::end(names)));
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SUGGESTION_H

//===- Suggestion.h - The name that was probably meant ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_SUGGESTION_H
#define OSLO_RUNTIME_SUPPORT_SUGGESTION_H

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace oslo::runtime {

/// "; did you mean --lr?", if one of `names` is a slip or two from `typed`.
std::optional<std::string> suggest(std::string_view typed,
                                   std::span<const std::string_view> names);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SUGGESTION_H

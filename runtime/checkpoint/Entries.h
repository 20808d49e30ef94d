//===- Entries.h - What a checkpoint holds beside tensors -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CHECKPOINT_ENTRIES_H
#define OSLO_RUNTIME_CHECKPOINT_ENTRIES_H

#include "runtime/support/Text.h"

#include <array>
#include <map>

namespace oslo::runtime {

/// Each part of the trainer puts its own entries in, and takes them out when
/// the run resumes. Numbers come back with all their bits.
struct Entries {
  void put(const std::string &key, std::string text) {
    texts[key] = std::move(text);
  }

  template <typename T>
    requires std::is_arithmetic_v<T>
  void put(const std::string &key, T number) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                    decltype(+number)>;
    std::array<char, 32> text;
    texts[key].assign(
        text.data(), std::to_chars(text.begin(), text.end(), Wide(number)).ptr);
  }

  /// Nothing if there is no such entry, as in a run that was not resumed.
  template <typename T> std::optional<T> get(const std::string &key) const {
    auto entry = texts.find(key);
    if (entry == texts.end())
      return std::nullopt;
    if constexpr (std::is_arithmetic_v<T>) {
      if (std::optional<T> number = parseNumber<T>(entry->second))
        return number;
      fail("the checkpoint has the ", key, " '", entry->second,
           "', but it must be a", std::is_integral_v<T> ? " whole" : "",
           " number");
    } else {
      return entry->second;
    }
  }

  template <typename T>
  std::optional<T> get(const std::string &key, T least, T most) const {
    std::optional<T> number = get<T>(key);
    if (number && !(*number >= least && *number <= most))
      fail("the checkpoint has the ", key, " '", texts.at(key),
           "', but it must be from ", least, " to ", most);
    return number;
  }

  std::map<std::string, std::string> texts;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_ENTRIES_H

//===- Text.h - Building messages -------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_TEXT_H
#define OSLO_RUNTIME_SUPPORT_TEXT_H

#include "runtime/Error.h"

#include <charconv>
#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace oslo::runtime {

/// Paths among the parts come out in quotes.
template <typename... Parts> std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts> [[noreturn]] void fail(const Parts &...parts) {
  throw Error(concat(parts...));
}

/// Nothing unless all of `text` is one number that `T` can hold.
template <typename T> std::optional<T> parseNumber(std::string_view text) {
  T number{};
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number)
                                             : std::nullopt;
}

/// The lower-case description of an `errno` value.
std::string describeErrno(int code);

/// "[2, 3]"
std::string formatShape(const std::vector<int64_t> &shape);

/// "1.5 GiB"
std::string formatBytes(uint64_t bytes);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_TEXT_H

//===- Text.h - Building messages -------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_TEXT_H
#define OSLO_RUNTIME_SUPPORT_TEXT_H

#include "runtime/Error.h"

#include <cstdint>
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

/// The lower-case description of an `errno` value.
std::string describeErrno(int code);

/// "[2, 3]"
std::string formatShape(const std::vector<int64_t> &shape);

/// "1.5 GiB"
std::string formatBytes(uint64_t bytes);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_TEXT_H

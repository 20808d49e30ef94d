//===- Size.cpp - Sizes as people write them ------------------------------===//

#include "runtime/support/Size.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <strings.h>

namespace oslo::runtime {

static std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<int64_t> parseSize(std::string_view text) {
  constexpr std::pair<const char *, double> kUnits[] = {
      {"", 1},         {"B", 1},        {"KiB", 0x1p10}, {"MiB", 0x1p20},
      {"GiB", 0x1p30}, {"TiB", 0x1p40}, {"KB", 1e3},     {"MB", 1e6},
      {"GB", 1e9},     {"TB", 1e12}};
  text = trim(text);
  size_t end = text.find_last_of("0123456789.") + 1;
  std::optional<double> number = parseNumber<double>(text.substr(0, end));
  std::string suffix(trim(text.substr(end)));
  for (auto [unit, bytes] : kUnits)
    if (number >= 0 && ::strcasecmp(suffix.c_str(), unit) == 0 &&
        *number * bytes < 0x1p60)
      return std::llround(*number * bytes);
  return std::nullopt;
}

} // namespace oslo::runtime

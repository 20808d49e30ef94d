//===- Text.cpp - Building messages ---------------------------------------===//

#include "runtime/support/Text.h"

#include <array>
#include <cctype>
#include <cstring>
#include <iomanip>

namespace oslo::runtime {

std::string describeErrno(int code) {
  std::string text = std::strerror(code);
  text[0] = static_cast<char>(std::tolower(text[0]));
  return text;
}

std::string formatShape(const std::vector<int64_t> &shape) {
  std::string text;
  for (int64_t size : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::string formatBytes(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit)
    value /= 1024;
  return concat(std::fixed, std::setprecision(unit == 0 ? 0 : 1), value, " ",
                kUnits[unit]);
}

} // namespace oslo::runtime

//===- Bytes.cpp - Sizes as people write them -----------------------------===//

#include "passes/plan/text/Bytes.h"

#include "runtime/support/Size.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <cmath>

using namespace llvm;

namespace {
struct Unit {
  StringRef name;
  double bytes;
};
} // namespace

static constexpr std::array<Unit, 5> kBinaryUnits{{{"B", 1},
                                                   {"KiB", 0x1p10},
                                                   {"MiB", 0x1p20},
                                                   {"GiB", 0x1p30},
                                                   {"TiB", 0x1p40}}};

Expected<int64_t> oslo::parseBytes(StringRef text) {
  if (std::optional<int64_t> bytes = runtime::parseSize(text))
    return *bytes;
  return createStringError("'" + text +
                           "' is not a size; write it as in 900MiB or 70GiB");
}

std::string oslo::formatBytes(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  Unit unit = kBinaryUnits.front();
  for (const Unit &larger : kBinaryUnits)
    if (size >= larger.bytes)
      unit = larger;
  // parseBytes rounds to a byte, which must not show as a further step.
  constexpr double kParsingError = 0.499;
  size = (size - (unit.bytes > 1 ? kParsingError : 0)) / unit.bytes;
  double steps = size < 10 ? 100 : 10;
  std::string number = formatv("{0:F2}", std::ceil(size * steps) / steps);
  return (StringRef(number).rtrim('0').rtrim('.') + " " + unit.name).str();
}

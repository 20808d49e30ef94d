//===- Numbers.cpp - Numbers as reports spell them ------------------------===//

#include "passes/plan/json/Numbers.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace oslo::report {

static std::string withThreeDigits(double number) {
  if (!(number < 1e6))
    return formatv("{0}", format("%.3g", number));
  return formatv(number < 9.995   ? "{0:F2}"
                 : number < 99.95 ? "{0:F1}"
                                  : "{0:F0}",
                 number);
}

std::string formatCount(int64_t count, StringRef noun, StringRef plural) {
  std::string many = plural.empty() ? noun.str() + "s" : plural.str();
  return formatv("{0:N} {1}", count, count == 1 ? noun : many);
}

std::string formatLarge(double number) {
  if (number == std::floor(number) && number < 1000)
    return formatv("{0:F0}", number);
  StringRef suffix;
  for (StringRef larger : {"k", "M", "B", "T"}) {
    if (number < 999.5)
      break;
    number /= 1000;
    suffix = larger;
  }
  return withThreeDigits(number) + suffix.str();
}

std::string formatSeconds(double seconds) {
  if (seconds < 999.5e-6)
    return withThreeDigits(seconds * 1e6) + " µs";
  if (seconds < 0.9995)
    return withThreeDigits(seconds * 1e3) + " ms";
  return withThreeDigits(seconds) + " s";
}

std::string formatShare(double fraction) {
  if (fraction > 0 && fraction < 0.0005)
    return "<0.1%";
  if (!(fraction < 10))
    return withThreeDigits(100 * fraction) + "%";
  return formatv(fraction < 0.0095 ? "{0:P1}" : "{0:P0}", fraction);
}

std::string spellSign(double difference) { return difference < 0 ? "−" : "+"; }

} // namespace oslo::report

//===- Numbers.h - Numbers as reports spell them ----------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_NUMBERS_H
#define OSLO_PASSES_PLAN_JSON_NUMBERS_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace oslo::report {

/// "1,024 tokens", "1 sample".
std::string formatCount(int64_t count, llvm::StringRef noun,
                        llvm::StringRef plural = "");
/// "850", "12.4k", "124M", "8.03B".
std::string formatLarge(double number);
/// "310 µs", "12.4 ms", "1.20 s".
std::string formatSeconds(double seconds);
/// "41%", "0.3%", "<0.1%".
std::string formatShare(double fraction);
/// "+" or "−", to stand before the size of `difference`.
std::string spellSign(double difference);

} // namespace oslo::report

#endif // OSLO_PASSES_PLAN_JSON_NUMBERS_H

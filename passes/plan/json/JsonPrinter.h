//===- JsonPrinter.h - JSON for people to read and edit ---------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_JSONPRINTER_H
#define OSLO_PASSES_PLAN_JSON_JSONPRINTER_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// The key of what only a plan's pictures need. It is most of a large plan.
inline constexpr llvm::StringLiteral kDetail = "detail";

/// The text of a file: headline fields first, what is small on one line, and
/// `detail` last, with a line for each of its parts.
std::string printJson(const llvm::json::Value &json);

/// Both take an object as `printJson` gave it, and do not read its `detail`.
llvm::json::Object parseWithoutDetail(llvm::StringRef printed);
std::string withField(llvm::StringRef printed, llvm::StringRef key,
                      llvm::json::Value value);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_JSONPRINTER_H

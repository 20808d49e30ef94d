//===- JsonText.h - Text and JSON as people save them -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TEXT_JSONTEXT_H
#define OSLO_PASSES_PLAN_TEXT_JSONTEXT_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// As `json::parse`, for a file that may hold anything.
llvm::Expected<llvm::json::Value> parseJsonText(llvm::StringRef text);

/// Of a small file that is written by hand, and so may be UTF-16, and have
/// comments and trailing commas.
llvm::Expected<llvm::json::Value> readHandwrittenJson(llvm::StringRef path);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TEXT_JSONTEXT_H

//===- BuiltInShapes.h - Configs that need no file --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_BUILTINSHAPES_H
#define OSLO_TOOLS_IMPORT_BUILTINSHAPES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace oslo {

struct BuiltInShape {
  llvm::StringLiteral name, config;
};

llvm::ArrayRef<BuiltInShape> getBuiltInShapes();

/// "gpt2, llama3-8b, ..."
std::string listBuiltInShapes();

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_BUILTINSHAPES_H

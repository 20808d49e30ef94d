//===- Paths.cpp - The names that JAX records in locations ----------------===//

#include "tools/import/stablehlo/Paths.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo::stablehlo;

static void append(std::string &path, StringRef part) {
  path += (path.empty() || part.empty() ? "" : ".") + part.str();
}

/// Takes "['key']", "[0]", "[<flat index 0>]" or ".field" off `text`.
static StringRef takeKey(StringRef &text) {
  StringRef key;
  if (text.consume_front("['")) {
    std::tie(key, text) = text.split("']");
  } else if (text.consume_front("[")) {
    std::tie(key, text) = text.split(']');
    if (key.consume_front("<flat index "))
      key.consume_back(">");
  } else {
    text.consume_front(".");
    key = text.take_front(text.find_first_of(".["));
    text = text.drop_front(key.size());
  }
  return key;
}

TreePath::TreePath(StringRef text) : argument(takeKey(text)) {
  if (argument == "args" || argument == "kwargs")
    append(argument, takeKey(text));
  isSequence = text.starts_with("[") && !text.starts_with("['");
  while (!text.empty())
    append(keys, takeKey(text));
}

std::string TreePath::getFull() const {
  std::string path = argument;
  append(path, keys);
  return path;
}

/// Empty for what JAX adds: a function, control flow or an einsum's indices.
static StringRef getUserScope(StringRef part) {
  while (part.consume_front("vmap(") || part.consume_front("jvp(") ||
         part.consume_front("transpose("))
    part.consume_back(")");
  bool isControl =
      part.starts_with("branch_") ||
      llvm::is_contained({"while", "body", "cond", "scan", "checkpoint",
                          "closed_call", "custom_jvp_call", "custom_vjp_call"},
                         part);
  return isControl || part.find_first_of("(>") != StringRef::npos ? "" : part;
}

std::string oslo::stablehlo::joinScopes(StringRef outer, Location loc) {
  // Some releases wrap the location in the primitive's name, as in "add:".
  auto name = dyn_cast<NameLoc>(loc);
  if (name && name.getName().getValue().ends_with(":"))
    name = dyn_cast<NameLoc>(name.getChildLoc());
  std::string path = outer.str();
  if (!name)
    return path;
  StringRef stack = name.getName().getValue();
  // The last part is the primitive.
  if (stack.contains('/'))
    for (StringRef part : llvm::split(stack.rsplit('/').first, '/'))
      append(path, getUserScope(part));
  return path;
}

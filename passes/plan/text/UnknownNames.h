//===- UnknownNames.h - Refusing unknown names ------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TEXT_UNKNOWNNAMES_H
#define OSLO_PASSES_PLAN_TEXT_UNKNOWNNAMES_H

#include "runtime/support/Suggestion.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"

namespace oslo {

/// Offers the nearest of `names`, or all if none is near. `kind` is such as
/// "key", and `prefix` the path to the object that has it.
inline llvm::Error refuseName(llvm::StringRef kind, llvm::StringRef typed,
                              llvm::ArrayRef<llvm::StringRef> names,
                              llvm::StringRef prefix = "") {
  return llvm::createStringError(
      "unknown " + kind + " '" + prefix + typed + "'" +
      runtime::suggest(typed, names)
          .value_or(", wanted one of " + llvm::join(names, ", ")));
}

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TEXT_UNKNOWNNAMES_H

//===- Refusals.h - Unknown names and wrong values --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TEXT_REFUSALS_H
#define OSLO_PASSES_PLAN_TEXT_REFUSALS_H

#include "runtime/support/Suggestion.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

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

/// Refuses the first key of `object` that is not among `keys`.
inline llvm::Error checkKeys(const llvm::json::Object &object,
                             llvm::ArrayRef<llvm::StringRef> keys,
                             llvm::StringRef prefix = "") {
  for (const auto *entry : llvm::json::sortedElements(object))
    if (llvm::StringRef key = entry->first; !llvm::is_contained(keys, key))
      return refuseName("key", key, keys, prefix);
  return llvm::Error::success();
}

/// `found` is null if the key is missing.
inline llvm::Error refuseValue(llvm::StringRef key,
                               const llvm::json::Value *found,
                               llvm::StringRef wanted) {
  return llvm::createStringError(llvm::formatv(
      "'{0}' is {1}, wanted {2}", key,
      found ? llvm::formatv("{0}", *found).str() : "missing", wanted));
}

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TEXT_REFUSALS_H

//===- Spelling.h - Suggestions for misspelt names --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SPELLING_H
#define OSLO_PASSES_PLAN_SPELLING_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace oslo {

/// The first of `names`, which is not empty, among those nearest to `word`.
inline llvm::StringRef findNearest(llvm::StringRef word,
                                   llvm::ArrayRef<llvm::StringRef> names) {
  return *llvm::min_element(names, [&](llvm::StringRef a, llvm::StringRef b) {
    return word.edit_distance_insensitive(a) <
           word.edit_distance_insensitive(b);
  });
}

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SPELLING_H

//===- FullBatches.h - Models that cannot take a short batch ----*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_FULLBATCHES_H
#define OSLO_PASSES_SIMPLIFY_FULLBATCHES_H

#include "llvm/ADT/StringRef.h"

namespace oslo {

/// On the module: a string that names an op from which the rows that pad a
/// short batch cannot be hidden. The trainer then refuses such a batch.
inline constexpr llvm::StringLiteral kNeedsFullBatchesAttr =
    "oslo.needs_full_batches";

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_FULLBATCHES_H
